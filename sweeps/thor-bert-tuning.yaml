# Tunes AdamW, LAMB, THOR and Muon on a small BERT; reads the same data as bert-wikitext
# AdamW has the largest budget, which equals THOR's together with the runs that chose the defaults of its relative form.
base:
  extends: bert-wikitext
  data: {limit: {eval: 1024}}
  optimizer: {groups: null}
  schedule: {warmup: 50 steps}
  train: {duration: 800 steps, precision: fastest}
  checkpoint: {every: never}

cases:
  - optimizer: {type: adamw, lr: 1e-3, betas: [0.9, 0.98], groups: &exempt [{match: ["*.bias", "*LayerNorm*"], weight_decay: 0}]}
  - optimizer: {type: adamw, lr: 2e-3, betas: [0.9, 0.98], groups: *exempt}
  - optimizer: {type: adamw, lr: 2e-3, betas: [0.8, 0.95], groups: *exempt}
  - optimizer: {type: adamw, lr: 3e-3, betas: [0.8, 0.95], groups: *exempt}
  - optimizer: {type: adamw, lr: 5e-3, betas: [0.8, 0.95], groups: *exempt}
  # THOR and Muon give the embeddings a rate of their own, so AdamW may too.
  - optimizer: {type: adamw, lr: 1e-3, betas: [0.8, 0.95], groups: [{match: "*_embeddings*", lr_scale: 10}]}
  - optimizer: {type: adamw, lr: 2e-3, betas: [0.8, 0.95], groups: [{match: "*_embeddings*", lr_scale: 4}]}
  - optimizer: {type: adamw, lr: 2e-3, betas: [0.8, 0.95], groups: [{match: "*_embeddings*", lr_scale: 10}]}
  - optimizer: {type: adamw, lr: 3e-3, betas: [0.8, 0.95], groups: [{match: "*_embeddings*", lr_scale: 4}]}
    schedule.warmup: 200 steps

  - optimizer: {type: lamb, lr: 0.01, betas: [0.8, 0.95]}
  - optimizer: {type: lamb, lr: 0.02, betas: [0.8, 0.95]}
  - optimizer: {type: lamb, lr: 0.04, betas: [0.8, 0.95]}
  - optimizer: {type: lamb, lr: 0.02, betas: [0.9, 0.98]}

  - {optimizer: {type: thor, lr: 0.02, betas: [0.8, 0.95]}, train.duration: 400 steps}
  - {optimizer: {type: thor, lr: 0.04, betas: [0.8, 0.95]}, train.duration: 400 steps}
  - {optimizer: {type: thor, lr: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}, train.duration: 400 steps}
  - {optimizer: {type: thor, lr: 0.02, betas: [0.8, 0.95], momentum: 0.8}, train.duration: 400 steps}

  - {optimizer: {type: muon, lr: 0.02, betas: [0.8, 0.95]}, train.duration: 400 steps}
  - {optimizer: {type: muon, lr: 0.04, betas: [0.8, 0.95]}, train.duration: 400 steps}
  - {optimizer: {type: muon, lr: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}, train.duration: 400 steps}
  - {optimizer: {type: muon, lr: 0.02, betas: [0.8, 0.95], momentum: 0.85}, train.duration: 400 steps}
rank_by: loss
