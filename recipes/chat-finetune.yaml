# Fine-tunes SmolLM2-135M-Instruct with LoRA on your conversations; by default reads ./train.jsonl
task: language_modeling
init: {from: hf://HuggingFaceTB/SmolLM2-135M-Instruct}
model: auto
data: {type: chat, train: train.jsonl}
lora: {rank: 16}
optimizer: {type: adamw, lr: 1e-3, weight_decay: 0}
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
