"""The CPU's rows, against NumPy, numexpr, Numba and JAX."""

import math
from typing import Any

import common_rows
import formulas
import jax
import jax.numpy as jnp
import kiln
import numba
import numexpr
import numpy as np
import scipy.special
from measure import Case, Row, relative_error, timings

summary = min
rng = np.random.default_rng(0)
f32 = np.float32


def wait(result: Any) -> None:
    jax.block_until_ready(result)


def uniform(low: float, high: float, *shape: int) -> Any:
    return rng.uniform(low, high, shape).astype(f32)


def copy_loop(source: Any, target: Any) -> None:
    for i in numba.prange(len(source)):
        target[i] = source[i]


def copy_rate() -> float:
    source, target, loop = np.ones(2**26, f32), np.ones(2**26, f32), parallel(copy_loop)
    return 2 * source.nbytes / min(timings(lambda: loop(source, target), wait))


def branch_loops(x: Any, y: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """NumPy allocates the outputs, since it asks for huge pages and Numba does not."""
    for i in numba.prange(x.shape[0]):
        for j in range(x.shape[1]):
            a, b = x[i, j], y[j]
            first[i, j] = a + b if a > b else a * b
            second[i, j] = a - b if a > b else a / b
    return first, second


def options_loop(s: Any, k: Any, t: Any, call: Any, put: Any) -> tuple[Any, Any]:
    r, v, half, root_half = f32(0.05), f32(0.2), f32(0.5), f32(0.5**0.5)
    for i in numba.prange(len(s)):
        spread = v * math.sqrt(t[i])
        d1 = (math.log(s[i] / k[i]) + (r + half * v * v) * t[i]) / spread
        strike = k[i] * math.exp(-r * t[i])
        call[i] = half * (s[i] * math.erfc(-d1 * root_half) - strike * math.erfc((spread - d1) * root_half))
        put[i] = call[i] - s[i] + strike
    return call, put


def sum_sqrt_loop(n: int) -> float:
    """It adds in blocks, since one float32 total of this length is wrong in its second digit."""
    step, total = f32(100 / (n - 1)), 0.0
    for block in numba.prange((n + 4095) // 4096):
        first, part = np.int32(block * 4096), f32(0)
        for i in range(np.int32(min(4096, n - int(first)))):
            part += np.sqrt(f32(np.int32(first + i)) * step)
        total += float(part)
    return total


def walk_loop(n: int) -> Any:
    walk, position = np.empty(n, np.int64), 0
    for i in range(n):
        position += 1 if np.random.random() < 0.5 else -1
        walk[i] = position
    return walk


def parallel(function: Any, fastmath: bool = False) -> Any:
    return numba.njit(parallel=True, error_model="numpy", fastmath=fastmath)(function)


def branch(odd: bool) -> Case:
    n = 4093 if odd else 4096
    x, y = uniform(-1, 1, n, n), uniform(0.1, 1, n)
    jx, jy = jnp.asarray(x), jnp.asarray(y)
    function, loops, jitted = (
        kiln.Function(formulas.BRANCH),
        parallel(branch_loops),
        jax.jit(lambda x, y: formulas.branch(jnp, x, y)),
    )
    names = {"x": x, "y": y}
    peers = {
        "NumPy": lambda: formulas.branch(np, x, y),
        "numexpr": lambda: tuple(numexpr.evaluate(f"where(x > y, x {a} y, x {b} y)", names) for a, b in ("+*", "-/")),
        "Numba": lambda: loops(x, y, np.empty_like(x), np.empty_like(x)),
        "JAX": lambda: jitted(jx, jy),
    }
    return Case(
        lambda: function(x, y),
        peers,
        lambda result: relative_error(result, formulas.branch(np, x.astype(float), y)),
        1e-6,
        n * n,
        moved=12 * n * n,
    )


def options(odd: bool, text: str = formulas.OPTIONS) -> Case:
    n = 3_999_997 if odd else 4_000_000
    arrays = uniform(50, 150, n), uniform(50, 150, n), uniform(0.1, 2, n)
    on_jax = [jnp.asarray(array) for array in arrays]
    function, loop = kiln.Function(text), parallel(options_loop)
    jitted = jax.jit(lambda s, k, t: formulas.options(jnp, lambda d: jax.lax.erfc(d * -(0.5**0.5)) / 2, s, k, t))
    peers = {
        "NumPy": lambda: formulas.options(np, scipy.special.ndtr, *arrays),
        "Numba": lambda: loop(*arrays, np.empty(n, f32), np.empty(n, f32)),
        "JAX": lambda: jitted(*on_jax),
    }
    expected = formulas.options(np, scipy.special.ndtr, *(array.astype(float) for array in arrays))
    return Case(
        lambda: function(*arrays, formulas.RATE, formulas.VOLATILITY),
        peers,
        lambda result: relative_error(result, expected),
        2e-6,
        n,
        moved=20 * n,
    )


def new_formula(odd: bool) -> Case:
    x, y = (uniform(0.1, 1, 1021 if odd else 1024) for _ in range(2))

    def by_numba(constant: float) -> Any:
        return numba.njit(lambda x, y: (np.where(x > y, x + y * constant, x * y), np.where(x > y, x - y, x / y)))(x, y)

    return common_rows.new_formula(x, y, {"Numba": by_numba})


def sum_sqrt(odd: bool) -> Case:
    n = 9_999_991 if odd else 10_000_000
    loop, jitted = (
        parallel(sum_sqrt_loop, fastmath=True),
        jax.jit(lambda stop: jnp.sqrt(jnp.linspace(0, stop, n)).sum()),
    )
    peers = {
        "NumPy": lambda: np.sqrt(np.linspace(0, 100, n, dtype=f32)).sum(),
        "Numba": lambda: loop(n),
        "JAX": lambda: float(jitted(100.0)),
    }
    return common_rows.sum_sqrt(n, "cpu", peers)


def random_walk(odd: bool) -> Case:
    n = 999_983 if odd else 1_000_000
    loop, key = numba.njit(walk_loop), jax.random.key(0)
    jitted = jax.jit(lambda key: jnp.cumsum(jax.random.rademacher(key, (n,))))
    peers = {
        "NumPy": lambda: np.cumsum(rng.integers(0, 2, n) * 2 - 1),
        "Numba": lambda: loop(n),
        "JAX": lambda: jitted(key),
    }
    return common_rows.random_walk(n, "cpu", peers)


ROWS = {
    "branch": Row(1, branch),
    "options": Row(1.5, options),
    "options-cpp": Row(1.5, lambda odd: options(odd, formulas.OPTIONS_IN_CPP)),
    "new-formula": Row(1.3, new_formula),
    "sum-sqrt": Row(0.8, sum_sqrt),
    "random-walk": Row(2, random_walk),
}
