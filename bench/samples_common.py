"""The rows of the samples in the language alone: their data, and their checks against float64."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kiln
import numba
import numpy as np
import scipy.ndimage
from measure import Case, Work, relative_error

SAMPLES = Path(__file__).resolve().parents[1] / "samples"
BOUNCES, SIGMA, LIMIT, DAYS = 5, 4.0, 500, 50
# The chances to enter, to invite and to leave, the herding and the depth.
MARKET = 0.0001, 0.049, 0.05, 3.0, 400.0
rng = np.random.default_rng(0)
# The ground, and 31 spheres on it.
SPHERES = rng.uniform((-4, 0, -2, 0.2, 0, 0, 0, 0.1), (4, 0, 6, 0.5, 1, 1, 1, 0.8), (32, 8)).astype(np.float32)
SPHERES[:, 1], SPHERES[0, :4] = SPHERES[:, 3], (0, -200, 0, 200)


def sample(file: str, name: str) -> kiln.Function:
    return kiln.Function.from_file(SAMPLES / f"{file}.kiln", name)


def share_that_differs(actual: Any, expected: Any, by: float) -> float:
    """Rounding decides which side of an edge some pixels fall on."""
    return float(np.mean(~(np.abs(np.asarray(actual) - expected) <= by)))


def ray_tracer(real: Any) -> Callable[..., Any]:
    """Numba's, in the dtype `real`. Vectors are tuples, which stay in registers."""
    jit = numba.njit(fastmath=True, error_model="numpy", inline="always")
    zero, one, far, sun = real(0), real(1), real(1e30), (real(-0.48), real(0.8), real(-0.36))
    low, high = (real(0.8), real(0.88), one), (real(-0.7), real(-0.58), real(-0.1))
    dot = jit(lambda a, b: a[0] * b[0] + a[1] * b[1] + a[2] * b[2])
    plus = jit(lambda a, t, b: (a[0] + t * b[0], a[1] + t * b[1], a[2] + t * b[2]))
    unit = jit(lambda v: plus((zero, zero, zero), one / math.sqrt(dot(v, v)), v))
    three = jit(lambda s, i, j: (s[i, j], s[i, j + 1], s[i, j + 2]))

    def first_hit(origin: Any, ray: Any, spheres: Any) -> tuple[Any, int]:
        distance, which = far, -1
        for i in range(len(spheres)):
            way = plus(three(spheres, i, 0), -one, origin)
            along = dot(way, ray)
            aside = plus(way, -along, ray)
            inside = spheres[i, 3] * spheres[i, 3] - dot(aside, aside)
            if inside >= 0 and zero < along - math.sqrt(inside) < distance:
                distance, which = along - math.sqrt(inside), i
        return distance, which

    nearest = jit(first_hit)

    def render(spheres: Any, width: int, height: int) -> Any:
        picture = np.empty((height, width, 3), real)
        for column in numba.prange(width):
            for row in range(height):
                origin, colour, share = (zero, real(1.7), real(-6.5)), (zero, zero, zero), one
                ray = unit((real((column + 0.5) / width - 0.5), real((height / 2 - row - 0.5) / width - 0.14), one))
                for _ in range(BOUNCES):
                    distance, which = nearest(origin, ray, spheres)
                    if which < 0:
                        colour = plus(colour, share, plus(low, max(ray[1], zero), high))
                        break
                    origin = plus(origin, distance, ray)
                    normal = unit(plus(origin, -one, three(spheres, which, 0)))
                    ray, light = plus(ray, real(-2) * dot(ray, normal), normal), real(0.15)
                    if dot(normal, sun) > 0 and nearest(origin, sun, spheres)[1] < 0:
                        light += real(0.85) * dot(normal, sun)
                        colour = plus(colour, share * max(dot(ray, sun), zero) ** 64, (one, one, one))
                    colour = plus(colour, share * (one - spheres[which, 7]) * light, three(spheres, which, 4))
                    share *= spheres[which, 7]
                picture[row, column, 0], picture[row, column, 1], picture[row, column, 2] = colour
        return picture

    compiled: Callable[..., Any] = numba.njit(parallel=True, fastmath=True, error_model="numpy")(render)
    return compiled


def rays(spheres: Any, width: int, height: int, peers: dict[str, Work]) -> Case:
    render = sample("raytracer", "render")
    return Case(
        lambda: render(spheres, width, height, BOUNCES, dtype="float32"),
        peers,
        lambda found: share_that_differs(found, ray_tracer(np.float64)(np.float64(SPHERES), width, height), 1 / 255),
        1e-3,
        width * height,
    )


def blur(picture: Any, placed: Any, peers: dict[str, Work]) -> Case:
    function = sample("blur", "blur")
    return Case(
        lambda: function(placed, SIGMA),
        peers,
        lambda found: relative_error(found, scipy.ndimage.gaussian_filter(np.float64(picture), SIGMA, axes=(0, 1))),
        1e-6,
        picture.size,
    )


def gaussian_weights() -> Any:
    weights = np.exp(-0.5 * (np.arange(-4 * SIGMA, 4 * SIGMA + 1) / SIGMA) ** 2)
    return np.float32(weights / weights.sum())


def plane(width: int, height: int) -> Any:
    return np.complex64(np.linspace(-2.2, 0.8, width) + 1j * np.linspace(-1.2, 1.2, height)[:, None])


@numba.njit(parallel=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def escape_times(c: Any, times: Any) -> Any:
    """Threads take rows from all over the picture, since those in its middle cost the most."""
    for turn in numba.prange(len(c)):
        row = turn * 7919 % len(c)
        for column in range(c.shape[1]):
            a, b = c[row, column].real, c[row, column].imag
            x, y, steps = a, b, 1
            while steps < LIMIT and x * x + y * y <= 256:
                x, y, steps = x * x - y * y + a, (x + x) * y + b, steps + 1
            past = math.log(math.log(x * x + y * y) / math.log(256)) / math.log(2) if steps < LIMIT else 1
            times[row, column] = steps + 1 - past
    return times


def mandelbrot(c: Any, placed: Any, peers: dict[str, Work]) -> Case:
    function = sample("mandelbrot", "escape_time")
    return Case(
        lambda: function(placed, LIMIT),
        peers,
        lambda found: share_that_differs(found, escape_times(np.complex128(c), np.empty(c.shape)), 0.5),
        0.01,
        c.size,
    )


def trade(xp: Any, label: Callable[..., Any], stance: Any, luck: Any) -> tuple[Any, Any]:
    """A day of the market. A cluster's mood is that drawn at its number, not at its first cell."""
    enter, invite, leave, herding, depth = MARKET
    around = xp.pad(xp.abs(stance), 1)
    company = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    stay, stay_out = (1 - leave) ** (4 - xp.arange(5)), (1 - enter) * (1 - invite) ** xp.arange(5)
    active = xp.where(stance, luck[0] < stay[company], luck[0] >= stay_out[company])
    labels = label(active)[0]
    sizes = xp.maximum(xp.bincount(labels.ravel()), 1)
    lean = herding * (2 * luck[1].ravel()[: len(sizes)] - 1) * xp.bincount(labels.ravel(), stance.ravel()) / sizes
    stance = (2 * (luck[2] < (1 / (1 + xp.exp(-2 * lean)))[labels]).astype(np.int8) - 1) * active
    return stance, (sizes[labels] * stance).sum() / (depth * stance.size)


def market_by(xp: Any, label: Callable[..., Any], side: int) -> Any:
    draws, returns = xp.random.default_rng(0), xp.zeros(DAYS)
    stance = (draws.random((side, side)) < 0.2).astype(np.int8)
    for day in range(DAYS):
        stance, returns[day] = trade(xp, label, stance, draws.random((3, side, side), np.float32))
    return stance, returns


def market(side: int, peers: dict[str, Work]) -> Case:
    def error(result: Any) -> float:
        """Of the last return, from the last stances."""
        stance, returns = map(np.asarray, result)
        labels = scipy.ndimage.label(stance)[0]
        orders = np.bincount(labels.ravel())[labels] * stance / (MARKET[-1] * stance.size)
        return float(abs(returns[-1] - orders.sum()) / np.abs(orders).sum())

    function = sample("market", "market")
    return Case(lambda: function(side, DAYS, *MARKET, dtype="float32"), peers, error, 1e-6, side * side)
