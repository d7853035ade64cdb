# Trains a network to fill in the colours that a camera's Bayer filter leaves out, and tries it on another picture.
kiln: 1
seed: 0
dtype: float32
params:
  side: 320                  # of the picture to train on
  picture: dead_leaves(96)   # to try it on; or your own, with --set picture=photo.png
  proposals: 6
  filters: 16
  epochs: 12
include: [nn-demosaic.kiln]
steps:
  lesson: prepared(dead_leaves(side))
  model:
    nn.fit:
      network: demosaicker(proposals, filters)
      x: patches_of(mosaic_of(lesson))
      y: cells_of(lesson)
      loss: nn.mean_squared_error
      learning_rate: 0.02
      schedule: "lambda done: 1 - done"
      batch: 128
      epochs: epochs
  truth: prepared(picture)
  mosaic: mosaic_of(truth)
  guess:
    nn.predict: {model: model, x: patches_of(mosaic)}
  learned: clip(picture_of(guess.y, truth.shape), 0, 1)
  interpolated: bilinear(mosaic)
  bilinear_psnr: psnr(interpolated, truth)
  learned_psnr: psnr(learned, truth)
  comparison:
    plot.images:
      images: stack((truth, interpolated, learned))
      labels: [original, bilinear, learned]
      columns: 3
      title: Demosaicking a picture that the network was not trained on
print: [bilinear_psnr, learned_psnr]
save:
  demosaicked.npz: "{'truth': truth, 'bilinear': interpolated, 'learned': learned}"
  demosaicked.png: comparison
