# Trains bert-wikitext with THOR, tuned by thor-bert-tuning; AdamW and LAMB do better on this model
extends: bert-wikitext
optimizer: {type: thor, lr: 0.1, damping: 0.1}
