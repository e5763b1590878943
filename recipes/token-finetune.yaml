# Fine-tunes MiniLM to tag words, as for named entities; by default reads ./train.conll
task: token_classification
init: {from: hf://sentence-transformers/all-MiniLM-L6-v2}
data: {type: tagged_text, train: train.conll}
model: auto
optimizer:
  type: adamw
  lr: 2e-4   # Models of BERT-base's size need about a third of this rate.
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 0.5 epochs}
train: {duration: auto, batch_size: 16, micro_batch_size: auto, clip_norm: 1, precision: fastest}
checkpoint: {best: f1, keep: 1}   # Without data.eval, this holds out a tenth of the rows.
