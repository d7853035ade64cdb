# An arithmetic Asian call with two Greeks. Its geometric cousin has a closed form, and takes out most of the noise.
kiln: 1
seed: 0
params: {paths: 1e5}
steps:
  asian:
    montecarlo.price:
      model: gbm
      params: {spot: 100, vol: 0.2, strike: 100}
      rate: 0.05
      maturity: 1
      steps: 252
      paths: paths
      payoff: "lambda average, strike: max(average - strike, 0)"
      control: "lambda geometric, strike: max(geometric - strike, 0)"
      control_price: montecarlo.geometric_asian(100, 100, 0.05, 0.2, 1, 252)
      greeks: [spot, vol]
  few:
    montecarlo.paths: {model: gbm, params: {spot: 100, vol: 0.2}, rate: 0.05, maturity: 1, steps: 252, paths: 40}
  fan:
    plot.line: {x: few.t, y: few.s.T, title: Forty paths of the price, xlabel: years, ylabel: price}
print: [asian]
save:
  asian-paths.png: fan
