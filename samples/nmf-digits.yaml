# Finds strokes that add up to handwritten digits.
kiln: 1
seed: 0
params:
  rank: 16
steps:
  digits: {load: data/digits.csv}
  model:
    nmf.fit: {v: "digits[:, :64]", rank: rank, max_iter: 1000, check_every: 1}
  parts: model.h.reshape(-1, 8, 8)
  convergence:
    plot.line:
      x: arange(1, len(model.history))
      y: model.history[1:]   # the error at the start would dwarf the rest
      xlog: true
      title: Convergence of NMF
      xlabel: iteration
      ylabel: error
  strokes:
    plot.images: {images: parts, separate: true, title: Parts of handwritten digits}
print: [model.error, model.iterations]
save:
  digit-parts.npy: parts
  digit-parts.png: strokes
  digit-convergence.png: convergence
