# Trains ResNet-50 with THOR's published settings, on a cluster; reads ImageNet from ./imagenet/{train,val}
# This recipe has only been run for a few steps, on a CPU.
task: {type: image_classification, label_smoothing: 0.1}
data:
  type: image_folder
  root: imagenet
  transforms:   # Training uses the default transforms: a random resized crop of 224 px, and a flip.
    eval:
      - {type: resize, size: 256}
      - {type: center_crop, size: 224}
      - {type: normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
model: resnet50
optimizer:
  type: thor
  lr: 0.045
  weight_decay: 5e-4
  damping: {type: exponential, start: 0.03, factor: 0.98617, every: 1 epoch}   # That is 0.87 every ten epochs.
  frequency: 834
schedule: {type: polynomial, power: 6, over: 70 epochs}
train:
  duration: 45 epochs
  batch_size: 256
  micro_batch_size: 32
  precision: fp16
  loss_scale: {type: fixed, scale: 128}
checkpoint: {best: accuracy}
