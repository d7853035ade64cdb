# A transformer block learns to write digits backwards, and to turn each marked digit d into 9 - d.
kiln: 1
seed: 0
params:
  length: 8
  width: 32
  heads: 4
  samples: 2048
  epochs: 10
include: [nn-transformer.kiln]
steps:
  x, y: puzzles(samples, length)
  new_x, new_y: puzzles(512, length)
  model:
    nn.fit:
      network: transformer(length, width, heads)
      x: x
      y: y
      loss: nn.cross_entropy
      learning_rate: 0.005
      batch: 64
      epochs: epochs
  guess:
    nn.predict: {model: model, x: new_x}
  digits: new_x[0][0]
  marks: new_x[1][0]
  answer: argmax(guess.y[0], 1)
  accuracy: mean(argmax(guess.y, 2) == new_y)
  losses:
    plot.line:
      x: 1 + arange(epochs)
      y: model.history
      ylog: true
      title: Training a transformer block
      xlabel: epoch
      ylabel: cross-entropy
print: [digits, marks, answer, accuracy]
save:
  transformer.safetensors: model.weights
  transformer.png: losses
