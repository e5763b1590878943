# cifar10-resnet18 with the images enlarged to 224 px, as MindCV's example trains it; best on GPUs
extends: cifar10-resnet18
data:
  transforms:
    train:
      - {type: random_crop, size: 32, padding: 4}
      - horizontal_flip
      - {type: resize, size: 224}
      - {type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
