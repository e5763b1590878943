# Fine-tunes an ImageNet ResNet-18 to predict a number for each picture in a table; by default reads ./train.csv
task: image_regression
init: {from: hf://timm/resnet18.a1_in1k}
data: {type: image_table, train: train.csv}
model: auto
optimizer: {type: adamw, lr: 3e-3}   # This model has large weights; other models may need a tenth of this rate.
schedule: {type: cosine, warmup: 0.5 epochs}
train: {duration: auto, batch_size: 32, precision: fastest}
checkpoint: {best: rmse, keep: 1}   # Without data.eval, this holds out a tenth of the rows.
