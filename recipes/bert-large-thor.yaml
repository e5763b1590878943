# BERT-large from scratch with THOR at MindSpore's rate and damping, for a cluster and not run in full; its data is as for bert-base
extends: bert-base
model: {size: large}
optimizer:
  type: thor
  lr: 3.1e-3
  damping: {type: polynomial, start: 5e-2, end: 1e-6}
  frequency: 100
schedule: {warmup: 0 steps, end_lr: 1e-6}
train: {duration: 30000 steps, batch_size: 96, clip_norm: none, eval_every: 1000 steps}
