# Fine-tunes an ImageNet ResNet-18 on a table of pictures with any number of classes; by default reads ./train.csv
task: {type: image_classification, multi_label: true}
init: {from: hf://timm/resnet18.a1_in1k}
data: {type: image_table, train: train.csv}
model: auto
optimizer: {type: adamw, lr: 3e-3}   # This model has large weights; other models may need a tenth of this rate.
schedule: {type: cosine, warmup: 0.5 epochs}
train: {duration: auto, batch_size: 32, precision: fastest}
checkpoint: {best: micro_f1, keep: 1}   # Without data.eval, this holds out a tenth of the rows.
