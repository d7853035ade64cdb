"""The simulations' data, their steps in any array library `xp`, and their checks against float64."""

import tempfile
from collections.abc import Callable
from typing import Any

import formulas
import jax
import jax.numpy as jnp
import kiln
import numpy as np
import scipy.fft
import scipy.sparse
from measure import Case, Work, relative_error

# Puts a NumPy array on the device.
Place = Callable[[Any], Any]
f32 = np.float32
LEAPFROG_STEPS, LEAPFROG_DT = 10, 1e-3
CASCADE_STEPS, SOUND_STEPS, LAYER = 500, 100, 20
SPACING, SOUND_DT = 1e-4, 1.5e-8


def bodies(count: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    x, v = rng.uniform(-1, 1, (2, count, 3)).astype(f32)
    # Slow, so that float32 holds the small changes of velocity that are checked.
    return x, v / 100, (rng.uniform(0.5, 1.5, count) / count).astype(f32)


def leapfrog(pull: Callable[[Any], Any], x: Any, v: Any) -> Any:
    """The last velocities."""
    a = pull(x)
    for _ in range(LEAPFROG_STEPS):
        v = v + LEAPFROG_DT / 2 * a
        x = x + LEAPFROG_DT * v
        a = pull(x)
        v = v + LEAPFROG_DT / 2 * a
    return v


def by_nbody(x: Any, v: Any, masses: Any, **more: Any) -> Any:
    steps = {"dt": LEAPFROG_DT, "steps": LEAPFROG_STEPS, "softening": formulas.SOFTENING**0.5, "measure": False}
    return kiln.call("simulate.nbody", positions=x, velocities=v, masses=masses, **steps, **more).velocities


def jax_leapfrog(*arrays: Any) -> Work:
    x, v, masses = map(jnp.asarray, arrays)
    pull = jax.jit(lambda x, masses: formulas.nbody(jnp, jax.lax.rsqrt, x, x, masses))
    return lambda: leapfrog(lambda x: pull(x, masses), x, v)


def snapshots(count: int, place: Place) -> Case:
    """A snapshot at every step, against the same run with none."""
    x, v, masses = arrays = bodies(count)
    placed, folder = [place(array) for array in arrays], tempfile.TemporaryDirectory()

    def error(_: Any) -> float:
        ends = np.load(f"{folder.name}/orbits.npy")[[0, -1]]
        middle_speed = (v + np.asarray(by_nbody(*placed))) / 2
        return relative_error(ends, (x, x + LEAPFROG_STEPS * LEAPFROG_DT * middle_speed))

    return Case(
        lambda: by_nbody(*placed, every=1, file=f"{folder.name}/orbits.npy"),
        {"no snapshots": lambda: by_nbody(*placed)},
        error,
        1e-5,
        len(masses) ** 2,
    )


class Cascade:
    """Matrices with losses on the diagonal, and gains below it."""

    def __init__(self, size: int, share: float) -> None:
        rng = np.random.default_rng(0)
        gains = [scipy.sparse.random_array((size, size), density=share, rng=rng) / (size * share) for _ in range(2)]
        self.a, self.b = ((scipy.sparse.tril(g, -1) - scipy.sparse.eye_array(size)).tocsr().astype(f32) for g in gains)
        self.phi = rng.uniform(0.5, 1, size).astype(f32)
        self.dx, self.density = rng.uniform((1e-3, 0.5), (3e-3, 2), (CASCADE_STEPS, 2)).T.astype(f32).copy()

    def euler(self, a: Any, b: Any, phi: Any) -> Any:
        for dx, density in zip(self.dx.tolist(), self.density.tolist(), strict=True):
            phi = phi + dx * (a @ phi + b @ phi / density)
        return phi

    def by_jax(self) -> Work:
        def run(a: Any, b: Any, phi: Any, steps: Any) -> Any:
            return jax.lax.scan(lambda phi, at: (phi + at[0] * (a @ phi + b @ phi / at[1]), None), phi, steps)[0]

        steps = np.stack((self.dx, self.density), 1)
        jitted, arrays = jax.jit(run), [jnp.asarray(x) for x in (self.a.toarray(), self.b.toarray(), self.phi, steps)]
        return lambda: jitted(*arrays)

    def case(self, a: Any, b: Any, place: Place, peers: dict[str, Work], work: int) -> Case:
        inputs = {"a": a, "b": b, "phi": place(self.phi), "dx": place(self.dx), "density": place(self.density)}
        return Case(
            lambda: kiln.call("simulate.cascade", **inputs).phi,
            peers,
            lambda phi: relative_error(phi, self.euler(self.a.astype(float), self.b.astype(float), self.phi)),
            1e-5,
            work,
        )


def sound_step(fft: Any, state: tuple[Any, Any], medium: tuple[Any, ...]) -> tuple[Any, Any]:
    (p, u), (ahead, behind, mobility, stiffness, p_kept, u_kept) = state, medium
    u = u_kept * (u_kept * u - mobility * fft.irfft2(ahead * fft.rfft2(p[0] + p[1])))
    return p_kept * (p_kept * p - stiffness * fft.irfft2(behind * fft.rfft2(u))), u


class Sound:
    """A pulse in an uneven medium. The peers are handed the operators that kiln has to make each time."""

    def __init__(self, whole: int, odd: bool) -> None:
        side = whole - 2 * LAYER - odd
        y, x = np.indices((side, side)) / side
        self.inputs = {
            "speed": f32(1500 + 200 * np.sin(9 * x) * np.cos(7 * y)),
            "density": f32(1000 + 100 * np.cos(11 * x * y)),
            "pressure": f32(np.exp(-(((x - 0.04) * side) ** 2 + ((y - 0.04) * side) ** 2) / 18)),
        }
        margins, self.inside = (LAYER, LAYER + odd), (slice(LAYER, LAYER + side),) * 2
        speed, density = (np.pad(np.float64(self.inputs[name]), margins, "edge") for name in ("speed", "density"))
        k = 2 * np.pi * np.stack(np.meshgrid(np.fft.fftfreq(whole), np.fft.rfftfreq(whole), indexing="ij"))
        courant = speed.max() * SOUND_DT / SPACING
        slope = 1j * k / SPACING * np.sinc(courant * np.hypot(*k) / (2 * np.pi))
        depths = [np.interp(np.arange(whole) + s, [0, LAYER, LAYER + side - 1, whole], [1, 0, 0, 1]) for s in (0, 0.5)]
        depths = [np.where(np.arange(whole) > LAYER, d * (margins[1] + 1) / margins[1], d) for d in depths]
        kept = [np.stack(np.meshgrid(*[np.exp(-courant * depth**4)] * 2, indexing="ij")) for depth in depths]
        mobility = 2 * SOUND_DT / np.stack([density + np.roll(density, -1, axis) for axis in (0, 1)])
        ahead, p = slope * np.exp(0.5j * k), np.pad(np.float64(self.inputs["pressure"]), margins)
        self.medium = (ahead, -ahead.conj(), mobility, SOUND_DT * density * speed**2, *kept)
        self.state = (np.stack((p, p)) / 2, mobility * np.fft.irfft2(ahead * np.fft.rfft2(p)) / 2)

    def narrowed(self, place: Place) -> tuple[Any, ...]:
        return tuple(
            tuple(place(x.astype(np.complex64 if np.iscomplexobj(x) else f32)) for x in arrays)
            for arrays in (self.state, self.medium)
        )

    def run(self, fft: Any, state: Any, medium: Any) -> Any:
        for _ in range(SOUND_STEPS):
            state = sound_step(fft, state, medium)
        return state[0].sum(0)[self.inside]

    def peer(self, fft: Any, place: Place) -> Work:
        state, medium = self.narrowed(place)
        return lambda: self.run(fft, state, medium)

    def case(self, place: Place, peers: dict[str, Work]) -> Case:
        def by_jax(state: Any, medium: Any) -> Any:
            return jax.lax.fori_loop(0, SOUND_STEPS, lambda _, now: sound_step(jnp.fft, now, medium), state)

        inputs = {name: place(values) for name, values in self.inputs.items()}
        jitted, on_jax = jax.jit(by_jax), self.narrowed(jnp.asarray)
        return Case(
            lambda: kiln.call("simulate.acoustics", **inputs, spacing=SPACING, dt=SOUND_DT, steps=SOUND_STEPS).pressure,
            peers | {"JAX": lambda: jitted(*on_jax)},
            lambda pressure: relative_error(pressure, self.run(scipy.fft, self.state, self.medium)),
            5e-5,
            self.state[0].size,
            timings=3,
        )
