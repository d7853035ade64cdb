# Adds noise to a grey picture, and removes it with a dictionary that is learned from the noisy picture's own patches
# (Elad and Aharon, 2006).
kiln: 1
seed: 0
dtype: float32
params:
  sigma: 20                  # of the noise
  side: 8                    # of a patch
  atoms: 128
functions:
  drawing: |
    def drawing(n):
        x, y = meshgrid(linspace(-1, 1, n), linspace(-1, 1, n))
        shade = 110 + 50 * y
        shade = 128 + 70 * sin(40 * (x + y)) if hypot(x + 0.4, y + 0.4) < 0.45 else shade
        shade = 128 + 80 * sign(sin(25 * x) * sin(25 * y)) if max(abs(x - 0.45), abs(y - 0.45)) < 0.35 else shade
        return 230 if abs(x - 0.5) + abs(y + 0.5) < 0.35 else shade
  patches_of: "lambda image, side: sliding_window_view(image, (side, side)).reshape(-1, side * side)"
  averaged: |
    def averaged(patches, shape, side):
        pixels = patches_of(arange(shape[0] * shape[1]).reshape(shape), side).ravel()
        return (bincount(pixels, patches.ravel()) / bincount(pixels)).reshape(shape)
  psnr: "lambda image, truth: 10 * log10(255 ** 2 / mean(square(image - truth)))"
steps:
  picture: drawing(128)      # or your own, with values from 0 to 255: {load: mine.npy}
  clean: float32(picture)
  noisy: clean + normal(0, sigma, clean.shape)
  patches: patches_of(noisy, side)
  brightness: patches.mean(1, keepdims=True)
  learned:                   # each patch takes atoms until what is left could be noise
    pursuit.learn:
      signals: patches - brightness
      atoms: atoms
      tol: (1.1 * sigma * side) ** 2
      epochs: 3
      format: csr
  denoised: clip(averaged(learned.codes @ learned.dictionary + brightness, clean.shape, side), 0, 255)
  noisy_psnr: psnr(noisy, clean)
  denoised_psnr: psnr(denoised, clean)
  comparison:
    plot.images:
      images: stack((clean, noisy, denoised))
      labels: [clean, noisy, denoised]
      limits: [0, 255]
      columns: 3
      title: Denoising with a learned dictionary
  dictionary:
    plot.images: {images: "learned.dictionary.reshape(-1, side, side, 1)", separate: true, title: The learned atoms}
print: [noisy_psnr, denoised_psnr]
save:
  noisy.npy: noisy
  denoised.npy: denoised
  denoised.png: comparison
  atoms.png: dictionary
