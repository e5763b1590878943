# Trains cifar10-resnet18 on images enlarged to 224 px, as MindCV's example does; slow on a CPU
extends: cifar10-resnet18
data:
  transforms:
    train:
      - {type: random_crop, size: 32, padding: 4}
      - horizontal_flip
      - {type: resize, size: 224}
      - {type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
