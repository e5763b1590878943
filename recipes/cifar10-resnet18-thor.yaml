# cifar10-resnet18 with THOR's defaults
extends: cifar10-resnet18
optimizer: thor
