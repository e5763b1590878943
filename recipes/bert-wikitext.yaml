# Pre-trains a small BERT on WikiText-2 in minutes; reads train.txt and valid.txt from ./wikitext-2
task: bert_pretraining
data:
  type: text_corpus
  vocab: hf://google-bert/bert-base-uncased
  train: wikitext-2/train.txt
  eval: wikitext-2/valid.txt
  max_length: 64
model: {type: bert, size: tiny, positions: relative, dropout: 0}
optimizer:
  type: adamw
  lr: 2e-3
  groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]
schedule: {type: polynomial, warmup: 100 steps}
train: {duration: 1 epoch, batch_size: 32, clip_norm: 1}
