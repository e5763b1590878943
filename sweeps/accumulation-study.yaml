# Shows how input size, micro-batch size and batch size affect accuracy, time and memory; about 12 minutes on 2 cores
base:
  task: image_classification
  data:
    type: fashion_mnist
    limit: {train: 10240, eval: 5000}
    transforms:
      train: [{type: resize, size: 28}, {type: normalize, mean: 0.286, std: 0.353}]
  model: convnet
  schedule: {type: cosine, warmup: 30 steps}
  train: {duration: 3 epochs, batch_size: 128}
  checkpoint: {keep: 1}

# Each step accumulates the gradients of batch_size / micro_batch_size micro-batches.
cases:
  - {data.transforms.train.0.size: 28, train.micro_batch_size: 128, train.batch_size: 128}
  - {data.transforms.train.0.size: 28, train.micro_batch_size: 32, train.batch_size: 128}
  - {data.transforms.train.0.size: 28, train.micro_batch_size: 8, train.batch_size: 128}
  - {data.transforms.train.0.size: 28, train.micro_batch_size: 32, train.batch_size: 512}
  - {data.transforms.train.0.size: 42, train.micro_batch_size: 128, train.batch_size: 128}
  - {data.transforms.train.0.size: 42, train.micro_batch_size: 32, train.batch_size: 128}
grid:
  optimizer: [{type: sgd, lr: 0.01, momentum: 0.9}, {type: adam, lr: 0.002}]
  model.norm: [batch, group]
  train.recompute: [off, all]
rank_by: accuracy
