# Reads handwritten digits by a vote of their nearest neighbours, under a metric that this file defines.
kiln: 1
params: {k: 5, power: 3}
steps:
  digits: {load: data/digits.csv}
  known, unknown: digits[:1297], digits[1297:]
  found:
    neighbors.knn:
      x: known[:, :64]
      queries: unknown[:, :64]
      k: k
      metric: "lambda a, b: sum(abs(a - b) ** power) ** (1 / power)"
  votes: sum(known[found.indices, 64][..., None] == arange(10), 1)
  accuracy: mean(argmax(votes, 1) == unknown[:, 64])
  hardest: argsort(max(votes, axis=1))[:5]
  rows: concatenate((unknown[hardest][:, None], known[found.indices[hardest]]), 1)
  figure:
    plot.images:
      images: rows[..., :64].reshape(-1, 8, 8)
      columns: k + 1
      title: The closest votes. Each row is a digit, and then its neighbours
print: [accuracy]
save:
  knn-digits.png: figure
