# Trains bert-wikitext with THOR, at the settings that thor-bert-tuning found
extends: bert-wikitext
optimizer: {type: thor, lr: 0.02, betas: [0.8, 0.95], adamw_lr_scale: 0.5}
