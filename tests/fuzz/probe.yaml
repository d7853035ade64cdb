kiln-plugin: 1
name: probe
version: 1.0.0
library: kiln_probe
formats:
  .probe: {load: fail, save: fail}
ops:
  echo:
    inputs:
      x: {type: array}
      n: {type: int, default: 2, min: 1, max: 9, choices: [auto]}
      rates: {type: float, several: true, optional: true}
      flag: {type: bool, default: false}
      words: {type: word, several: true, choices: [one, two], default: one}
      f: {type: function, several: true, default: tanh}
      model: {type: record, optional: true}
      items: {type: list, optional: true}
      map: {type: map, optional: true}
      log: {type: path, written: true, optional: true}
      any: {type: any, optional: true}
  fail:
    inputs:
      path: {type: path}
      value: {type: any, optional: true}
