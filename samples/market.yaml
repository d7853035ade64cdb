# A cellular automaton as a market. Clusters of traders grow, merge and herd, so that quiet spells and wild ones
# alternate: the returns have fat tails and no memory, while their sizes have a long one.
kiln: 1
seed: 0
dtype: float32
include: [market.kiln]
params:
  side: 96
  days: 4000
  settling: 500              # days before those, which are left out
  enter: 0.0001
  invite: 0.049              # just under leave; above it, one cluster swallows the market
  leave: 0.05
  herding: 3
  depth: 400
steps:
  stance, all_returns: market(side, settling + days, enter, invite, leave, herding, depth)
  returns: all_returns[settling:]
  memory: stack((autocorrelation(returns, 101), autocorrelation(abs(returns), 101)), 1)
  kurtosis: mean((returns - mean(returns)) ** 4) / var(returns) ** 2
  traders:
    plot.heatmap: {z: stance, colormap: signed, title: Buyers (red) and sellers (blue), width: 560}
  prices:
    plot.line: {y: 100 * exp(cumsum(returns)), title: The price, xlabel: day}
  changes:
    plot.line: {y: returns, title: Log returns, xlabel: day}
  correlations:
    plot.line: {y: memory, labels: [returns, their sizes], title: Autocorrelation, xlabel: days apart}
print: [kurtosis, "memory[1]", mean(stance != 0)]
save:
  market-traders.png: traders
  market-price.png: prices
  market-returns.png: changes
  market-autocorrelation.png: correlations
