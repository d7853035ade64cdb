# A toy air shower. A proton hits air and makes pions; those hit air too or, more often where it is thin, decay into muons.
# phi counts each kind of particle in bins of energy, each with half that of the one before.
kiln: 1
params: {bins: 20, steps: 4000}
functions:
  # From a list of what becomes what: each block is a matrix from energies to energies.
  blocks: "lambda protons, pions, muons: vstack((hstack(protons), hstack(pions), hstack(muons)))"
steps:
  energy: 1e6 / 2 ** arange(bins)                                  # GeV
  same, none: eye(bins), zeros((bins, bins))
  half, eighth: eye(bins, k=-1), eye(bins, k=-3)
  hits: |                                                          # for each g/cm^2 of air
    blocks(((half - same) / 85, none, none), (3 * eighth / 85, (5 * eighth - same) / 115, none), (none, none, none))
  decay: diag(0.1396 / (780 * energy))                             # for each cm: mass / (lifetime c energy)
  decays: blocks((none, none, none), (none, -decay, none), (none, decay, none))
  depth: 1030 ** linspace(0, 1, steps + 1)                         # g/cm^2; thin air needs short steps
  shower:
    simulate.cascade:
      phi: arange(3 * bins) == 0
      a: hits
      b: decays
      dx: diff(depth)
      density: depth[:-1] / 7.3e5                                  # g/cm^3, in air with a scale height of 7.3 km
      every: max(steps // 200, 1)
  counts: shower.snapshots.reshape(-1, 3, bins).sum(2)
  ground: counts[-1]                                               # protons, pions and muons
  figure:
    plot.line:
      x: shower.x
      y: counts[:, 1:]
      labels: [pions, muons]
      title: An air shower from one proton
      xlabel: depth, g/cm²
      ylabel: particles
print: [ground]
save:
  shower.png: figure
