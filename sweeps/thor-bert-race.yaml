# Compares the best settings from thor-bert-tuning, with three seeds; reads train.txt and test.txt from ./wikitext-2
# AdamW and LAMB get 800 steps, and THOR and Muon 70% as many.
base:
  extends: bert-wikitext
  data: {eval: wikitext-2/test.txt, limit: {eval: 1024}}   # The settings were tuned on valid.txt.
  optimizer: {groups: null}
  schedule: {warmup: 50 steps}
  train: {duration: 800 steps, precision: fastest}
  checkpoint: {every: never}

cases:
  - optimizer.type: adamw
    optimizer: {lr: 3e-3, betas: [0.8, 0.95], groups: [{match: "*_embeddings*", lr_scale: 4}]}
    schedule.warmup: 200 steps
  - {optimizer.type: lamb, optimizer: {lr: 0.02, betas: [0.8, 0.95]}}
  - {optimizer.type: thor, train.duration: 560 steps, optimizer: {lr: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}}
  - {optimizer.type: muon, train.duration: 560 steps, optimizer: {lr: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}}
seeds: [0, 1, 2]
rank_by: loss
