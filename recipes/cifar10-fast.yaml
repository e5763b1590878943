# Trains a small convolutional network with Muon to about 90% on CIFAR-10, without test-time augmentation
task: {type: image_classification, label_smoothing: 0.2}
data:
  type: cifar10
  transforms:
    train:
      - {type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
      - {type: random_crop, size: 32, padding: 3}
      - horizontal_flip
      - {type: cutout, size: 10}
model: {type: convnet, widths: [32, 128, 256, 256], depths: [1, 2, 2, 2]}
optimizer:
  type: muon
  lr: 0.04
  momentum: 0.85
  weight_decay: 0.12
  groups: [{match: fc, lr_scale: 0.2}, {match: "*norm*", weight_decay: 0}]
schedule: {type: polynomial, warmup: 30 steps}
train:
  duration: 40 epochs
  batch_size: 512
  micro_batch_size: 128   # A micro-batch of this size stays in the CPU's cache.
  eval_every: 8 epochs
