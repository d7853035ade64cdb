kiln-plugin: 1
name: estimate
version: 0.1.0
summary: Optimal estimation and nonlinear least squares, for one problem or a batch
library: kiln_estimate
functions: functions.kiln
ops:
  optimal:
    summary: The most probable state, given a forward model, observations and a Gaussian prior.
    inputs:
      forward: {type: function, help: "Gives the observations of a state: lambda z, and names from params and each."}
      y: {type: array, help: "The observations, or a row of them for each problem."}
      noise_variance: {type: array, optional: true, help: "Of y: a number, a vector, or a row for each problem."}
      noise_covariance: {type: array, optional: true, help: "In its place: a matrix, or one for each problem."}
      prior: {type: array, help: "The prior's mean, or a row for each problem."}
      prior_variance: {type: array, optional: true, help: "A number, a vector, or a row for each problem."}
      prior_covariance: {type: array, optional: true, help: "In its place: a matrix, or one for each problem."}
      start: {type: array, optional: true, help: "The first guess, or a row for each problem; by default the prior."}
      params: &params {type: map, optional: true, help: "More arguments of the formula, by name, for all problems."}
      each: &each {type: map, optional: true, help: "More arguments, with an item or a row for each problem."}
      max_iter: {type: int, default: 50, min: 0, help: The most steps to try.}
      tol:
        type: float
        default: 0.001
        min: 0
        help: "A problem stops after a step whose square, in the posterior's metric, is at most this for each unknown."
    outputs:
      kind: {type: word, help: Always estimate.optimal.}
      version: &version {type: int, help: Of this record's layout.}
      z: &z {type: array, help: "The estimate. For a batch, this and all below have a first axis of problems."}
      covariance: {type: array, help: The posterior's.}
      averaging_kernel: {type: array, help: How each unknown's estimate (row) follows each true value (column).}
      degrees_of_freedom: {type: array, help: Its trace.}
      fitted: {type: array, help: The forward model at z.}
      cost: {type: array, help: Chi-squared of the observations and the prior together.}
      iterations: &iterations {type: array, help: The steps that were tried.}
      converged: &converged {type: array, help: Whether the stopping rule was met.}
  least_squares:
    summary: Minimise a sum of squared residuals within bounds, by Levenberg-Marquardt.
    inputs:
      residual: {type: function, help: "Gives the residuals: lambda z, and names from params and each."}
      start: {type: array, help: "The first guess, or a row for each problem."}
      lower: {type: array, optional: true, help: "Bounds on z: a number, a vector, or a row for each problem."}
      upper: {type: array, optional: true, help: The same from above. Equal bounds fix an unknown.}
      params: *params
      each: *each
      max_iter: {type: int, default: 200, min: 0, help: The most steps to try.}
      tol:
        type: float
        optional: true
        min: 0
        help: "A problem stops once its cost or z changes by this share. Default: 1e-10, or 1e-6 in float32."
    outputs:
      kind: {type: word, help: Always estimate.least_squares.}
      version: *version
      z: *z
      covariance: {type: array, help: "Of z, with the noise's variance estimated from the residuals."}
      residual: {type: array, help: "At z, as a vector."}
      cost: {type: array, help: Half the sum of their squares.}
      iterations: *iterations
      converged: *converged
