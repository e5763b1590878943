# Trains ResNet-18 on CIFAR-10 at 32 px, on two ranks
task: image_classification
data: cifar10   # The default transforms are a random crop with a padding of 4, a flip and normalisation.
model: resnet18
optimizer: {type: adam, lr: 1e-3}
train: {duration: 10 epochs, batch_size: 128}   # Each of the two ranks gets 64 samples.
parallel: {data: 2}
checkpoint: {every: 1 epoch}
