# Pre-trains BERT-large with LAMB and large batches, on a cluster; reads the same data as bert-base
# This recipe has only been run for a few steps, on a CPU.
extends: bert-base
model: {size: large}
optimizer:
  type: lamb
  lr: 6e-3
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {warmup: 2000 steps}
train: {duration: 7038 steps, batch_size: 65536, eval_every: 200 steps, log_every: 1 step}
parallel: {zero: 1}
