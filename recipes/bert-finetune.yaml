# Fine-tunes bert-base-uncased on a table of labelled texts; by default reads SST-2 from ./sst2
# The file sst2/test.tsv is expected to hold SST-2's validation set.
task: text_classification
init: {from: hf://google-bert/bert-base-uncased}
data: {type: text_table, train: sst2/train.tsv, eval: sst2/test.tsv, text: sentence, label: label}
model: bert
optimizer:
  type: adamw
  lr: 5e-5
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 30 steps}
# 400 steps are few enough for a laptop; 2 or 3 epochs are usual.
train: {duration: 400 steps, batch_size: 32, clip_norm: 1, precision: fastest}
