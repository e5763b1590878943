# Fine-tunes an ImageNet ViT-Tiny on the class folders in ./photos
task: image_classification
init: {from: hf://timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k}   # Or hf://google/vit-base-patch16-224.
data: {type: image_folder, root: photos}
model: vit
optimizer:
  type: adamw
  lr: 1e-4
  groups: [{match: ["*.bias", "*layernorm*", "*.cls_token", "*.position_embeddings"], weight_decay: 0}]
schedule: {type: cosine, warmup: 1 epoch}
train: {duration: 5 epochs, batch_size: 32, clip_norm: 1, precision: fastest}
checkpoint: {best: accuracy}
