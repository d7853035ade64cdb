"""Random formulas over random shapes, strides and dtypes, against NumPy and the unfused interpreter.

KILN_PROPERTY_CASES sets how many; a case's number is its seed.
"""

import os
import random

import kiln
import numpy as np
import pytest
from reference import assert_same, numpy_value

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
EXTENTS = [1, 2, 3, 4, 5, 8, 16, 17, 33, 64, 100, 257, 1030, 4100]
MOST_ELEMENTS = 40_000


class Builder:
    """Grows a program step by step, and keeps only steps whose every result is exact, so that all can be compared."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.values, self.lines = {}, {}, []

    def array(self, shape):
        dtype = np.dtype(self.random.choice([*DTYPES, "float32", "float64", "complex64"]))
        steps = [self.random.choice([1, 1, 1, 1, 2, -1, 0]) for _ in shape]
        pad = self.random.choice([0, 0, 1])
        base = self.numbers.integers(
            -4 * (dtype.kind != "u"), 5, [n * abs(s) + pad or 1 for n, s in zip(shape, steps, strict=True)]
        )
        base = np.array(base, dtype, order=self.random.choice("CCF"))
        if dtype.kind == "f" and base.size > 9 and self.random.random() < 0.2:
            base.flat[self.numbers.integers(0, base.size, 3)] = [np.nan, np.inf, -np.inf]
        parts = [slice(pad, None, s) if s > 0 else slice(None, None, -1) if s else slice(1) for s in steps]
        view = np.broadcast_to(base[(*parts, ...)][(*map(slice, shape), ...)], shape)
        name = f"a{len(self.inputs)}"
        self.inputs[name] = self.values[name] = view
        return name

    def partner(self, shape):
        fitting = [
            n for n, v in self.values.items() if v.ndim <= len(shape) and v.shape == shape[len(shape) - v.ndim :]
        ]
        if fitting and self.random.random() < 0.6:
            return self.random.choice(fitting)
        return self.array(
            tuple(n if self.random.random() < 0.7 else 1 for n in shape[self.random.randint(0, len(shape)) :])
        )

    def step_from(self, x):
        pick, shape = self.random.choice, self.values[x].shape
        elementwise = [
            lambda: f"{x} {pick(['+', '-', '*', '+', '*', '//', '%', '<', '==', '&', '^'])} {self.partner(shape)}",
            lambda: f"{x} {pick('+-*')} {pick(['1', '3', '2.0'])}",
            lambda: f"{pick(['maximum', 'minimum'])}({x}, {self.partner(shape)})",
            lambda: f"where({self.partner(shape)} != 0, {x}, {self.partner(shape)})",
            lambda: f"{pick(['negative', 'sign', 'isnan', 'square', 'logical_not'])}({x})",
            lambda: f"({x} != 1).astype({pick(DTYPES)})",
        ]
        if not shape or 0 in shape:
            return pick(elementwise)()
        axis = self.random.randrange(len(shape))
        n, lead = shape[axis], ":, " * axis
        reduce = f"np.{pick(['sum', 'sum', 'max', 'min', 'argmax', 'argmin', 'any', 'all'])}"
        structural = [
            lambda: f"{reduce}({x}, {pick([axis, axis, None])}, keepdims={pick([True, False])})",
            lambda: f"{x} - {reduce}({x}, {axis}, keepdims=True)",
            lambda: f"np.sum({x}, {tuple(self.random.sample(range(len(shape)), min(2, len(shape))))})",
            lambda: f"cumsum({x}, {pick([axis, -1, None])})",
            lambda: f"transpose({x}, {self.random.sample(range(len(shape)), len(shape))})",
            lambda: f"{x}[{lead}{pick(['1:', ':-1', '::2', '::-1', '-1', 'None', '1::3'])}]",
            lambda: f"{x}.reshape({pick([-1, (n, -1), (-1, n), shape[::-1]])})",
            lambda: f"{x}[..., None] * {self.array((pick(EXTENTS[:9]),))}",
            lambda: f"{x}[{lead}arange({pick(EXTENTS[:10])}) * 7 % {n}]",
            lambda: f"concatenate(({x}, {x}[{lead}:{pick(EXTENTS)}] * 2), {axis})",
            lambda: f"stack(({x}, {x} + 1), {pick([0, -1])})",
            lambda: f"{pick(['roll', 'repeat'])}({x}, 2, {axis})",
            lambda: f"{pick(['sort', 'argsort'])}({x}, {axis})",
            lambda: f"{x} @ {self.array((shape[-1], pick(EXTENTS[:9])))}",
            lambda: f"scatter_add({x}, arange(40) * 3 % {shape[0]}, {x}[0])",
        ]
        return pick(pick([elementwise, structural, structural]))()

    def is_exact(self, step, value):
        operands = [v for name, v in self.values.items() if name in compile(step, "step", "eval").co_names]
        has_complex = any(v.dtype.kind == "c" for v in operands)
        has_special = any(v.dtype.kind in "fc" and not np.isfinite(v).all() for v in [*operands, value])
        if has_complex and (has_special or any(word in step for word in ("max", "min", "sort", "<", "sign"))):
            return False
        if value.dtype.kind not in "fc":
            return True
        return (
            all(np.abs(v[np.isfinite(v)] * 1.0).max(initial=0) <= 2**9 for v in [*operands, value])
            and value.dtype != "f2"
        )

    def program(self):
        shape = [self.random.choice(EXTENTS) for _ in range(self.random.randint(1, 4))]
        while np.prod(shape) > MOST_ELEMENTS:
            shape.remove(max(shape))
        self.array(tuple(shape))
        results = []
        for _ in range(self.random.randint(2, 12)):
            step = self.step_from(self.random.choice(results[-2:] or ["a0"]))
            try:
                value = np.asarray(numpy_value(step, **self.values))
            except (TypeError, ValueError):
                continue
            if value.size <= 4 * MOST_ELEMENTS and value.ndim <= 6 and self.is_exact(step, value):
                results.append(f"t{len(results)}")
                self.values[results[-1]] = value
                self.lines.append(f"    {results[-1]} = {step}\n")
        results = [*self.random.sample(results, min(len(results), self.random.randint(0, 2))), *results[-1:], "a0"]
        source = f"def f({', '.join(self.inputs)}):\n{''.join(self.lines)}    return {', '.join(results)},\n"
        return source, [self.values[name] for name in results]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILN_PROPERTY_CASES", "150"))))
def test_random_formula(seed, device):
    builder = Builder(seed)
    source, expected = builder.program()
    print(source, {name: (a.dtype.name, a.shape, a.strides) for name, a in builder.inputs.items()})
    for where in (device, "interpreter") if device == "cpu" else (device,):
        assert_same(kiln.eval(source, *builder.inputs.values(), device=where), expected, ulps=0)
