# Pre-trains BERT-large with THOR at MindSpore's rate and damping, on a cluster; reads the same data as bert-base
# This recipe has only been run for a few steps, on a CPU.
extends: bert-base
model: {size: large}
optimizer:
  type: thor
  lr: 3.1e-3
  damping: {type: polynomial, start: 5e-2, end: 1e-6}
  frequency: 100
schedule: {warmup: 0 steps, end_lr: 1e-6}
train: {duration: 30000 steps, batch_size: 96, clip_norm: none, eval_every: 1000 steps}
