"""The estimate rows, in float64, against JAX: a batch of retrievals, and a batch of curve fits."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import kiln
import numpy as np
import scipy.optimize
from measure import Case, Work, relative_error

# Takes a NumPy array to the device.
Place = Callable[[Any], Any]
NOISE, TOL = 0.01, 1e-8
TRANSMITTANCE = "lambda z, absorption: exp(-absorption @ exp(z))"
PEAK = "lambda z, t, y: z[0] * exp(-square((t - z[1]) / z[2]) / 2) + z[3] - y"


def jax_peer(solve_one: Callable[..., Any], rows: Any, *shared: Any) -> Work:
    with jax.enable_x64():
        solve = jax.jit(jax.vmap(solve_one, (0,) + (None,) * len(shared)))
        arrays = [jnp.asarray(array) for array in (rows, *shared)]

    def work() -> Any:
        with jax.enable_x64():
            return solve(*arrays)

    return work


def solve_positive(a: Any, b: Any) -> Any:
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(a), b)


def jax_retrieval(y: Any, absorption: Any, prior_precision: Any) -> Any:
    def linearised(z: Any) -> tuple[Any, Any]:
        k, fitted = jax.jacfwd(lambda z: (jnp.exp(-absorption @ jnp.exp(z)),) * 2, has_aux=True)(z)
        return k.T @ k / NOISE**2, k.T @ (y - fitted) / NOISE**2 - prior_precision @ z

    def step(state: Any) -> Any:
        information, pull = linearised(state[0])
        move = solve_positive(information + prior_precision, pull)
        return state[0] + move, move @ pull, state[2] + 1

    n = len(prior_precision)
    z = jax.lax.while_loop(lambda s: (s[1] > TOL * n) & (s[2] < 50), step, (jnp.zeros(n), jnp.inf, 0))[0]
    information = linearised(z)[0]
    covariance = solve_positive(information + prior_precision, jnp.eye(n))
    return z, covariance, covariance @ information


def jax_fit(y: Any, t: Any, start: Any) -> Any:
    def linearised(z: Any) -> tuple[Any, Any, Any]:
        j, r = jax.jacfwd(lambda z: (z[0] * jnp.exp(-(((t - z[1]) / z[2]) ** 2) / 2) + z[3] - y,) * 2, has_aux=True)(z)
        return r @ r / 2, j.T @ r, j.T @ j

    def step(state: Any) -> Any:
        z, (cost, gradient, hessian), damping, _, count = state
        move = -solve_positive(hessian + damping * jnp.diag(jnp.diag(hessian)), gradient)
        trial = linearised(z + move)
        kept = jax.tree.map(lambda a, b: jnp.where(trial[0] < cost, a, b), (z + move, trial), state[:2])
        return *kept, damping * jnp.where(trial[0] < cost, 0.3, 4), abs(cost - trial[0]) > 1e-10 * cost, count + 1

    first = start, linearised(start), 1e-3, True, 0
    z, (cost, _, hessian), *_ = jax.lax.while_loop(lambda s: s[3] & (s[4] < 200), step, first)
    return z, 2 * cost / (len(t) - len(z)) * solve_positive(hessian, jnp.eye(len(z)))


def error_of(found: Any, residual: Callable[[Any, int], Any], start: Any) -> float:
    """Against SciPy's minima, for some of the problems."""
    z = np.asarray(kiln.eval("z + 0", z=found.z, device="cpu"))
    rows = np.linspace(0, len(z) - 1, 30).astype(np.int64)
    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    return relative_error(z[rows], [scipy.optimize.least_squares(residual, start, args=(i,), **tight).x for i in rows])


def retrievals(count: int, place: Place, odd: bool) -> Case:
    """The logarithm of a gas in 12 layers, from its transmittance in 40 channels."""
    count, channels, layers = count - 7 * odd, 40 - odd, 12 - odd
    rng, height = np.random.default_rng(0), np.linspace(0, 1, layers)
    absorption = 0.3 * np.exp(-np.square((np.linspace(0, 1, channels)[:, None] - height) / 0.15))
    covariance = 0.1 * np.exp(-np.abs(height[:, None] - height) / 0.3)
    root = np.linalg.cholesky(covariance)
    truth = rng.standard_normal((count, layers)) @ root.T
    y = np.exp(-np.exp(truth) @ absorption.T) + NOISE * rng.standard_normal((count, channels))
    inputs = {"y": place(y), "prior": place(np.zeros(layers)), "prior_covariance": place(covariance)}
    forward, params = kiln.Function(TRANSMITTANCE), {"absorption": place(absorption)}

    def residual(z: Any, i: int) -> Any:
        return np.concatenate(((np.exp(-absorption @ np.exp(z)) - y[i]) / NOISE, np.linalg.solve(root, z)))

    return Case(
        lambda: kiln.call(
            "estimate.optimal", forward=forward, params=params, noise_variance=NOISE**2, tol=TOL, **inputs
        ),
        {"JAX": jax_peer(jax_retrieval, y, absorption, np.linalg.inv(covariance))},
        lambda found: error_of(found, residual, np.zeros(layers)),
        1e-4,
        y.size * layers**2,
        timings=3,
    )


def fits(count: int, place: Place, odd: bool) -> Case:
    """A peak's height, place, width and background, from 64 samples."""
    rng, t, start = np.random.default_rng(0), np.linspace(-4, 4, 64 - odd), np.array([1.0, 0, 1, 0])
    height, middle, width, floor = (start + rng.uniform(-0.4, 0.4, (count - 7 * odd, 4))).T[..., None]
    y = height * np.exp(-np.square((t - middle) / width) / 2) + floor
    y += NOISE * rng.standard_normal(y.shape)
    inputs = {
        "residual": kiln.Function(PEAK),
        "start": place(start),
        "params": {"t": place(t)},
        "each": {"y": place(y)},
    }
    return Case(
        lambda: kiln.call("estimate.least_squares", **inputs),
        {"JAX": jax_peer(jax_fit, y, t, start)},
        lambda found: error_of(found, lambda z, i: z[0] * np.exp(-(((t - z[1]) / z[2]) ** 2) / 2) + z[3] - y[i], start),
        1e-6,
        y.size,
        timings=3,
    )
