# A worst-of autocallable on three assets. Each quarter it redeems, with its coupons, if all three are at or above their
# start. If it never does, it repays in full, unless the worst has ended below the barrier.
kiln: 1
seed: 0
params: {paths: 2e5}
functions:
  worst: "lambda s, fixing: min(s / fixing)"
steps:
  fixing: "[100.0, 50.0, 80.0]"
  note:
    montecarlo.price:
      model: gbm
      params:
        spot: fixing
        fixing: fixing
        vol: [0.2, 0.25, 0.3]
        correlation: [[1, 0.5, 0.4], [0.5, 1, 0.6], [0.4, 0.6, 1]]
        coupon: 0.025
        barrier: 0.6
      rate: 0.03
      maturity: 2
      steps: 8
      paths: paths
      track:
        called_at:
          start: 0
          update: "lambda called_at, s, fixing, step: step if called_at == 0 and worst(s, fixing) >= 1 else called_at"
      cashflow: "lambda called_at, step, coupon: 1 + coupon * step if called_at == step else 0"
      payoff: |
        def repayment(called_at, s, fixing, barrier):
            if called_at > 0:
                return 0
            return 1 if worst(s, fixing) >= barrier else worst(s, fixing)
      greeks: [spot]
print: [note]
