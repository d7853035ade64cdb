# A line of sources sends an ultrasound pulse through water, and a disc of slower rubber focuses it.
kiln: 1
dtype: float32
params: {rows: 176, columns: 280, steps: 900}
steps:
  spacing, dt, frequency: 1e-4, 2e-8, 1.25e6                       # metres, seconds, hertz
  in_lens: sigmoid(2 * (0.27 * rows - hypot(arange(rows)[:, None] - rows // 2, arange(columns) - 0.35 * columns)))
  cycles: frequency * dt * arange(steps) - 3
  sound:
    simulate.acoustics:
      speed: 1500 - 400 * in_lens
      density: 1000 + 150 * in_lens
      spacing: spacing
      dt: dt
      steps: steps
      sources: stack((arange(rows // 8, rows - rows // 8), full(rows - rows // 8 * 2, 4)), 1)
      signals: 1e-5 * sin(2 * pi * cycles) * exp(-(cycles / 1.2) ** 2)
      sensors: stack((full(columns, rows // 2), arange(columns)), 1)
      every: max(steps // 9, 1)
  loudest: max(abs(sound.traces), axis=0)
  focus_mm: 1e3 * spacing * argmax(loudest)
  gain: max(loudest) / loudest[columns // 10]
  waves:
    plot.images:
      images: sound.snapshots[2::2] / 1e3
      colormap: signed
      limits: [-100, 100]
      colorlabel: kPa
      title: A pulse through a lens
print: [focus_mm, gain]
save:
  lens.png: waves
