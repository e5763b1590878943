# Trains cifar10-resnet18 with THOR's default settings
extends: cifar10-resnet18
optimizer: thor
