# Fine-tunes an ImageNet ResNet-18 on your own pictures; by default reads one folder for each class from ./photos
task: image_classification
init: {from: hf://timm/resnet18.a1_in1k}
data: {type: image_folder, root: photos}
model: resnet18
optimizer: {type: adamw, lr: 3e-3}   # This model has large weights; other models may need a tenth of this rate.
schedule: {type: cosine, warmup: 1 epoch}
train: {duration: 5 epochs, batch_size: 32, precision: fastest}
checkpoint: {best: accuracy}
