kiln-plugin: 1
name: elm
version: 0.1.0
summary: Extreme learning machines
library: kiln_elm
functions: functions.kiln
kernels:
  _hidden_tiles:
    arguments:
      weights: float16[tiles, depth, 32768]
      weight_scales: float32[tiles, depth, 128]
      x: float16[runs, depth, 32768]
      x_scales: float32[runs, depth, 128]
      bias: float32[tiles, 128]
      centre: float32[tiles, 128]
      sides: float32[runs, side_count, 128]
      activation: float32(float32)
    results:
      parts: float16[tiles, runs, 32768]
      scales: float32[tiles, runs, 128]
      cross: float32[runs, side_count, 128 * tiles]
    constants: [depth]
    cuda:
      file: kernels/tiled_sums.cu
      entry: hidden_tiles
      when: gpu_facts().capability == 90 and runs < 65536 and depth > 0 and 0 < side_count <= 64
      grid: tiles, runs
      block: 256
      # The ring: its stages, and then the scales and the gates.
      shared: 3 * 32768 + 3200
  _gram_pieces:
    arguments: {parts: "float16[tiles, runs, 32768]", scales: "float32[tiles, runs, 128]", count: int32}
    results: {pieces: "float32[count, 128 * tiles, 128 * tiles]"}
    cuda:
      file: kernels/tiled_sums.cu
      entry: gram_pieces
      when: gpu_facts().capability == 90 and 0 < count <= min(runs, 65535)
      grid: (tiles * (tiles + 1) + 2) // 4 * 2, count
      block: 384
      shared: 6 * 32768 + 3200
  _substitute:
    arguments: {columns: "float64[n, n]", sides: "float64[count, n]"}
    results: {found: "float64[count, n]", drawn: "int32[1]"}
    zeroed: [found, drawn]
    cuda:
      file: kernels/substitution.cu
      entry: substitute
      when: gpu_facts().capability >= 70 and n >= 512 and 0 < count <= 32
      grid: ((n + 31) // 32 * count + 3) // 4
      block: 128
ops:
  fit:
    summary: Train on rows of x and their targets.
    checkpoints: true
    inputs:
      x: &x {type: array, help: One row per sample.}
      y: &y {type: array, help: "For each sample a number or a row; a label; or a row of 0 and 1."}
      task: {type: word, choices: [regress, classify, multilabel], optional: true, help: By default regress.}
      neurons: &neurons
        {type: int, several: true, optional: true, min: 1, help: "In all, or for each activation; by default 1000."}
      activation: &activation
        type: function
        several: true
        choices: [lin, sigm, rbf_l1, rbf_l2, rbf_linf]
        optional: true
        help: "Of x @ weights + bias, by default tanh; or {distance: a function of two vectors}."
      weights: &weights {type: array, optional: true, help: "Features x neurons; a radial neuron's column is its centre."}
      bias: &bias {type: array, optional: true, help: "Of each neuron; a radial neuron's squared width."}
      scale: {type: bool, optional: true, help: "Scale x, and centre a y that is far from 0; by default true."}
      ridge: &ridge {type: float, optional: true, min: 0, max: 1e300, help: Added to the diagonal of H'H.}
      relative_ridge: &relative_ridge
        {type: float, optional: true, min: 0, max: 1e30, help: "The same, as a share of its mean; by default 0.001."}
      sample_weight: &sample_weight {type: array, optional: true, help: How much each row counts.}
      class_weight:
        type: float
        several: true
        choices: [balanced]
        optional: true
        min: 0
        help: How much the rows of each class count, as a map from labels or in their order.
      classes: {type: array, optional: true, help: Labels that y may lack.}
      like: {type: record, optional: true, help: "A model whose layer, scaling, classes and ridge to use."}
      batch: &batch {type: int, optional: true, min: 1, help: "Rows at a time; it changes only memory and rounding."}
    outputs: &model_fields
      kind: {type: word, help: Always elm.}
      version: {type: int, help: Of this record's layout.}
      neurons: {type: int, help: The size of the hidden layer.}
      task: {type: word, help: As given.}
      groups: {type: list, help: "Each group's neurons, and its activation or its distance."}
      center: {type: array, help: Subtracted from each column of x.}
      scale: {type: array, help: Multiplies each centred column.}
      offset: {type: array, help: "Subtracted from y to make T, and added to predictions; usually 0."}
      weights: {type: array, help: Input weights.}
      bias: {type: array, help: Of each neuron.}
      hh: {type: array, help: "H'H, without the ridge."}
      ht: {type: array, help: H'T.}
      rows: {type: int, help: The samples in those sums.}
      ridge: {type: float, help: What was added to the diagonal.}
      relative_ridge: {type: float, help: "Above 0, the ridge follows H'H as data is added."}
      beta: {type: array, help: Output weights.}
      classes: {type: array, optional: true, help: "The labels, in the order of the scores."}
      class_weight: {type: array, optional: true, help: In that order.}
  update:
    summary: Add more rows to a model.
    checkpoints: true
    inputs:
      model: &model {type: record, help: "What elm.fit, or another op that gives a model, gave."}
      x: *x
      y: *y
      sample_weight: *sample_weight
      batch: *batch
    outputs: *model_fields
  merge:
    summary: Join models of one hidden layer that were trained on separate rows.
    inputs:
      models: {type: list, help: The first gives the ridge.}
    outputs: *model_fields
  set:
    summary: Replace a model's sums, ridge or beta. Unless beta is given, it is found again.
    inputs:
      model: *model
      hh: {type: array, optional: true, help: "H'H, without the ridge."}
      ht: {type: array, optional: true, help: H'T.}
      beta: {type: array, optional: true, help: Output weights.}
      ridge: *ridge
      relative_ridge: *relative_ridge
    outputs: *model_fields
  add_neurons:
    summary: Widen the hidden layer, and train anew on x and y.
    checkpoints: true
    inputs:
      model: *model
      x: *x
      y: *y
      neurons: *neurons
      activation: *activation
      weights: *weights
      bias: *bias
      sample_weight: *sample_weight
      batch: *batch
    outputs: *model_fields
  prune:
    summary: Keep some neurons. It needs no data.
    inputs:
      model: *model
      neurons: {type: int, optional: true, min: 1, help: "How many, of the best that elm.rank finds."}
      keep: {type: array, optional: true, help: "Or which: their positions, or a flag for each."}
    outputs: *model_fields
  rank:
    summary: Order the neurons by greedy forward selection.
    inputs: {model: *model}
    outputs:
      order: {type: array, help: The best first.}
      gains: {type: array, help: "How far each lowers the sum of squared errors, with the ridge's penalty."}
  select:
    summary: Choose the ridge and the number of neurons. It gives that model, with these fields too.
    inputs:
      model: *model
      x: {type: array, help: "The training rows; or for validation, other rows."}
      y: *y
      method: {type: word, choices: [loo, kfold, validation], default: loo, help: How errors are estimated.}
      folds: {type: int, default: 5, min: 2, help: "For kfold; row i is in fold i % folds."}
      neurons: {type: int, several: true, optional: true, min: 1, help: The numbers to try; by default ten.}
      ridge: {type: float, several: true, optional: true, min: 0, help: Those to try; by default powers of ten.}
      ranked: {type: bool, default: false, help: "Take neurons in the order of elm.rank, as OP-ELM does."}
      sample_weight: *sample_weight
      batch: *batch
    outputs:
      neurons: {type: int, help: The number chosen.}
      ridge: {type: float, help: The one chosen.}
      error: {type: float, help: Their mean squared error.}
      tried_neurons: {type: array, help: In rising order.}
      tried_ridges: {type: array, help: As given.}
      errors: {type: array, help: "A row for each number of neurons, and a column for each ridge."}
      accuracies: {type: array, optional: true, help: Likewise.}
  project:
    summary: The hidden layer's values.
    inputs: {model: *model, x: *x, batch: *batch}
    outputs:
      h: {type: array, help: Samples x neurons.}
  predict:
    summary: Apply a model to rows of x.
    inputs: {model: *model, x: *x, batch: *batch}
    outputs:
      y: {type: array, help: "The estimate, the label or the flags for each row."}
      scores: {type: array, help: The output layer's values.}
  evaluate:
    summary: Compare a model's predictions with y.
    inputs: {model: *model, x: *x, y: *y, batch: *batch}
    outputs:
      error: {type: float, help: The scores' mean squared error.}
      accuracy: {type: float, optional: true, help: "The share of labels, or of flags, that are right."}
      confusion: {type: array, optional: true, help: "Counts by truth and guess; for multilabel, 2 x 2 for each label."}
      classes: {type: array, optional: true, help: The labels of its rows and columns.}
  visualize:
    summary: Lay samples out in the plane, by ELMVIS+.
    inputs:
      x: *x
      points: {type: array, optional: true, help: "Samples x 2; by default they fill a disc evenly."}
      neurons: {type: int, default: 20, min: 1, max: 4096, help: More make a map that bends more.}
      activation: {type: function, default: tanh, help: Of the ELM on the points.}
      hat: {type: array, optional: true, help: "Samples x samples, in place of that ELM's hat matrix."}
      max_iter: {type: int, default: 1000, min: 1, help: The most sweeps over all pairs.}
    outputs:
      permutation: {type: array, help: The sample at each point.}
      points: {type: array, help: The points.}
      places: {type: array, help: The point of each sample.}
      similarity: {type: float, help: "trace(X'AX) / N, for unit rows in that order."}
      iterations: {type: int, help: The sweeps that ran.}
      converged: {type: bool, help: Whether the last found no swap that helps.}
      history: {type: array, help: The similarity before each sweep and at the end.}
