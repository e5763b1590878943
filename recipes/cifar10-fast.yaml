# Trains a small convolutional network with Muon to about 90% on CIFAR-10, without test-time augmentation
# The network and its techniques follow Keller Jordan's airbench.
task: {type: image_classification, label_smoothing: 0.2}
data:
  type: cifar10
  transforms:
    train:
      - {type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
      - {type: random_crop, size: 32, padding: 2}
      - {type: horizontal_flip, alternates: true}
model:
  type: convnet
  widths: [64, 256, 256]
  depths: [2, 2, 2]
  whitening: true
  identity_init: true
  activation: gelu
  residual: false
  pools_early: true
  head: max
optimizer:
  type: muon
  lr: 0.16
  momentum: 0.6
  weight_decay: 0.07
  betas: [0.85, 0.95]
  groups:
    - {match: fc, lr_scale: 0.1, weight_decay: 0}
    - {match: "*norm.bias", lr_scale: 1, weight_decay: 0}
    - {match: "*norm.weight", lr_scale: 0}
schedule: {type: polynomial, warmup: 10 steps}
train:
  duration: 16 epochs
  batch_size: 500
  micro_batch_size: 250
  precision: fastest
  eval_every: 16 epochs
