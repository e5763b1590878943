# Compares the best settings from thor-bert-tuning, with three seeds each; reads the same data as bert-wikitext
base:
  extends: bert-wikitext
  data: {limit: {eval: 1024}}
  optimizer: {groups: null}
  schedule: {warmup: 30 steps}
  train: {duration: 300 steps, eval_every: 100 steps}
  checkpoint: {every: never}

cases:
  - optimizer.type: adamw
    optimizer: {lr: 2e-3, betas: [0.8, 0.95], groups: [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]}
  - {optimizer.type: lamb, optimizer: {lr: 0.02, betas: [0.8, 0.95]}}
  - {optimizer.type: thor, optimizer: {lr: 0.1, damping: 0.1}}
seeds: [0, 1, 2]
rank_by: loss
