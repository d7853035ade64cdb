kiln-plugin: 1
name: own
version: 0.1
summary: &s Doubles
library: kiln_absent
functions: defs.kiln
kernels:
  twice:
    arguments: {x: "T[n]"}
    results: {y: "T[n]"}
    zeroed: [y]
    constants: [n]
    cpu: {units: n, grain: 8, when: n > 1, file: defs.kiln}
  other:
    arguments: {k: int32, f: T(T)}
    results: {y: "float32[k, 2]"}
    definition: "lambda k, f: zeros((k, 2))"
    cuda: {grid: [k, 1], block: 32, shared: 4 * k, entry: e, source: "void e() {}"}
ops:
  op:
    summary: *s
    outputs:
      y: {type: array, help: *s, default: [[1, 2], [3, 4]]}
      z: {type: map, default: "{a: [1]}"}
