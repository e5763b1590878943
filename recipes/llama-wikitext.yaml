# Pre-trains a small Llama on WikiText-2 in minutes, with GPT-2's tokenizer; by default reads ./wikitext-2
task: language_modeling
data:
  type: text_corpus
  vocab: hf://openai-community/gpt2
  train: wikitext-2/train.txt
  eval: wikitext-2/valid.txt
  limit: {eval: 200}
  max_length: 128
model: {type: llama, layers: 2, hidden: 128, heads: 4, max_positions: 128}
optimizer: {type: adamw, lr: 4e-3, betas: [0.9, 0.95], weight_decay: 0.1, groups: [{match: "*norm*", weight_decay: 0}]}
schedule: {type: cosine, warmup: 30 steps}
train: {duration: 700000 tokens, batch_size: 1024 tokens, clip_norm: 1, eval_every: 175000 tokens}
