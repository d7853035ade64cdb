"""Each row's work: as a kiln formula, and as a function of an array library `xp` for peers and for float64."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

BRANCH = "lambda x, y: (x + y, x - y) if x > y else (x * y, x / y)"
ADD = "lambda x, y: x + y"
SUM_SQRT = "lambda n: sum(sqrt(linspace(0, 100, n)))"
CUMSUM = "lambda x: cumsum(x)"
SOFTMAX = "lambda x: softmax(x, axis=1)"
ROW_SUMS = "lambda x: sum(x, axis=1)"
SORT = "lambda x: sort(x)"
STENCIL = "lambda u: u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]"
PAIRWISE = "lambda x, y, gamma: sum(exp(-gamma * sum((x[:, None] - y[None, :]) ** 2, axis=-1)), axis=1)"

RATE, VOLATILITY = 0.05, 0.2
OPTIONS = """
def options(s, k, t, r, v):
    spread = v * sqrt(t)
    d1 = (log(s / k) + (r + v * v / 2) * t) / spread
    strike = k * exp(-r * t)
    call = s * ndtr(d1) - strike * ndtr(d1 - spread)
    return call, call - s + strike
"""

OPTIONS_IN_CPP = """[](float s, float k, float t, float r, float v) {
    const float spread = v * std::sqrt(t), d1 = (std::log(s / k) + (r + v * v / 2) * t) / spread;
    const float strike = k * std::exp(-r * t), call = s * normcdf(d1) - strike * normcdf(d1 - spread);
    return std::pair{call, call - s + strike};
}"""

RANDOM_WALK = """
def random_walk(n):
    steps = random.choice([-1, +1], n)
    return cumsum(steps)
"""

SOFTENING = 0.01
NBODY = """
def forces(position, mass, softening):
    d = position[None, :] - position[:, None]
    pull = mass * rsqrt(sum(d * d, axis=-1) + softening) ** 3
    return sum(d * pull[..., None], axis=1)
"""


def branch(xp: Any, x: Any, y: Any) -> tuple[Any, Any]:
    above = x > y
    return xp.where(above, x + y, x * y), xp.where(above, x - y, x / y)


def options(xp: Any, ndtr: Any, s: Any, k: Any, t: Any) -> tuple[Any, Any]:
    spread = VOLATILITY * xp.sqrt(t)
    d1 = (xp.log(s / k) + (RATE + VOLATILITY**2 / 2) * t) / spread
    strike = k * xp.exp(-RATE * t)
    call = s * ndtr(d1) - strike * ndtr(d1 - spread)
    return call, call - s + strike


def stencil(u: Any) -> Any:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def pairwise(xp: Any, x: Any, y: Any, gamma: float) -> Any:
    """By coordinate, the form that compilers fuse best."""
    dx, dy, dz = (x[:, None, axis] - y[None, :, axis] for axis in range(3))
    return xp.exp(-gamma * (dx * dx + dy * dy + dz * dz)).sum(1)


def nbody(xp: Any, rsqrt: Any, targets: Any, position: Any, mass: Any) -> Any:
    dx, dy, dz = (position[None, :, axis] - targets[:, None, axis] for axis in range(3))
    pull = mass * rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING) ** 3
    return xp.stack([(dx * pull).sum(1), (dy * pull).sum(1), (dz * pull).sum(1)], 1)


# A constant that no cache has seen makes each formula new.
NEW_CONSTANTS: Iterator[float] = (1 + step / 2**22 for step in itertools.count(random.randrange(2**21)))


def new_formula(constant: float) -> str:
    return f"lambda x, y: (x + y * {constant}, x - y) if x > y else (x * y, x / y)"


def new_function(xp: Any, constant: float) -> Any:
    return lambda x, y: (xp.where(x > y, x + y * constant, x * y), xp.where(x > y, x - y, x / y))
