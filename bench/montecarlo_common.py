"""The Asian call's rows: 252 steps, draws included."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import kiln
from measure import Case, Work

SPOT, STRIKE, RATE, VOL, STEPS = 100.0, 100.0, 0.05, 0.2, 252
PAYOFF = "lambda average, strike: max(average - strike, 0)"


def by_scan(spot: Any, vol: Any, key: Any, paths: int) -> Any:
    """JAX, a step at a time, so that no path is stored."""

    def step(state: Any, own: Any) -> Any:
        x = state[0] + (RATE - vol * vol / 2) / STEPS + vol * STEPS**-0.5 * jax.random.normal(own, (paths,))
        return (x, state[1] + jnp.exp(x)), None

    (_, total), _ = jax.lax.scan(step, (jnp.zeros(paths), jnp.zeros(paths)), jax.random.split(key, STEPS))
    return math.exp(-RATE) * jnp.maximum(spot * total / STEPS - STRIKE, 0).mean()


def jax_peer(paths: int, with_greeks: bool) -> Work:
    def forward(spot: Any, vol: Any, key: Any) -> Any:
        def twice(spot: Any, vol: Any) -> Any:
            value = by_scan(spot, vol, key, paths)
            return value, value

        return jax.jacfwd(twice, (0, 1), has_aux=True)(spot, vol)

    jitted = jax.jit(forward if with_greeks else lambda spot, vol, key: by_scan(spot, vol, key, paths))
    key = jax.random.key(0)
    return lambda: jax.block_until_ready(jitted(SPOT, VOL, key))


def asian(paths: int, device: str, greeks: list[str], peers: dict[str, Work]) -> Case:
    def price(dtype: str) -> Any:
        params = {"spot": SPOT, "vol": VOL, "strike": STRIKE}
        inputs = {"rate": RATE, "steps": STEPS, "paths": paths, "payoff": PAYOFF, "greeks": greeks}
        return kiln.call("montecarlo.price", params=params, dtype=dtype, device=device, **inputs)

    def error(result: Any) -> float:
        """In standard errors: from the known price, and from float64's Greeks."""
        wide, names = price("float64"), [f"d_{name}" for name in greeks]
        gaps = [(result[name] - wide[name]) / (2**0.5 * wide[f"{name}_stderr"]) for name in names]
        return float(max(map(abs, [(result.price - 5.78184) / result.stderr, *gaps])))

    return Case(lambda: price("float32"), {"JAX": jax_peer(paths, bool(greeks)), **peers}, error, 4.5, paths, batch=1)
