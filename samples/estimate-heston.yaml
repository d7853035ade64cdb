# Calibrates Heston's model to the prices of European calls. The derivatives go through the pricing integral.
kiln: 1
params: {spot: 100, rate: 0.03}
steps:
  quotes: {load: data/calls.csv}
  years, strike, bid, ask: quotes[:, 0], quotes[:, 1], quotes[:, 2], quotes[:, 3]
  fit:
    estimate.least_squares:
      residual: |                           # in half-spreads, so that a quote is met between -1 and 1
        def residual(z, spot, rate, years, strike, bid, ask):
            price = montecarlo.heston(spot, strike, rate, years, v0=z[0], kappa=z[1], theta=z[2], xi=z[3], rho=z[4])
            return (2 * price - bid - ask) / (ask - bid)
      params: {spot: spot, rate: rate, years: years, strike: strike, bid: bid, ask: ask}
      start: [0.1, 1, 0.1, 1, 0]
      lower: [0.001, 0.01, 0.001, 0.01, -0.99]
      upper: [1, 20, 1, 5, 0.99]
  v0, kappa, theta, xi, rho: fit.z[0], fit.z[1], fit.z[2], fit.z[3], fit.z[4]
  errors: sqrt(diagonal(fit.covariance))
  smile:                                    # a batch of tiny problems: each quote's implied volatility
    estimate.least_squares:
      residual: "lambda z, years, strike, price: montecarlo.black_scholes(spot, strike, rate, z, years) - price"
      each: {years: years, strike: strike, price: (bid + ask) / 2 + fit.residual * (ask - bid) / 2}
      start: 0.3
      lower: 0.01
  figure:
    plot.line:
      x: strike.reshape(4, -1).T
      y: 100 * smile.z.reshape(4, -1).T
      labels: [3 months, 6 months, 1 year, 2 years]
      title: Smiles of the calibrated Heston model
      xlabel: strike
      ylabel: implied volatility, %
print: [v0, kappa, theta, xi, rho, errors, max(abs(fit.residual))]
save:
  heston-smiles.png: figure
