# Prices four million random options by the Black-Scholes formula, and takes each call's delta by differentiating it.
kiln: 1
seed: 0
dtype: float32
include: [black-scholes.kiln]
params: {options: 4e6, rate: 0.05, vol: 0.2}
steps:
  spot, strike, years: random_options(options)
  call, put: black_scholes(spot, strike, years, rate, vol)
  delta: "grad(lambda spot: sum(black_scholes(spot, strike, years, rate, vol)[0]))(spot)"
  figure:
    plot.scatter:
      x: (spot / strike)[:5000]
      y: delta[:5000]
      color: years[:5000]
      xlog: true
      title: The first calls
      xlabel: spot / strike
      ylabel: delta
      colorlabel: years
print: [mean(call), mean(put), mean(delta)]
save:
  deltas.png: figure
