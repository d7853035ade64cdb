"""The samples in the language alone on a CPU, against Numba, SciPy and JAX."""

from typing import Any

import cpu_rows
import numba
import numpy as np
import samples_common as common
import scipy.ndimage
from measure import Case, Row


def rays(odd: bool) -> Case:
    width, height, render = 1280 - 3 * odd, 800 - 3 * odd, common.ray_tracer(np.float32)
    return common.rays(common.SPHERES, width, height, {"Numba": lambda: render(common.SPHERES, width, height)})


def blur_loops(picture: Any, weights: Any, blurred: Any) -> Any:
    """A row at a time through both passes, with its channels interleaved."""
    (height, width, channels), radius = picture.shape, len(weights) // 2
    rows, results = picture.reshape(height, -1), blurred.reshape(height, -1)
    for y in numba.prange(height):
        line = np.zeros((width + 2 * radius, channels), np.float32)
        middle, result = line[radius:-radius].ravel(), results[y]
        for k in range(len(weights)):
            at = np.int64(y) + k - radius
            source = rows[-at - 1 if at < 0 else min(at, 2 * height - 1 - at)]
            for x in range(len(middle)):
                middle[x] += weights[k] * source[x]
        for x in range(radius):
            line[radius - 1 - x], line[width + radius + x] = line[radius + x], line[width + radius - 1 - x]
        result[:] = 0
        for k in range(len(weights)):
            source = line[k:].ravel()
            for x in range(len(result)):
                result[x] += weights[k] * source[x]
    return blurred


def blur(odd: bool) -> Case:
    picture, weights = cpu_rows.uniform(0, 1, 1080 - odd, 1920 - 3 * odd, 3), common.gaussian_weights()
    loops = cpu_rows.parallel(blur_loops, fastmath=True)
    peers = {
        "SciPy": lambda: scipy.ndimage.gaussian_filter(picture, common.SIGMA, axes=(0, 1)),
        "Numba": lambda: loops(picture, weights, np.empty_like(picture)),
    }
    return common.blur(picture, picture, peers)


def mandelbrot(odd: bool) -> Case:
    c = common.plane(1280 - 3 * odd, 800 - 3 * odd)
    return common.mandelbrot(c, c, {"Numba": lambda: common.escape_times(c, np.empty(c.shape, np.float32))})


def market(odd: bool) -> Case:
    side = 256 - 5 * odd
    return common.market(side, {"SciPy": lambda: common.market_by(np, scipy.ndimage.label, side)})


ROWS = {
    "raytracer": Row(1, rays),
    "blur": Row(1, blur),
    "mandelbrot": Row(1, mandelbrot),
    "black-scholes": Row(1.5, lambda odd: cpu_rows.options(odd, (common.SAMPLES / "black-scholes.kiln").read_text())),
    "market": Row(1, market),
}
