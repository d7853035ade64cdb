# Compressed sensing: signals that are sparse in cosines are rebuilt from a quarter as many random measurements.
kiln: 1
seed: 0
params:
  signals: 200
  length: 256
  measurements: 64
  k: 6                       # cosines in each signal
functions:
  cosines: "lambda n: cos(pi * arange(n)[:, None] * (arange(n) + 0.5) / n)"
  share_rebuilt: "lambda guess, truth: mean(norm(guess - truth, axis=1) < 0.01 * norm(truth, axis=1))"
steps:
  is_used: argsort(uniform(size=(signals, length))) < k
  amplitudes: is_used * choice([-1, 1], is_used.shape) * uniform(1, 2, is_used.shape)
  truth: amplitudes @ cosines(length)
  sensor: normal(0, 1 / sqrt(measurements), (length, measurements))
  measured: truth @ sensor
  atoms: cosines(length) @ sensor          # what the sensor makes of each cosine
  greedy:
    pursuit.omp: {dictionary: atoms, signals: measured, tol: 0.000001}
  convex:
    pursuit.fista: {dictionary: atoms, signals: measured, penalty: 0.2, max_iter: 3000}
  rebuilt_by_omp: share_rebuilt(greedy.codes @ cosines(length), truth)
  rebuilt_by_fista: share_rebuilt(convex.codes @ cosines(length), truth)
print: [rebuilt_by_omp, rebuilt_by_fista]
