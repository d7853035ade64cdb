kiln-plugin: 1
name: example
version: 0.1.0
summary: Fixed points of your own functions
library: kiln_example
functions: maths.kiln
ops:
  settle:
    summary: Apply a function to x again and again, until x stops changing.
    inputs:
      x: {type: array, help: Where to start.}
      step: {type: function, default: cos, help: Gives the next x.}
      tol: {type: float, default: 1e-6, min: 0, help: The change that counts as none.}
      max_iter: {type: int, default: 1000, min: 1, help: The most steps to take.}
    outputs:
      x: {type: array, help: Where it ended.}
      iterations: {type: int, help: The steps taken.}
      converged: {type: bool, help: Whether x stopped changing.}
