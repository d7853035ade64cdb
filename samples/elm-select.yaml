# Trains on digits in two parts with mixed neurons, joins the parts, and chooses the ridge and the size by leave-one-out.
kiln: 1
seed: 0
steps:
  digits: {load: data/digits.csv}
  x: digits[:1297, :64]
  y: digits[:1297, 64]
  first:
    elm.fit: {x: "x[:600]", y: "y[:600]", task: classify, neurons: [300, 300], activation: [tanh, rbf_l2]}
  second:
    elm.fit: {x: "x[600:]", y: "y[600:]", like: first}
  both:
    elm.merge: {models: [first, second]}
  model:
    elm.select: {model: both, x: x, y: y, method: loo, neurons: [100, 300, 600]}
  report:
    elm.evaluate: {model: model, x: "digits[1297:, :64]", y: "digits[1297:, 64]"}
print: [model.neurons, model.ridge, report.accuracy, report.confusion]
