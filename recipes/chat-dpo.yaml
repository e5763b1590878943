# Teaches SmolLM2-135M-Instruct to prefer your chosen answers, with DPO; by default reads ./preferences.jsonl
task: {type: preference, beta: 0.1}
init: {from: hf://HuggingFaceTB/SmolLM2-135M-Instruct}
model: auto
data: {type: preferences, train: preferences.jsonl}
lora: {rank: 16}
optimizer: {type: adamw, lr: 5e-5, weight_decay: 0}
schedule: {type: cosine, warmup: 5 steps}
train:
  duration: 1 epoch
  batch_size: 8
  micro_batch_size: auto
  clip_norm: 1
  precision: fastest
  eval_every: 0.5 epochs
  log_every: 10 steps
checkpoint: {best: loss}   # Without data.eval, this holds out a tenth of the rows.
