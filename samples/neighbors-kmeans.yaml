# Groups handwritten digits without their labels, and then looks at which digits each group caught.
kiln: 1
seed: 0
params: {clusters: 10}
steps:
  digits: {load: data/digits.csv}
  x, digit: digits[:, :64], digits[:, 64]
  model:
    neighbors.kmeans: {x: x, k: clusters, runs: 5}
  counts: int(model.labels == arange(clusters)[:, None]) @ int(digit[:, None] == arange(10))
  purity: sum(max(counts, axis=1)) / len(x)     # the share that are their cluster's commonest digit
  order: argsort(argmax(counts, 1))
  centres:
    plot.images: {images: "model.centers[order].reshape(-1, 8, 8)", columns: 5, title: Centres of the clusters}
  members:
    plot.heatmap: {z: "counts[order]", title: Digits in each cluster, xlabel: digit, ylabel: cluster}
print: [model.inertia, purity]
save:
  kmeans-centres.png: centres
  kmeans-members.png: members
