kiln: 1
seed: 1
device: cpu
dtype: float32
precision: fast
plugins: [.]
include: [defs.kiln]
params: {file: table.csv, k: 2}
sweep: {rate: [0.1, 0.2], word: [one, two]}
functions:
  g: "lambda x: twice(x) + k"
steps:
  t: {load: file, columns: [a, b]}
  u, v: g(arange(3)), [1, 2]
  e:
    probe.echo: {x: t, n: auto, rates: &r [rate, 2], words: word, f: [g, sin], items: *r, map: {a: u, b: text}, log: a.txt}
  best: sweep.rate
print: [u + v]
save:
  e-{rate}-{word}.npz: e
  best.probe: best
