# Trains a small Vision Transformer on CIFAR-10 from scratch
task: {type: image_classification, label_smoothing: 0.1}
data: cifar10
model: {type: vit, layers: 6, hidden: 128, heads: 4, feed_forward: 256, patch_size: 4, stochastic_depth: 0.1}
optimizer:
  type: adamw
  lr: 1e-3
  weight_decay: 0.05
  groups: [{match: ["*.bias", "*layernorm*", "*.cls_token", "*.position_embeddings"], weight_decay: 0}]
schedule: {type: cosine, warmup: 1 epoch}
train: {duration: 30 epochs, batch_size: 128, clip_norm: 1}
