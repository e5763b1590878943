# Compares the best settings from thor-cifar10-tuning: SGD for 4 epochs, and the others for 70% or 50% of its steps
base:
  task: image_classification
  data: cifar10
  model: resnet8
  optimizer: sgd
  schedule: {type: polynomial, warmup: 30 steps}
  train: {batch_size: 128}
  checkpoint: {every: never}

cases:
  - {optimizer.type: sgd, train.duration: 1564 steps, optimizer: {lr: 0.3, momentum: 0.9, weight_decay: 5e-4}}
  - {optimizer.type: adamw, train.duration: 1094 steps, optimizer: {lr: 0.03, betas: [0.8, 0.99], weight_decay: 0.05}}
  - optimizer.type: thor
    train.duration: 1094 steps
    optimizer: &thor {lr: 0.7, damping: 0.1, momentum: 0.8, weight_decay: 5e-4, block_size: 576, frequency: 50}
  - {optimizer.type: thor, train.duration: 782 steps, optimizer: *thor}
  - {optimizer.type: muon, train.duration: 782 steps, optimizer: {lr: 0.12, momentum: 0.7, weight_decay: 0.05}}
seeds: [0, 1, 2]
rank_by: accuracy
