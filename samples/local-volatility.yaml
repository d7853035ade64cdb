# A model of your own: volatility that rises as the price falls, stepped by Euler's method on the logarithm.
kiln: 1
seed: 0
params: {paths: 2e5}
functions:
  local_vol: "lambda s, t, level, skew: level * (s / 100) ** skew * (1 + 0.1 * exp(-t))"
steps:
  smile:
    montecarlo.price:
      model: custom
      params: {spot: 100, level: 0.2, skew: -0.5, strike: "linspace(80, 120, 5)"}
      step: |
        def step(s, t, dt, z, rate, level, skew):
            vol = local_vol(s, t, level, skew)
            return s * exp((rate - vol * vol / 2) * dt + vol * sqrt(dt) * z)
      rate: 0.02
      maturity: 1
      steps: 50
      paths: paths
      antithetic: true
      payoff: "lambda s, strike: max(s - strike, 0)"
      greeks: [spot, skew]
print: [smile]
