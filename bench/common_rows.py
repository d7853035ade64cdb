"""The rows whose checks are the same on both devices."""

from collections.abc import Callable
from typing import Any

import formulas
import jax
import kiln
import numpy as np
from measure import Case, Work, relative_error


def new_formula(x: Any, y: Any, peers: dict[str, Callable[[float], Any]]) -> Case:
    """`x` and `y` are kiln's arrays. Each peer compiles and runs the formula with the constant that it is given."""
    on_host = np.asarray(x, np.float64), np.asarray(y, np.float64)
    jx, jy = jax.numpy.asarray(np.asarray(x)), jax.numpy.asarray(np.asarray(y))
    peers = {"JAX": lambda constant: jax.jit(formulas.new_function(jax.numpy, constant))(jx, jy), **peers}

    def with_new_constant(work: Callable[[float], Any]) -> Work:
        return lambda: work(next(formulas.NEW_CONSTANTS))

    return Case(
        with_new_constant(lambda constant: (constant, kiln.Function(formulas.new_formula(constant))(x, y))),
        {name: with_new_constant(work) for name, work in peers.items()},
        lambda result: relative_error(result[1], formulas.new_function(np, result[0])(*on_host)),
        tolerance=1e-6,
        work=1,
        batch=1,
    )


def sum_sqrt(n: int, device: str, peers: dict[str, Work]) -> Case:
    function = kiln.Function(formulas.SUM_SQRT)
    return Case(
        lambda: float(function(n, device=device, dtype="float32")),
        peers,
        lambda result: relative_error(result, np.sqrt(np.linspace(0, 100, n)).sum()),
        tolerance=1e-6,
        work=n,
        batch=1,
    )


def random_walk(n: int, device: str, peers: dict[str, Work]) -> Case:
    def error(walk: Any) -> float:
        steps = np.diff(np.asarray(walk), prepend=0)
        return float(len(steps) != n or set(np.unique(steps)) != {-1, 1} or abs(steps.mean()) > 6 / np.sqrt(n))

    function = kiln.Function(formulas.RANDOM_WALK)
    return Case(lambda: function(n, device=device), peers, error, tolerance=0, work=n, batch=1)
