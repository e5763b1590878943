# Trains a small convolutional network to over 90% on Fashion-MNIST in about a minute
task: image_classification
data: fashion_mnist
model: {type: convnet, widths: [16, 32, 64]}
optimizer: {type: adamw, lr: 5e-3, weight_decay: 0.05}
schedule: {type: cosine, warmup: 100 steps}
train: {duration: 4 epochs, batch_size: 128}
