# Trains an extreme learning machine on handwritten digits, with an activation that this file defines.
kiln: 1
seed: 0
params:                      # --set overrides these
  neurons: 1000
functions:                   # registered before any step runs
  swish: "lambda z: z / (1 + exp(-z))"
steps:                       # run in the order that their names require
  digits: {load: data/digits.csv}
  x: digits[:, :64] / 16
  y: digits[:, 64]
  model:
    elm.fit: {x: "x[:1297]", y: "y[:1297]", task: classify, neurons: neurons, activation: swish}
  guess:
    elm.predict: {model: model, x: "x[1297:]"}
  accuracy: mean(guess.y == y[1297:])
print: [accuracy]
save:
  digits-elm.npz: model
