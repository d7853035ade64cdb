# Two galaxies pass each other and draw out tails. Each is a heavy core with a disc of light stars on circular orbits.
kiln: 1
seed: 0
dtype: float32
params: {stars: 1500, steps: 1200, dt: 0.02, softening: 0.15}    # stars in each galaxy
functions:
  galaxy: |
    def galaxy(stars, softening, tilt, centre, drift):
        radius, angle = uniform(0.25, 1.5, stars), uniform(0, 2 * pi, stars)
        speed = radius * sqrt((1 + 0.05 * (radius - 0.25) / 1.25) / hypot(radius, softening) ** 3)
        in_disc = lambda size, angle: size[:, None] * stack((cos(angle), sin(angle) * cos(tilt), sin(angle) * sin(tilt)), 1)
        with_core = lambda rows: pad(rows, ((1, 0), (0, 0)))
        masses = pad(full(stars, 0.05 / stars), (1, 0), constant_values=1)
        return centre + with_core(in_disc(radius, angle)), drift + with_core(in_disc(speed, angle + pi / 2)), masses
steps:
  first: galaxy(stars, softening, 0.0, [-3.0, -2.0, 0.0], [0.36, 0.02, 0.0])
  second: galaxy(stars, softening, 0.7, [3.0, 2.0, 0.0], [-0.36, -0.02, 0.0])
  run:
    simulate.nbody:
      positions: concatenate((first[0], second[0]))
      velocities: concatenate((first[1], second[1]))
      masses: concatenate((first[2], second[2]))
      softening: softening
      dt: dt
      steps: steps
      every: max(steps // 8, 1)
  energy_drift: max(abs(run.energy / run.energy[0] - 1))
  momentum_drift: max(abs(run.momentum - run.momentum[0]))
  sky:
    plot.scatter:
      x: run.positions[:, 0]
      y: run.positions[:, 1]
      color: int32(arange(2 * stars + 2) > stars)
      labels: [first galaxy, second galaxy]
      title: After the encounter
print: [energy_drift, momentum_drift]
save:
  galaxies.png: sky
  orbits.npy: run.snapshots
