# Tunes AdamW, LAMB and THOR on a small BERT, with six trials each; reads the same data as bert-wikitext
base:
  extends: bert-wikitext
  data: {limit: {eval: 1024}}
  optimizer: {groups: null}
  schedule: {warmup: 30 steps}
  train: {duration: 300 steps}
  checkpoint: {every: never}

cases:
  - optimizer: {type: adamw, lr: 1e-3, groups: &exempt [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]}
  - optimizer: {type: adamw, lr: 2e-3, groups: *exempt}
  - optimizer: {type: adamw, lr: 4e-3, groups: *exempt}
  - optimizer: {type: adamw, lr: 2e-3, groups: *exempt, betas: [0.9, 0.98]}
  - optimizer: {type: adamw, lr: 2e-3, groups: *exempt, betas: [0.8, 0.95]}
  - optimizer: {type: adamw, lr: 3e-3, groups: *exempt, betas: [0.8, 0.95]}

  - optimizer: {type: lamb, lr: 0.01}
  - optimizer: {type: lamb, lr: 0.02}
  - optimizer: {type: lamb, lr: 0.04}
  - optimizer: {type: lamb, lr: 0.02, groups: *exempt}
  - optimizer: {type: lamb, lr: 0.02, betas: [0.9, 0.98]}
  - optimizer: {type: lamb, lr: 0.02, betas: [0.8, 0.95]}

  - optimizer: {type: thor, lr: 0.03, damping: 0.001}
  - optimizer: {type: thor, lr: 0.03, damping: 0.01, frequency: 20}
  - optimizer: {type: thor, lr: 0.1, damping: 0.1}
  - optimizer: {type: thor, lr: 0.1, damping: 0.1, frequency: 20}
  - optimizer: {type: thor, lr: 0.3, damping: 1}
  - optimizer: {type: thor, lr: 0.6, damping: 0.3}
rank_by: loss
