# Compares the best settings from thor-llama-tuning, with three seeds; reads train.txt and test.txt from ./wikitext-2
# It also reads the tokenizer.json that thor-llama-tuning describes.
base:
  extends: llama-wikitext
  data: {vocab: wikitext-2/tokenizer.json, eval: wikitext-2/test.txt, limit: {eval: 1000}}   # Tuning used valid.txt.
  train: {duration: 600 steps, eval_every: 600 steps, precision: fastest}
  checkpoint: {every: never}

cases:
  - optimizer.type: adamw
    optimizer: {lr: 2e-3, betas: [0.8, 0.95], groups: [{match: "*embed*", lr_scale: 5}]}
  - optimizer.type: thor
    optimizer: {lr: 0.02, momentum: 0.8, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
  - optimizer.type: muon
    optimizer: {lr: 0.02, momentum: 0.85, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
seeds: [0, 1, 2]
rank_by: loss
