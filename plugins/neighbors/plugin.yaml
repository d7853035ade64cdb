kiln-plugin: 1
name: neighbors
version: 0.1.0
summary: Distances, exact nearest neighbours, similar words and k-means
library: kiln_neighbors
functions: functions.kiln
kernels:
  _group_bounds:
    arguments:
      points: float32[groups, size, d]
      origin: float32[d]
      lengths: float32[m]
      directions: float16[m, wide]
      share: float32
    results: {bounds: "float32[groups, m]"}
    constants: [size, d, wide]
    cuda:
      file: kernels/group_bounds.cu
      entry: group_bounds
      grid: -(-groups * size // (256 if d <= 128 else 128 if d <= 256 else 64))
      block: 128
      when: >-
        0 < d <= 512 and wide == d + -d % 8 and 0 < m <= 2 ** 20 and groups > 0
        and size > 0 and (64 if d <= 128 else 32 if d <= 256 else 16) % size == 0
formats:
  .vec: {load: load_vectors}
ops:
  distances:
    summary: The distance from each row of x to each row of y.
    inputs:
      x: &points {type: array, help: One point per row.}
      y: {type: array, optional: true, help: "More points; by default x."}
      metric: &metric
        type: function
        choices: [euclidean, sqeuclidean, cosine, manhattan, chebyshev, l2, l1, cityblock, linf]
        default: euclidean
        help: "A name, or lambda a, b: ... of two vectors."
    outputs:
      distances: {type: array, help: "A row for each of x, and a column for each of y."}
  knn:
    summary: The k rows of x that are nearest to each query, exactly.
    inputs:
      x: *points
      queries: {type: array, optional: true, help: "One per row. By default each row of x, which does not find itself."}
      k: {type: int, default: 5, min: 1, help: Neighbours for each query.}
      metric: *metric
    outputs:
      indices: {type: array, help: "Queries x k rows of x, nearest first. Of equals, the earlier comes first."}
      distances: {type: array, help: Queries x k.}
  load_vectors:
    summary: Read word vectors from a GloVe, word2vec or fastText text file.
    inputs:
      path: {type: path, help: The file.}
      limit: &limit {type: int, optional: true, min: 1, help: The most words to read from the file.}
    outputs:
      kind: {type: word, help: Always neighbors.vectors.}
      version: &version {type: int, help: Of this record's layout.}
      words: {type: array, help: A column of text.}
      vectors: {type: array, help: "A row of float32 for each word."}
  most_similar:
    summary: The words whose vectors make the smallest angle with the positive words less the negative ones.
    inputs:
      model: {type: record, optional: true, help: "Its words and their vectors, as load_vectors gives them."}
      file: {type: path, optional: true, help: "In place of the model, a file for load_vectors."}
      limit: *limit
      positive: {type: word, several: true, optional: true, help: Words to be like.}
      negative: {type: word, several: true, optional: true, help: Words to be unlike.}
      k: {type: int, default: 10, min: 1, help: The most words to give.}
    outputs:
      words: {type: array, help: "The most similar first, without those that were given."}
      similarities: {type: array, help: Their cosines.}
  kmeans:
    summary: Group points round k centres, by k-means++ and Lloyd's iterations.
    inputs:
      x: *points
      k: {type: int, optional: true, min: 1, help: Number of clusters. A start implies it.}
      start: {type: array, optional: true, help: "Centres to start from, in place of k-means++."}
      runs: {type: int, default: 1, min: 1, help: "Runs from different k-means++ centres, of which the best is kept."}
      max_iter: {type: int, default: 300, min: 0, help: The most iterations of a run.}
      tol:
        type: float
        default: 0.0001
        min: 0
        help: "A run stops once its centres' squared moves add up to this share of the columns' mean variance."
    outputs:
      kind: {type: word, help: Always neighbors.kmeans.}
      version: *version
      centers: {type: array, help: One per row.}
      labels: &labels {type: array, help: Each point's nearest centre.}
      inertia: &inertia {type: float, help: The sum of the squared distances to those centres.}
      iterations: {type: int, help: How many the best run took.}
      converged: {type: bool, help: Whether it met the stopping rule.}
      history: {type: array, help: Its inertia before each iteration.}
  predict:
    summary: Put points in the clusters of a k-means model.
    inputs:
      model: {type: record, help: From kmeans.}
      x: *points
    outputs: {labels: *labels, inertia: *inertia}
