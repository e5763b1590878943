# Trains Transformer-base with its published settings, which are for 8 GPUs; reads English and German from ./wmt
# This recipe has only been run for a few steps, on a CPU.
task: {type: translation, label_smoothing: 0.1, length_penalty: 0.6}
data:
  type: parallel_text
  train: {source: wmt/train.en, target: wmt/train.de}
  eval: {source: wmt/valid.en, target: wmt/valid.de}
  vocab_size: 37000
model: {type: transformer, layers: 6, hidden: 512, norm: post, attention_dropout: 0}
optimizer: {type: adam, lr: 7e-4, betas: [0.9, 0.98], eps: 1e-9}
schedule: {type: inverse_sqrt, warmup: 4000 steps}
train:
  duration: 100000 steps
  batch_size: 25000 tokens
  micro_batch_size: auto
  precision: fp16
  eval_every: 2000 steps
parallel: {data: 8}
checkpoint: {every: 2000 steps, keep: 5, best: bleu}   # To average these: stoker eval RUN --checkpoint average:5
