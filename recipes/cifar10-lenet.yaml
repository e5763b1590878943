# Trains LeNet on CIFAR-10, the classic first example, to about 50% in 10 epochs
task: image_classification
data:
  type: cifar10
  transforms:
    train: [{type: normalize, mean: [0.4914, 0.4822, 0.4465], std: [0.2023, 0.1994, 0.2010]}]
model: lenet
optimizer: {type: sgd, lr: 1e-3, momentum: 0.9}
train: {duration: 10 epochs, batch_size: 128}
