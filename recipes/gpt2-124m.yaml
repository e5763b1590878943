# Pre-trains GPT-2 with 124 million parameters on 10 billion tokens, for GPUs; by default reads ./corpus
# The settings are those of the smallest model in the GPT-3 paper. Add parallel.data=8 for eight GPUs.
task: language_modeling
data: {type: text_corpus, vocab: hf://openai-community/gpt2, train: corpus, holdout: 0.0005, max_length: 1024}
model: {type: gpt2, vocab_size: 50304}   # The vocabulary is padded to a multiple of 128.
optimizer:
  type: adamw
  lr: 6e-4
  betas: [0.9, 0.95]
  weight_decay: 0.1
  groups: [{match: ["*.bias", "*.ln_*"], weight_decay: 0}]
schedule: {type: cosine, warmup: 375000000 tokens}
train:
  duration: 10000000000 tokens
  batch_size: 512
  micro_batch_size: 16
  precision: bf16
  clip_norm: 1
  eval_every: 500 steps
checkpoint: {every: 1000 steps}
