task: {type: focal, metrics: [accuracy, confidence]}
data: {type: bands, transforms: {train: [{type: speckle, share: 0.3}, normalize]}}
model: {type: mlp, hidden: 32}
optimizer: {type: sign_descent, lr: 0.002}
schedule: {type: sawtooth, period: 1 epoch}
train: {duration: 20 epochs, batch_size: 32}
hooks: [{type: good_enough, accuracy: 0.99}]
