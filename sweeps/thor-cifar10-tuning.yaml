# Tunes SGD with momentum, THOR and Muon on a narrow cifar10-fast, and lets each choose its augmentation
# Each optimizer has four trials of 3 epochs, and THOR a fifth, because it has two forms.
base:
  extends: cifar10-fast
  data:
    holdout: 0.1
    transforms:
      train:
        - &normalize {type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
        - &flip {type: horizontal_flip, alternates: true}
  model: {widths: [48, 96, 128]}
  train: {duration: 3 epochs, batch_size: 250, eval_every: 5 epochs}
  checkpoint: {every: never}

cases:
  - optimizer.type: sgd
    optimizer: {lr: 0.6, momentum: 0.85, nesterov: true, weight_decay: 1e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.02},
       {match: "*norm.bias", lr_scale: 16, weight_decay: 0}, &gains {match: "*norm.weight", lr_scale: 0}]
  - optimizer.type: sgd
    optimizer: {lr: 0.3, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.04}, {match: "*norm.bias", lr_scale: 32, weight_decay: 0}, *gains]
  - optimizer.type: sgd
    optimizer: {lr: 0.15, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1}, {match: "*norm.bias", lr_scale: 64, weight_decay: 0}, *gains]
  - optimizer.type: sgd
    optimizer: {lr: 0.45, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.02}, {match: "*norm.bias", lr_scale: 64, weight_decay: 0}, *gains]

  - optimizer.type: thor
    optimizer:
      {lr: 0.7, damping: 0.1, momentum: 0.8, weight_decay: 1e-3,
       block_size: 432, frequency: 50}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1}, {match: "*norm.bias", lr_scale: 16, weight_decay: 0}, *gains]
  - optimizer.type: thor
    optimizer:
      {lr: 0.4, damping: 0.3, momentum: 0.85, weight_decay: 1e-3,
       block_size: 216, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.03}, {match: "*norm.bias", lr_scale: 16, weight_decay: 0}, *gains]
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.12, momentum: 0.6, damping: 0.1, weight_decay: 0.05, betas: [0.85, 0.95],
       block_size: 432, frequency: 50}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.04, momentum: 0.6, damping: 0.3, weight_decay: 0.08, betas: [0.85, 0.95],
       block_size: 216, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.2, weight_decay: 0}, {match: "*norm.bias", lr_scale: 2, weight_decay: 0}, *gains]
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.07, momentum: 0.85, damping: 0.1, weight_decay: 0.05, betas: [0.85, 0.95],
       block_size: 432, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]

  - optimizer.type: muon
    optimizer: {lr: 0.12, momentum: 0.6, weight_decay: 0.05, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
  - optimizer.type: muon
    optimizer: {lr: 0.06, momentum: 0.6, weight_decay: 0.05, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
  - optimizer.type: muon
    optimizer: {lr: 0.03, momentum: 0.6, weight_decay: 0.1, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.2, weight_decay: 0}, {match: "*norm.bias", lr_scale: 2, weight_decay: 0}, *gains]
  - optimizer.type: muon
    optimizer: {lr: 0.07, momentum: 0.8, weight_decay: 0.03, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]

  # The best settings of each then run for the length of the race, with flips alone and with crops too.
  - optimizer.type: sgd
    optimizer: {lr: 0.3, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.04}, {match: "*norm.bias", lr_scale: 32, weight_decay: 0}, *gains]
    train.duration: 5 epochs
  - optimizer.type: sgd
    optimizer: {lr: 0.3, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.04}, {match: "*norm.bias", lr_scale: 32, weight_decay: 0}, *gains]
    train.duration: 5 epochs
    data.transforms.train: &with_crops [*normalize, {type: random_crop, size: 32, padding: 2}, *flip]
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.04, momentum: 0.6, damping: 0.3, weight_decay: 0.08, betas: [0.85, 0.95],
       block_size: 216, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.2, weight_decay: 0}, {match: "*norm.bias", lr_scale: 2, weight_decay: 0}, *gains]
    train.duration: 5 epochs
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.04, momentum: 0.6, damping: 0.3, weight_decay: 0.08, betas: [0.85, 0.95],
       block_size: 216, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.2, weight_decay: 0}, {match: "*norm.bias", lr_scale: 2, weight_decay: 0}, *gains]
    train.duration: 5 epochs
    data.transforms.train: *with_crops
  - optimizer.type: muon
    optimizer: {lr: 0.06, momentum: 0.6, weight_decay: 0.05, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
    train.duration: 4 epochs
  - optimizer.type: muon
    optimizer: {lr: 0.06, momentum: 0.6, weight_decay: 0.05, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
    train.duration: 4 epochs
    data.transforms.train: *with_crops
rank_by: accuracy
