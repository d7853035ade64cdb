kiln-plugin: 1
name: nmf
version: 0.1.0
summary: Non-negative matrix factorisation, with its semi, convolutive and kernel variants
library: kiln_nmf
functions: products.kiln
kernels:
  _pieces_and_moments:
    arguments:
      v: float32[p, q]
      a: float32[n, k]
      b: float32[m, k]
      f: float32(float32, float32)
      transposed: int32
      count: int32
      height: int32
    results: {pieces: "float32[count, n, k]", grams: "float32[count, k, k]", sums: "float32[count, k]"}
    constants: [k]
    cuda:
      file: kernels/hopper_product.cu
      entry: weighted_pieces
      when: >-
        gpu_facts().capability == 90 and 0 < k <= 32 and n * m >= 2 ** 22 and 0 < count <= min((m + 31) // 32, 4096)
        and 0 < height <= 192 and height % 4 == 0 and (p == m and q == n if transposed else p == n and q == m)
      grid: -(-n // height) + 1, count
      block: 512
      shared: &ring_bytes 224 * 1024
      early: true
      tiles: {v: "(8, 200) if transposed else (height // 4, 32 if m % 4 == 0 else 36)"}
  _summed_pieces:
    arguments:
      v: float32[n, m]
      a: float32[n, k]
      b: float32[m, k]
      f: float32(float32, float32)
      count: int32
      height: int32
    results: {pieces: "float64[count, n]"}
    constants: [k]
    cuda:
      file: kernels/hopper_product.cu
      entry: summed_pieces
      when: >-
        gpu_facts().capability == 90 and 0 < k <= 32 and n * m >= 2 ** 22 and 0 < count <= min((m + 31) // 32, 4096)
        and 0 < height <= 192 and height % 4 == 0
      grid: -(-n // height), count
      block: 512
      shared: *ring_bytes
      early: true
      tiles: {v: "height // 4, 32 if m % 4 == 0 else 36"}
  _update_by_gram:
    arguments:
      a: float32[n, k]
      pieces: float32[count, n, k]
      grams: float32[count, k, k]
      rule: float32(float32, float32, float32, float32, float32)
      l1: float32
      l2: float32
    results: {updated: "float32[n, k]"}
    constants: [k, count]
    cuda:
      file: kernels/update_by_gram.cu
      entry: update_by_gram
      when: 0 < k <= 32 and 0 < count <= 8
      grid: (n + 31) // 32
      block: 128
      early: true
  # The pieces make about 792 blocks, which fill 132 multiprocessors evenly whether each holds two or three.
  _gpu_pieces:
    arguments:
      v: float32[p, q]
      a: float32[n, k]
      b: float32[m, k]
      f: float32(float32, float32)
      transposed: int32
    results: {pieces: "float32[clip(792 // ((n + 127) // 128), 1, (m + 127) // 128), n, k]"}
    constants: [k]
    cuda:
      file: kernels/weighted_product.cu
      entry: weighted_pieces
      when: >-
        0 < k <= 32 and n * m >= 65536 and max(n, m) < 2 ** 30
        and (p == m and q == n if transposed else p == n and q == m)
      grid: "(n + 127) // 128, clip(792 // ((n + 127) // 128), 1, (m + 127) // 128)"
      block: 128
  # About 3,168 blocks, eight times what 132 multiprocessors hold.
  _float64_pieces:
    arguments:
      v: float64[p, q]
      a: float64[n, k]
      b: float64[m, k]
      f: float64(float64, float64)
      transposed: int32
    results: {pieces: "float64[clip(3168 // ((n + 63) // 64), 1, (m + 255) // 256), n, k]"}
    constants: [k]
    cuda:
      file: kernels/float64_product.cu
      entry: weighted_pieces
      when: >-
        gpu_facts().capability >= 90 and 0 < k <= 32 and n * m >= 65536 and max(n, m) < 2 ** 30
        and (p == m and q == n if transposed else p == n and q == m)
      grid: "(n + 63) // 64, clip(3168 // ((n + 63) // 64), 1, (m + 255) // 256)"
      block: 128
  _cpu_pieces:
    arguments:
      v: T[p, q]
      a: T[n, k]
      b: T[m, k]
      padded_w: T[pp, kp]
      padded_ht: T[qp, kp]
      padded_h: T[kp, qp]
      f: T(T, T)
      transposed: int32
    results: {pieces: "T[min((m + 767) // 768, 63 // ((n + 95) // 96) + 1), n, k]"}
    constants: [k, kp]
    cpu:
      file: kernels/weighted_product.cpp
      entry: weighted_pieces
      when: >-
        0 < k <= 128 and min(n, m) >= 48 and n * m >= 65536
        and (p == m and q == n if transposed else p == n and q == m)
      units: "(n + 95) // 96 * min((m + 767) // 768, 63 // ((n + 95) // 96) + 1)"
  _over_entries:
    arguments:
      values: T[count]
      rows: int32[count]
      columns: int32[count]
      starts: int64[bounds]
      a: T[n, k]
      b: T[m, k]
      f: T(T, T)
    results: {product: "T[n, k]"}
    constants: [k]
    cpu:
      file: kernels/over_entries.cpp
      entry: over_entries
      when: 0 < k <= 1024 and count > 0 and m > 0 and bounds == n + 1
      units: n
      grain: 64
  _sweep:
    arguments: {a: "T[n, k]", gradient: "T[n, k]", hessian: "T[k, k]"}
    results: {swept: "T[n, k]", violation: "T[n]"}
    constants: [k]
    cuda: {file: kernels/sweep.h, entry: sweep, when: 0 < k <= 256, grid: (n + 63) // 64, block: 64}
    cpu: {file: kernels/sweep.h, entry: sweep, when: 0 < k <= 1024, units: n, grain: 128}
ops:
  fit:
    summary: Find W >= 0 and H >= 0 whose product is near V.
    checkpoints: true
    inputs:
      v: {type: array, optional: true, help: "One row per sample; dense or CSR."}
      file: &file {type: path, optional: true, help: "In place of v, a .npy file to read in mini-batches."}
      rank: &rank {type: int, optional: true, min: 1, help: Number of components. Given factors imply it.}
      loss: &loss
        type: function
        choices: [frobenius, kl, is, kullback-leibler, itakura-saito]
        default: frobenius
        help: "A name, a number beta, or lambda v, estimate: ..."
      solver: {type: word, optional: true, choices: [mu, hals], help: "By default hals where it applies, or else mu."}
      init:
        type: word
        optional: true
        choices: [random, nndsvd, nndsvda, nndsvdar]
        help: By default nndsvda, or random if the rank exceeds a side of v.
      w: {type: array, optional: true, help: "To start from: rows x rank."}
      h: {type: array, optional: true, help: "To start from: rank x columns."}
      fixed: &fixed {type: word, choices: [none, w, h], default: none, help: A given factor to leave as it is.}
      mask: &mask {type: array, optional: true, help: "Of v's shape; false or 0 where an entry is missing."}
      alpha_w: &alpha_w {type: float, default: 0, min: 0, help: "Penalty on W, for each column of v."}
      alpha_h: &alpha_h {type: float, optional: true, min: 0, help: "Penalty on H, for each row; by default alpha_w."}
      l1_ratio: &l1_ratio {type: float, default: 0, min: 0, max: 1, help: The share of the penalties that is L1.}
      batch: &batch {type: int, optional: true, min: 1, help: Rows in a mini-batch; for a file 1024.}
      forget_factor: {type: float, default: 0.7, min: 0, max: 1, help: Weight of the last pass's mini-batches.}
      max_iter: &max_iter {type: int, default: 200, min: 0, help: "Most iterations, or passes over the mini-batches."}
      tol: &tol {type: float, default: 0.0001, min: 0, help: "Of the stopping rule; 0 runs every iteration."}
      check_every: &check_every {type: int, default: 10, min: 1, help: Iterations between measurements of the error.}
    outputs:
      kind: {type: word, help: Always nmf.}
      version: &version {type: int, help: Of this record's layout.}
      w: {type: array, help: Rows x rank.}
      h: {type: array, help: Rank x columns.}
      error: &error {type: float, help: "The square root of twice the loss, without penalties."}
      iterations: &iterations {type: int, help: How many ran.}
      converged: &converged {type: bool, help: Whether the stopping rule was met.}
      history: &history {type: array, help: The error at the start and at each measurement.}
      loss: &loss_name {type: word, help: "frobenius, kl, is, beta or custom."}
      beta: &loss_beta {type: float, optional: true, help: Of a loss that is not custom.}
      loss_function: &loss_function {type: function, optional: true, help: A custom loss.}
      solver: &solver_used {type: word, help: The one that ran.}
      alpha_w: &as_given {type: float, help: As given.}
      l1_ratio: *as_given
  convolutive:
    summary: Find patterns that span several columns of V, and may move down its rows (NMFD and NMF2D).
    checkpoints: true
    inputs:
      v: {type: array, help: "Such as a spectrogram, with a column for each time; dense or CSR."}
      rank: *rank
      frames: {type: int, optional: true, min: 1, help: Columns that a pattern spans. A given w implies it.}
      shifts: {type: int, optional: true, min: 1, help: "Its places down the rows; by default 1, or as h has."}
      loss: *loss
      solver: {type: word, choices: [mu], default: mu, help: Multiplicative updates.}
      init: {type: word, optional: true, choices: [random, nndsvd, nndsvda, nndsvdar], help: By default random.}
      w: {type: array, optional: true, help: "To start from: frames x rows x rank."}
      h: {type: array, optional: true, help: "To start from: shifts x rank x columns."}
      fixed: *fixed
      mask: *mask
      alpha_w: *alpha_w
      alpha_h: *alpha_h
      l1_ratio: *l1_ratio
      max_iter: *max_iter
      tol: *tol
      check_every: *check_every
    outputs:
      kind: {type: word, help: Always nmf.convolutive.}
      version: *version
      w: {type: array, help: Frames x rows x rank.}
      h: {type: array, help: Shifts x rank x columns.}
      error: *error
      iterations: *iterations
      converged: *converged
      history: *history
      loss: *loss_name
      beta: *loss_beta
      loss_function: *loss_function
      solver: *solver_used
      alpha_w: *as_given
      l1_ratio: *as_given
  semi:
    summary: For X of mixed sign, find F and G >= 0 with F G' near X.
    checkpoints: true
    inputs:
      x: {type: array, help: One column per sample.}
      rank: *rank
      init: {type: word, optional: true, choices: [kmeans, random], help: By default kmeans.}
      g: {type: array, optional: true, help: "To start from: columns x rank."}
      max_iter: *max_iter
      tol: *tol
      check_every: *check_every
    outputs:
      kind: {type: word, help: Always nmf.semi.}
      version: *version
      f: {type: array, help: "Rows x rank, of any sign."}
      g: {type: array, help: Columns x rank.}
      error: *error
      iterations: *iterations
      converged: *converged
      history: *history
  kernel:
    summary: Factorise points in a kernel's feature space, online, on a budget of points.
    checkpoints: true
    inputs:
      x: {type: array, help: One row per point.}
      rank: *rank
      budget: {type: array, optional: true, help: "How many rows of x to sample (256 by default), or the points."}
      kernel: {type: function, choices: [rbf, linear], default: rbf, help: "A name, or lambda x, y: ... of two points."}
      gamma: {type: float, optional: true, min: 0, help: "Of rbf, exp(-gamma |x - y|^2); by default 1 / columns."}
      alpha: {type: float, default: 0.001, min: 0, help: Ridge on H.}
      decay: {type: float, default: 0, min: 0, help: "Ridge on W, the lambda of its gradient."}
      step: {type: float, default: 1, min: 0, max: 2, help: Of W; 1 is the inverse of a bound on the curvature.}
      init: {type: word, optional: true, choices: [spectral, random], help: By default spectral.}
      w: {type: array, optional: true, help: "To start from: budget x rank."}
      batch: {type: int, default: 256, min: 1, help: Points in a mini-batch.}
      shuffle: {type: bool, default: true, help: Whether each pass takes the points in a new order.}
      max_iter: *max_iter
      tol: *tol
      check_every: *check_every
    outputs:
      kind: {type: word, help: Always nmf.kernel.}
      version: *version
      w: {type: array, help: Budget x rank.}
      h: {type: array, help: Rank x points.}
      error: *error
      iterations: *iterations
      converged: *converged
      history: *history
      kernel: {type: word, help: "rbf, linear or custom."}
      kernel_function: {type: function, optional: true, help: A custom kernel.}
      gamma: {type: float, help: Of rbf.}
      alpha: *as_given
      budget: {type: array, help: Its points.}
  transform:
    summary: Find the coefficients of new data under a model of fit, semi or kernel.
    inputs:
      model: {type: record, help: "What nmf.fit, nmf.semi or nmf.kernel gave."}
      v: {type: array, optional: true, help: "New rows; for a model of semi, new columns."}
      file: *file
      mask: *mask
      batch: *batch
      max_iter: *max_iter
      tol: *tol
      check_every: *check_every
    outputs:
      w: {type: array, optional: true, help: "For a model of fit: rows x rank."}
      g: {type: array, optional: true, help: "For a model of semi: columns x rank."}
      h: {type: array, optional: true, help: "For a model of kernel: rank x points."}
      error: *error
      iterations: {type: int, optional: true, help: How many ran. A model of kernel needs none.}
      converged: {type: bool, optional: true, help: Whether the stopping rule was met.}
      history: {type: array, optional: true, help: The error at the start and at each measurement.}
  reconstruct:
    summary: Give the part of V that some components explain.
    inputs:
      model: {type: record, help: What nmf.fit or nmf.convolutive gave.}
      components: {type: array, optional: true, help: "Their numbers, from 0; by default all."}
      v: {type: array, optional: true, help: "To share out in proportion to the estimates; it may be complex."}
    outputs:
      v: {type: array, help: "Their share of v, or without v their estimate."}
