# Fine-tunes MiniLM to embed texts, from a table of texts that match; by default reads ./train.csv
task: text_embedding
init: {from: hf://sentence-transformers/all-MiniLM-L6-v2}
data: {type: text_table, train: train.csv, text: auto}
model: auto
optimizer:
  type: adamw
  lr: 1e-4   # Models of BERT-base's size need about a third of this rate.
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 0.5 epochs}
train: {duration: auto, batch_size: 128, micro_batch_size: auto, clip_norm: 1, precision: fastest}
checkpoint: {best: mrr, keep: 1}   # Without data.eval, this holds out a tenth of the rows.
