# Tunes AdamW, THOR and Muon on a small Llama, with four trials each; reads train.txt and valid.txt from ./wikitext-2
# GPT-2's vocabulary would take most of the time, so first learn a small one, with the Python package tokenizers:
#   tokenizer = tokenizers.ByteLevelBPETokenizer()
#   tokenizer.train("wikitext-2/train.txt", vocab_size=2048, special_tokens=["<|endoftext|>"])
#   tokenizer.save("wikitext-2/tokenizer.json")
base:
  extends: llama-wikitext
  data: {vocab: wikitext-2/tokenizer.json, limit: {eval: 400}}
  train: {duration: 600 steps, eval_every: 600 steps, precision: fastest}
  checkpoint: {every: never}

cases:
  - optimizer: {type: adamw, lr: 2e-3}
  - optimizer: {type: adamw, lr: 4e-3}
  - optimizer: {type: adamw, lr: 4e-3, betas: [0.8, 0.95]}
  - optimizer: {type: adamw, lr: 2e-3, betas: [0.8, 0.95], groups: [{match: "*embed*", lr_scale: 5}]}

  - optimizer: {type: thor, lr: 0.01, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
  - optimizer: {type: thor, lr: 0.02, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
  - optimizer: {type: thor, lr: 0.04, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.25}
  - optimizer: {type: thor, lr: 0.02, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5, momentum: 0.8}

  - optimizer: {type: muon, lr: 0.01, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
  - optimizer: {type: muon, lr: 0.02, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
  - optimizer: {type: muon, lr: 0.04, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.25}
  - optimizer: {type: muon, lr: 0.02, weight_decay: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5, momentum: 0.85}
rank_by: loss
