kiln-plugin: 1
name: simulate
version: 0.1.0
summary: N bodies, linear cascades and sound waves, stepped through time
library: kiln_simulate
functions: laws.kiln
ops:
  nbody:
    summary: Move bodies under a force between each pair, by leapfrog.
    inputs:
      positions: {type: array, help: One row per body.}
      velocities: {type: array, optional: true, help: Of the same shape; by default the bodies start at rest.}
      masses: {type: array, default: 1, help: "A number, or one for each body."}
      charges: {type: array, optional: true, help: "A number, or one for each body: the law's q1 and q2."}
      potential:
        type: function
        optional: true
        help: "A pair's energy, from any of r, r2, m1, m2, q1, q2 and the params. Default: simulate.gravity."
      force: {type: function, optional: true, help: "In place of the potential, how hard a pair pushes apart."}
      params: {type: map, optional: true, help: "Numbers that the law reads, such as G."}
      softening: {type: float, default: 0, min: 0, help: A length whose square is added to r2.}
      dt: {type: float, help: The time step.}
      steps: &steps {type: int, min: 0, max: 1e9, help: How many to take.}
      every: &every {type: int, optional: true, min: 1, help: The steps between snapshots; by default there are none.}
      file: &file {type: path, written: true, optional: true, help: "A .npy to stream the snapshots to, in place of memory."}
      snapshot:
        type: function
        default: "lambda positions, velocities: positions"
        help: The array that a snapshot holds.
      measure: {type: bool, default: true, help: Whether to give the energy and the momentum.}
    outputs:
      positions: {type: array, help: At the end.}
      velocities: {type: array, help: At the end.}
      t: {type: array, help: "The times of the start, the snapshots and the end."}
      snapshots: {type: array, optional: true, help: One for each of t.}
      energy: {type: array, optional: true, help: "Kinetic plus potential, at each of t. A force gives none."}
      momentum: {type: array, optional: true, help: "The total, at each of t."}
  cascade:
    summary: Solve dphi/dx = a @ phi + b @ phi / density(x) by forward Euler.
    inputs:
      phi: {type: array, help: "The start: a vector, or a column for each case."}
      a: {type: array, help: "A square matrix, dense or CSR."}
      b: {type: array, optional: true, help: "Another, whose effect is divided by the density."}
      dx: {type: array, help: "The size of each step, or one number for all."}
      density: {type: array, optional: true, help: "At each step, or one number for all. It comes with b."}
      steps: {type: int, optional: true, min: 0, max: 1e9, help: "How many, if dx and density are both numbers."}
      every: *every
      file: *file
    outputs:
      phi: {type: array, help: At the end.}
      x: {type: array, help: "The depths of the start, the snapshots and the end."}
      snapshots: {type: array, optional: true, help: phi at each of x.}
  acoustics:
    summary: Sound in two dimensions, by the k-space pseudospectral method.
    inputs:
      speed: {type: array, help: "Of sound: a number, or one for each grid point."}
      density: {type: array, default: 1000, help: "A number, or one for each grid point."}
      pressure: {type: array, optional: true, help: "At each grid point at the start, when all is at rest."}
      shape: {type: array, optional: true, help: "The grid's rows and columns, if none of those three has them."}
      spacing: {type: float, help: The distance between grid points.}
      dt: {type: float, optional: true, help: "The time step. Default: 0.3 * spacing / the highest speed."}
      steps: *steps
      sources: {type: array, optional: true, help: The row and column of each.}
      signals:
        type: array
        optional: true
        help: "The area that sources inject per unit time, at 0, dt, 2 dt...: a column for each, or a vector for all."
      sensors: {type: array, optional: true, help: The row and column of each.}
      layer: {type: int, default: 20, min: 0, max: 1024, help: "The absorbing layer's least points; 0 wraps round."}
      absorption: {type: float, default: 2, min: 0, max: 100, help: "At the layer's far side, in nepers per point."}
      every: *every
      file: *file
    outputs:
      pressure: {type: array, help: At the end.}
      traces: {type: array, optional: true, help: "The pressure at 0, dt, 2 dt...: a column for each sensor."}
      dt: {type: float, help: As given or chosen.}
      t: {type: array, help: "The times of the start, the snapshots and the end."}
      snapshots: {type: array, optional: true, help: The pressure at each of t.}
