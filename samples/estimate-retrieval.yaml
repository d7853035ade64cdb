# Retrieves the air's temperature at each height from a satellite's infrared radiances, for a batch of made-up soundings.
kiln: 1
seed: 1
params: {soundings: 500, noise: 0.15}                         # in mW / (m² sr cm⁻¹)
functions:
  planck: "lambda kelvin: 3534 / expm1(959.7 / kelvin)"       # at 667 cm⁻¹, in carbon dioxide's band
  radiances: "lambda kelvin, weights: weights @ planck(kelvin)"
steps:
  height: linspace(0, 50, 26)                                 # km
  depth: exp((linspace(2, 44, 12)[:, None] - height) / 5)     # optical, from space, in each of 12 channels
  weights: softmax(log(depth) - depth, 1)                     # how much of each height a channel sees
  usual: interp(height, [0, 11, 20, 32, 47, 50], [288, 217, 217, 229, 271, 271])
  spread: 64 * exp(-abs(height[:, None] - height) / 10)
  truth: usual + normal(size=(soundings, 26)) @ cholesky(spread).T
  seen: vmap(radiances, (0, None))(truth, weights) + noise * normal(size=(soundings, 12))
  found:
    estimate.optimal:
      forward: radiances
      params: {weights: weights}
      y: seen
      noise_variance: noise ** 2
      prior: usual
      prior_covariance: spread
  sigma: sqrt(diagonal(found.covariance, 0, 1, 2))
  prior_error, error: sqrt(mean(square(usual - truth))), sqrt(mean(square(found.z - truth)))
  within_one_sigma: mean(abs(found.z - truth) < sigma)
  profile:
    plot.line:
      x: stack((usual, truth[0], found.z[0]), 1)
      y: broadcast_to(height[:, None], (26, 3))
      labels: [prior, truth, retrieved]
      title: One sounding
      xlabel: temperature, K
      ylabel: height, km
  kernel:
    plot.heatmap:
      z: found.averaging_kernel[0]
      x: height
      y: height
      colormap: signed
      title: Its averaging kernel
      xlabel: true height, km
      ylabel: retrieved height, km
print: [prior_error, error, within_one_sigma, mean(found.degrees_of_freedom)]
save:
  retrieval-profile.png: profile
  retrieval-kernel.png: kernel
