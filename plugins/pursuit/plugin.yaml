kiln-plugin: 1
name: pursuit
version: 0.1.0
summary: Sparse coding of large batches, dictionary learning and sparse PCA
library: kiln_pursuit
functions: functions.kiln
kernels:
  _matching_pursuit_by_gram:
    arguments:
      signals: T[n, length]
      energy: T[n]
      unit: T[atoms, length]
      correlations: T[n, atoms]
      scales: T[n]
      gram: T[atoms, atoms]
      k: int32
      goal: T
      min_abs: T
      reselect: bool
    results: {support: "int32[n, k]", weights: "T[n, k]", residual_norm: "T[n]", steps: "int32[n]", endings: "int32[n]"}
    zeroed: [support, weights]
    constants: [length, atoms]
    cuda:
      file: kernels/greedy.cu
      entry: matching_pursuit_by_gram
      grid: (n + 3) // 4
      block: 128
      shared: 4 * length * (8 if T == float64 else 4)
      when: atoms % 32 == 0 and 0 < atoms <= 4096 and 0 < length * (8 if T == float64 else 4) <= 16384
    cpu:
      file: kernels/greedy.cxx
      entry: matching_pursuit_by_gram
      units: n
      grain: 16
      when: atoms % 32 == 0 and 0 < atoms <= 4096 and 0 < length <= 16384
  _orthogonal_with_workspace:
    arguments:
      signals: T[n, length]
      energy: T[n]
      unit: T[atoms, length]
      correlations: T[n, atoms]
      scales: T[n]
      gram: T[atoms, atoms]
      k: int32
      goal: T
      near_rows: int32
    results:
      support: int32[n, k]
      weights: T[n, k]
      residual_norm: T[n]
      steps: int32[n]
      endings: int32[n]
      workspace: T[n, max(k - 7 - near_rows, 0), atoms]
    zeroed: [support, weights]
    constants: [length, atoms]
    cuda:
      file: kernels/greedy.cu
      entry: orthogonal_pursuit_by_gram
      grid: n
      block: -(-atoms // (256 if T == float64 else 512)) * 32
      shared: (near_rows * atoms + 12 * k) * (8 if T == float64 else 4)
      # As much shared memory as a block can have on every GPU since Ampere.
      when: >-
        atoms % 32 == 0 and 0 < atoms <= 4096
        and (near_rows * atoms + 12 * k + 272) * (8 if T == float64 else 4) <= 99 * 1024
    cpu:
      file: kernels/greedy.cxx
      entry: orthogonal_pursuit_by_gram
      units: n
      grain: 16
      # The basis is on the stack.
      when: atoms % 32 == 0 and 0 < atoms <= 4096 and 0 < length <= 16384 and 0 < k * atoms <= 131072
  _fista_update_in_parts:
    arguments:
      before: float32[n, atoms]
      high: float32[n, wide]
      low: float32[n, wide]
      pull: float32[n, wide]
      t: float32[n]
      going: bool[n]
      enough: float32[n]
      prox: float32(float32, float32)
      step: float32
      penalty: float32
    results:
      codes: float32[n, atoms]
      next_high: float32[n, wide]
      next_low: float32[n, wide]
      next_t: float32[n]
      has_settled: bool[n]
    constants: [atoms, wide]
    cuda:
      file: kernels/fista.cu
      entry: fista_update_in_parts
      grid: n
      block: 256
      when: 0 < atoms <= 4096 and wide == atoms + -atoms % 8
  _fista_rounds:
    arguments:
      dictionary: float32[atoms, true_length]
      packed: float16[tiles, tile_size]
      unit: float32[1]
      y: float32[n, length]
      codes: float32[n, wide]
      earlier_codes: float32[n, wide]
      misfit: float32[n, length]
      earlier_misfit: float32[n, length]
      t: float32[n]
      momentum: float32[n]
      iterations: int32[n]
      going: bool[n]
      enough: float32[n]
      prox: float32(float32, float32)
      step: float32
      penalty: float32
      rounds: int32
    results:
      next_codes: float32[n, wide]
      next_earlier_codes: float32[n, wide]
      next_misfit: float32[n, length]
      next_earlier_misfit: float32[n, length]
      next_t: float32[n]
      next_momentum: float32[n]
      next_iterations: int32[n]
      next_going: bool[n]
    constants: [length]
    cuda:
      file: kernels/fista_rounds.cu
      entry: fista_rounds
      # A block has one group of 64 signals, or two if there are more groups than multiprocessors.
      grid: -(-n // (128 if n > 64 * gpu_facts().multiprocessors else 64))
      block: 256 if n > 64 * gpu_facts().multiprocessors else 128
      # Three tiles of 32 atoms, and two residuals.
      shared: (3 * 32 + 2 * 64) * 4 * length + 128
      when: >-
        gpu_facts().capability == 90 and 0 < length <= 256 and length % 64 == 0 and 2 <= rounds <= 1024
        and 0 < wide <= 65536 and wide == 32 * tiles and tile_size == 64 * length
  _add_in_rows:
    arguments: {columns: "int32[n, k]", values: "T[n, k]", width: int64}
    results: {rows: "T[n, width]"}
    cuda: {file: kernels/add_in_rows.cu, entry: add_in_rows, grid: (n + 7) // 8, block: 256}
ops:
  mp:
    summary: Matching pursuit.
    inputs:
      dictionary: &dictionary {type: array, help: "One atom per row, of any length."}
      signals: &signals {type: array, help: One signal per row.}
      k:
        type: int
        optional: true
        min: 1
        help: "The most steps. Default: a tenth of the atoms, or with tol or min_abs, ten times the signals' length."
      tol: {type: float, optional: true, min: 0, help: A signal stops once its residual's norm is at most this.}
      min_abs:
        type: float
        optional: true
        min: 0
        help: A signal stops once its mean absolute residual is at most this.
      reselect: {type: bool, default: true, help: Whether an atom can be taken more than once.}
      format: &format {type: word, choices: [dense, csr], default: dense, help: Of the codes.}
    outputs:
      codes: &codes {type: array, help: "One row per signal, so that codes @ dictionary is near the signals."}
      residual: &residual {type: array, help: The norm of each signal's residual.}
      iterations: &iterations {type: array, help: The steps that each signal took.}
  omp:
    summary: Orthogonal matching pursuit.
    inputs:
      dictionary: *dictionary
      signals: *signals
      k: {type: int, optional: true, min: 1, help: "Atoms for each signal. Default: a tenth of them."}
      tol:
        type: float
        optional: true
        min: 0
        help: "The squared residual norm to reach. It overrides k, as in scikit-learn."
      format: *format
    outputs: {codes: *codes, residual: *residual, iterations: *iterations}
  fista:
    summary: Minimise |y - x @ dictionary|^2 / 2 + penalty * |x|_1, or another penalty, for each signal y.
    inputs:
      dictionary: {type: array, help: One atom per row. It may be CSR.}
      signals: *signals
      penalty: {type: float, default: 1, min: 0, help: The weight of the penalty.}
      prox:
        type: function
        default: pursuit.soft
        help: "The penalty's proximal map, lambda z, step. Its step includes the weight."
      start: {type: array, optional: true, help: Codes to start from.}
      tol: &tol
        type: float
        default: 0.00001
        min: 0
        help: "A signal stops once its gradient, penalty included, is this share of its correlations."
      max_iter: &max_iter {type: int, default: 1000, min: 1, help: The most iterations.}
      format: *format
    outputs:
      codes: *codes
      residual: *residual
      iterations: *iterations
      converged: &converged {type: array, help: Whether each signal met the stopping rule.}
      step: {type: float, help: The step size that it found.}
  lca:
    summary: The locally competitive algorithm.
    inputs:
      dictionary: {type: array, help: One atom per row. It may be CSR.}
      signals: *signals
      threshold: {type: function, default: pursuit.soft, help: "Gives the codes from the potentials: lambda u, level."}
      min_threshold: {type: float, default: 0.1, min: 0, help: The level at which the thresholds stop shrinking.}
      adapt: {type: float, default: 0.95, min: 0, max: 1, help: Multiplies the thresholds at each iteration.}
      rate:
        type: float
        optional: true
        min: 0
        help: "The step of the potentials. Default: 1 / max(1, |G|_2), which is stable."
      tol: *tol
      max_iter: {type: int, default: 5000, min: 1, help: The most iterations.}
      format: *format
    outputs:
      codes: *codes
      residual: *residual
      iterations: *iterations
      converged: *converged
      u: {type: array, help: The potentials.}
      thresholds: {type: array, help: Each signal's last threshold.}
      rate: {type: float, help: As given or found.}
  learn:
    summary: Learn a dictionary from mini-batches of signals.
    checkpoints: true
    inputs:
      signals: *signals
      atoms: {type: int, optional: true, min: 1, help: How many to learn. They start as signals picked at random.}
      dictionary: {type: array, optional: true, help: "Atoms to start from, in place of `atoms`."}
      coder: {type: word, choices: [omp, mp, fista, lca], default: omp, help: What codes each batch.}
      k: {type: int, optional: true, min: 1, help: For omp and mp.}
      tol: {type: float, optional: true, min: 0, help: As the coder takes it. For fista and lca the default is 0.001.}
      penalty: {type: float, default: 0.1, min: 0, help: "fista's penalty, or lca's min_threshold."}
      prox: {type: function, default: pursuit.soft, help: "fista's prox, or lca's threshold."}
      max_iter: {type: int, default: 200, min: 1, help: For fista and lca.}
      batch: {type: int, default: 512, min: 1, help: Signals for each update.}
      epochs: {type: int, default: 10, min: 1, help: Passes over the signals.}
      format: *format
    outputs:
      kind: {type: word, help: Always pursuit.dictionary.}
      version: &version {type: int, help: Of this record's layout.}
      dictionary: {type: array, help: One atom of unit length per row.}
      history: {type: array, help: The root mean square of the residual norms in each epoch.}
      replaced: {type: int, help: How many times a dead atom was replaced.}
      codes: *codes
      residual: *residual
      iterations: *iterations
  sparse_pca:
    summary: Principal components with k nonzeros each, by the spannogram method.
    inputs:
      signals: {type: array, optional: true, help: One sample per row. Their mean is removed.}
      covariance: {type: array, optional: true, help: In place of the signals.}
      k: {type: int, min: 1, help: Nonzeros in each component.}
      components: {type: int, default: 1, min: 1, help: How many to find.}
      d: {type: int, default: 3, min: 1, help: The leading eigenvectors whose span is searched.}
      epsilon: {type: float, default: 0.2, min: 0, max: 1, help: "The search tries (4 / epsilon)^d directions."}
    outputs:
      kind: {type: word, help: Always pursuit.sparse_pca.}
      version: *version
      components: {type: array, help: One of unit length per row.}
      support: {type: array, help: "The k columns of each, in order."}
      variance: {type: array, help: "What each explains, after those before it are projected out."}
