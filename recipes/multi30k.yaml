# Trains a small English-to-German translation model on a laptop; reads Multi30k from ./multi30k
task: {type: translation, label_smoothing: 0.1}
data:
  type: parallel_text
  train: {source: multi30k/train.en, target: multi30k/train.de}
  eval: {source: multi30k/val.en, target: multi30k/val.de}
  vocab_size: 5000
model: {type: transformer, layers: 3, hidden: 192, heads: 4, feed_forward: 512}
optimizer: {type: adamw, lr: 3e-3, betas: [0.9, 0.98], weight_decay: 0.05}
schedule: {type: inverse_sqrt, warmup: 500 steps}
train: {duration: 20 minutes, batch_size: 1536 tokens, clip_norm: 1, ema: 0.998}
checkpoint: {best: [bleu, loss]}
hooks: [{type: early_stopping, metric: loss, patience: 2}]
