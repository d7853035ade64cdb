kiln-plugin: 1
name: montecarlo
version: 0.1.0
summary: Monte Carlo prices, Greeks, paths and integrals
library: kiln_montecarlo
functions: closed_forms.kiln
ops:
  price:
    summary: The discounted mean of a payoff, its standard error, and its Greeks.
    inputs:
      model: &model {type: word, choices: [gbm, heston, merton, custom], default: gbm, help: How prices move.}
      params: &params {type: map, optional: true, help: "The model's parameters, and any that the formulas read."}
      start: &start {type: function, optional: true, help: "A custom model's state today; by default, spot."}
      step: &step {type: function, optional: true, help: "A custom model's next state, from the state, t, dt and z."}
      factors: &factors {type: int, default: 1, min: 1, max: 256, help: The normals in z for a custom model.}
      rate: &rate {type: float, default: 0, help: "The interest rate, continuously compounded."}
      maturity: &maturity {type: float, optional: true, help: The last date; 1 unless there are dates.}
      steps: &steps {type: int, optional: true, min: 1, max: 1e7, help: The number of even steps; 1 unless there are dates.}
      dates: &dates {type: array, optional: true, help: "Rising dates after today, in the place of steps."}
      payoff: {type: function, several: true, optional: true, help: "Paid at maturity, for one path."}
      cashflow: {type: function, optional: true, help: Paid at each date.}
      track: {type: map, optional: true, help: "Running quantities, each with a start and an update."}
      monitoring: {type: word, choices: [discrete, continuous], default: discrete, help: "Of low, high and the averages."}
      exercise: {type: word, choices: [european, bermudan], default: european, help: At maturity or at any date.}
      basis: {type: function, optional: true, help: The vector on which a Bermudan's holding value is regressed.}
      training_paths: {type: int, default: 100000, min: 100, help: The most paths for that regression.}
      greeks: {type: word, several: true, optional: true, help: "Names of params; rate, maturity or gamma."}
      paths: &paths {type: int, optional: true, min: 1, max: 1e15, help: "1e6; or with a tolerance, the most: 1e10."}
      tolerance: &tolerance {type: float, optional: true, min: 0, help: Run until the standard error is this small.}
      antithetic: &antithetic {type: bool, default: false, help: Pair each path with its mirror image.}
      control: {type: function, optional: true, help: A payoff of known price that moves with this one.}
      control_price: {type: array, optional: true, help: That known price.}
      generator: &generator {type: word, choices: [philox, mrg32k3a, xorwow, sobol], default: philox, help: Of the draws.}
      scramblings: &scramblings {type: int, default: 32, min: 2, max: 4096, help: "Sobol's independent repeats."}
      batch: &batch {type: int, optional: true, min: 1, help: "Paths at a time; it changes only memory and rounding."}
    outputs:
      price: {type: array, help: "With the payoff's shape; several payoffs lie along a first axis."}
      stderr: {type: array, help: Its standard error.}
      paths: {type: int, help: How many were used.}
      names: {type: list, optional: true, help: "Of payoffs that came as a map, in order."}
      methods: {type: record, optional: true, help: "How each d_NAME or gamma was found; each has a _stderr too."}
  paths:
    summary: The paths themselves, today included.
    inputs:
      model: *model
      params: *params
      start: *start
      step: *step
      factors: *factors
      rate: *rate
      maturity: *maturity
      steps: *steps
      dates: *dates
      paths: {type: int, default: 1000, min: 1, max: 1e15, help: How many.}
      generator: *generator
      batch: *batch
      file: {type: path, written: true, optional: true, help: "A .npy to stream them to, in the place of s."}
    outputs:
      t: {type: array, help: "Today, and the dates."}
      s: {type: array, optional: true, help: "Prices by path, date and, if there are several, asset."}
  integrate:
    summary: The integral of a function over a box.
    inputs:
      f: {type: function, help: "Takes a point, or one number for each dimension."}
      lower: {type: array, default: 0, help: The box's lower corner.}
      upper: {type: array, default: 1, help: Its upper corner.}
      points: *paths
      tolerance: *tolerance
      antithetic: *antithetic
      generator: *generator
      scramblings: *scramblings
      batch: *batch
    outputs:
      value: {type: array, help: The integral.}
      stderr: {type: array, help: Its standard error.}
      points: {type: int, help: How many were used.}
