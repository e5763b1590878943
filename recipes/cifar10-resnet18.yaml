# ResNet-18 on CIFAR-10 at 32 px, on two ranks
task: image_classification
data: cifar10   # By default: a random crop with a padding of 4, a flip, and normalisation.
model: resnet18
optimizer: {type: adam, lr: 1e-3}
train: {duration: 10 epochs, batch_size: 128}   # 64 on each rank.
parallel: {data: 2}
checkpoint: {every: 1 epoch}
