# Races the best settings from thor-cifar10-tuning to 85% on CIFAR-10, with three seeds each
# Every optimizer chose the augmentation of cifar10-fast, which is crops and flips.
base:
  extends: cifar10-fast
  data: {holdout: 0.1}
  model: {widths: [48, 96, 128]}
  train: {batch_size: 250, eval_every: 5 epochs}
  checkpoint: {every: never}

cases:
  - optimizer.type: sgd
    optimizer: {lr: 0.3, momentum: 0.85, nesterov: true, weight_decay: 2e-3}
    optimizer.groups:
      [{match: fc, lr_scale: 0.04},
       {match: "*norm.bias", lr_scale: 32, weight_decay: 0}, &gains {match: "*norm.weight", lr_scale: 0}]
    train.duration: 5 epochs
  - optimizer.type: thor
    optimizer:
      {form: relative, lr: 0.04, momentum: 0.6, damping: 0.3, weight_decay: 0.08, betas: [0.85, 0.95],
       block_size: 216, frequency: 100, first_stage_steps: 2}
    optimizer.groups:
      [{match: fc, lr_scale: 0.2, weight_decay: 0}, {match: "*norm.bias", lr_scale: 2, weight_decay: 0}, *gains]
    train.duration: 5 epochs
  - optimizer.type: muon
    optimizer: {lr: 0.06, momentum: 0.6, weight_decay: 0.05, betas: [0.85, 0.95]}
    optimizer.groups:
      [{match: fc, lr_scale: 0.1, weight_decay: 0}, {match: "*norm.bias", lr_scale: 1, weight_decay: 0}, *gains]
    train.duration: 4 epochs
seeds: [0, 1, 2]
rank_by: accuracy
