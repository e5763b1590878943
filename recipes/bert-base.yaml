# Pre-trains BERT-base with its published settings at 128 tokens, on a cluster; reads TFRecord files in ./bert-records
# This recipe has only been run for a few steps, on a CPU.
task: bert_pretraining
data: {type: bert_records, vocab: hf://google-bert/bert-base-uncased, train: bert-records}
model: {type: bert, size: base}
optimizer:
  type: adamw
  lr: 1e-4
  eps: 1e-6
  bias_correction: false
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 10000 steps}
train:
  duration: 1000000 steps
  batch_size: 256
  micro_batch_size: auto
  clip_norm: 1
  precision: bf16
  eval_every: 10000 steps
checkpoint: {every: 30 minutes}
