# bert-wikitext with THOR, as thor-bert-tuning leaves it; AdamW and LAMB do better here
extends: bert-wikitext
optimizer: {type: thor, lr: 0.1, damping: 0.1}
