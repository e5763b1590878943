# Fine-tunes MiniLM to predict a number for each text in a table; by default reads ./train.csv
task: text_regression
init: {from: hf://sentence-transformers/all-MiniLM-L6-v2}
data: {type: text_table, train: train.csv, text: auto, label: auto}
model: auto
optimizer:
  type: adamw
  lr: 1e-4   # Models of BERT-base's size need about a third of this rate.
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 0.5 epochs}
train: {duration: auto, batch_size: 32, micro_batch_size: auto, clip_norm: 1, precision: fastest}
checkpoint: {best: rmse, keep: 1}   # Without data.eval, this holds out a tenth of the rows.
