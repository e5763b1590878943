# BERT-large with LAMB and large batches, for a cluster; its data is as for bert-base
extends: bert-base
model: {size: large}
optimizer:
  type: lamb
  lr: 6e-3
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {warmup: 2000 steps}
train: {duration: 7038 steps, batch_size: 65536, eval_every: 200 steps, log_every: 1 step}
parallel: {zero: 1}
