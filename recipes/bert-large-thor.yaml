# Pre-trains BERT-large with THOR as MindSpore's published MLPerf run does, on a cluster
# That run continues from MLPerf's partly trained checkpoint, so give that one, converted for transformers, as init.from.
# It reads MLPerf's TFRecord files of 512 tokens from ./bert-records. This recipe has not been run.
extends: bert-base
init: {from: mlperf-bert-checkpoint}
model: {size: large}
optimizer:
  type: thor
  form: published
  lr: 3.1e-3
  damping: {type: polynomial, start: 5e-2, end: 1e-6, over: 30000 steps}
  weight_decay: 5e-4
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
  clip_tensor_norm: 1
  frequency: 100
  first_stage_steps: 0
  dynamic_frequency: false
  refresh_threshold: 0
schedule: {warmup: 0 steps, end_lr: 1e-6, over: 30000 steps}
train: {duration: 3000 steps, batch_size: 96, clip_norm: none, eval_every: 1000 steps}
