# Tunes SGD with momentum, THOR, AdamW and Muon on ResNet-8, with a total of 20 epochs for each optimizer
base:
  task: image_classification
  data: {type: cifar10, holdout: 0.1}   # Tuning does not use the test split.
  model: resnet8
  schedule: {type: polynomial, warmup: 30 steps}
  train: {duration: 2 epochs, batch_size: 128, eval_every: 4 epochs}
  checkpoint: {every: never}

cases:
  # SGD with momentum is the baseline, so it is tuned at its full length of 4 epochs.
  - {optimizer: {type: sgd, lr: 0.1, momentum: 0.9, weight_decay: 5e-4}, train.duration: 4 epochs}
  - {optimizer: {type: sgd, lr: 0.2, momentum: 0.9, weight_decay: 5e-4}, train.duration: 4 epochs}
  - {optimizer: {type: sgd, lr: 0.3, momentum: 0.9, weight_decay: 5e-4}, train.duration: 4 epochs}
  - {optimizer: {type: sgd, lr: 0.4, momentum: 0.9, weight_decay: 5e-4}, train.duration: 4 epochs}
  - {optimizer: {type: sgd, lr: 0.4, momentum: 0.8, weight_decay: 5e-4}, train.duration: 4 epochs}

  - optimizer: {type: thor, lr: 0.05, damping: 0.01, weight_decay: 5e-4}
  - optimizer: {type: thor, lr: 0.1, damping: 0.03, weight_decay: 5e-4}
  - optimizer: {type: thor, lr: 0.2, damping: 0.1, weight_decay: 5e-4}
  - optimizer: {type: thor, lr: 0.3, damping: 0.3, weight_decay: 5e-4}
  - optimizer: {type: thor, lr: 0.1, damping: 0.1, weight_decay: 5e-4, block_size: 576, frequency: 50}
  - optimizer: {type: thor, lr: 0.2, damping: 0.03, weight_decay: 5e-4, block_size: 576, frequency: 50}
  - optimizer: {type: thor, lr: 0.5, damping: 0.01, weight_decay: 5e-4, block_size: 576, frequency: 50}
  - optimizer: {type: thor, lr: 0.5, damping: 0.1, weight_decay: 5e-4, block_size: 576, frequency: 50}
  - optimizer: {type: thor, lr: 0.7, damping: 0.1, weight_decay: 5e-4, block_size: 576, frequency: 50, momentum: 0.8}
  - optimizer: {type: thor, lr: 0.7, damping: 0.03, weight_decay: 5e-4, block_size: 576, frequency: 50, momentum: 0.7}

  - optimizer: {type: adamw, lr: 0.01, weight_decay: 0.05}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.05}
  - optimizer: {type: adamw, lr: 0.06, weight_decay: 0.05}
  - optimizer: {type: adamw, lr: 0.015, weight_decay: 0.05, betas: [0.8, 0.99]}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.05, betas: [0.8, 0.99]}
  - optimizer: {type: adamw, lr: 0.06, weight_decay: 0.05, betas: [0.8, 0.99]}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.005, betas: [0.8, 0.99]}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.2, betas: [0.8, 0.99]}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.05, betas: [0.8, 0.95]}
  - optimizer: {type: adamw, lr: 0.03, weight_decay: 0.05, betas: [0.65, 0.95]}

  - optimizer: {type: muon, lr: 0.02}
  - optimizer: {type: muon, lr: 0.06}
  - optimizer: {type: muon, lr: 0.12}
  - optimizer: {type: muon, lr: 0.06, momentum: 0.85}
  - optimizer: {type: muon, lr: 0.12, momentum: 0.85}
  - optimizer: {type: muon, lr: 0.24, momentum: 0.85}
  - optimizer: {type: muon, lr: 0.06, momentum: 0.85, weight_decay: 0.1}
  - optimizer: {type: muon, lr: 0.12, momentum: 0.85, weight_decay: 0.05}
  - optimizer: {type: muon, lr: 0.12, momentum: 0.7}
  - optimizer: {type: muon, lr: 0.12, momentum: 0.7, weight_decay: 0.05}
rank_by: accuracy
