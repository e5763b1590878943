# Fine-tunes an ImageNet ResNet-18 on your own pictures; as written, on the class folders in ./photos
task: image_classification
init: {from: hf://timm/resnet18.a1_in1k}
data: {type: image_folder, root: photos}
model: resnet18
optimizer: {type: adamw, lr: 3e-3}   # These weights are large; others may want a tenth of this.
schedule: {type: cosine, warmup: 1 epoch}
train: {duration: 5 epochs, batch_size: 32}
checkpoint: {best: accuracy}
