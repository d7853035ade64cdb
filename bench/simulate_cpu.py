"""The simulations on a CPU, against Numba, SciPy and JAX."""

from typing import Any

import formulas
import numba
import numpy as np
import scipy.fft
import simulate_common as common
from cpu_rows import parallel
from measure import Case, Row, relative_error


def pull_loops(x: Any, masses: Any, softening: Any) -> Any:
    """It takes a row for each coordinate, so that the inner loop is vectorised."""
    a, zero = np.empty_like(x), x.dtype.type(0)
    for i in numba.prange(len(masses)):
        ax, ay, az = zero, zero, zero
        for j in range(len(masses)):
            dx, dy, dz = x[0, j] - x[0, i], x[1, j] - x[1, i], x[2, j] - x[2, i]
            r2 = dx * dx + dy * dy + dz * dz + softening
            pull = masses[j] / (r2 * np.sqrt(r2))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        a[0, i], a[1, i], a[2, i] = ax, ay, az
    return a


def leapfrog(odd: bool) -> Case:
    arrays, loops = common.bodies(8191 if odd else 8192), parallel(pull_loops, fastmath=True)

    def by_numba(dtype: Any) -> Any:
        x, v, masses = (np.ascontiguousarray(array.T, dtype) for array in arrays)
        return common.leapfrog(lambda x: loops(x, masses, dtype(formulas.SOFTENING)), x, v).T

    return Case(
        lambda: common.by_nbody(*arrays),
        {"Numba": lambda: by_numba(np.float32)},
        lambda v: relative_error(np.asarray(v) - arrays[1], by_numba(np.float64) - arrays[1]),
        1e-4,
        len(arrays[0]) ** 2,
    )


def cascade_loops(a: Any, b: Any, phi: Any, dx: Any, density: Any) -> Any:
    (a_data, a_columns, a_ends), (b_data, b_columns, b_ends) = a, b
    for step in range(len(dx)):
        after = np.empty_like(phi)
        for row in numba.prange(len(phi)):
            by_a, by_b = np.float32(0), np.float32(0)
            for entry in range(a_ends[row], a_ends[row + 1]):
                by_a += a_data[entry] * phi[a_columns[entry]]
            for entry in range(b_ends[row], b_ends[row + 1]):
                by_b += b_data[entry] * phi[b_columns[entry]]
            after[row] = phi[row] + dx[step] * (by_a + by_b / density[step])
        phi = after
    return phi


def sparse_cascade(odd: bool) -> Case:
    own, loops = common.Cascade(8191 if odd else 8192, 0.01), parallel(cascade_loops, fastmath=True)
    # Unsigned indices spare Numba its test for negative ones.
    parts = [(m.data, m.indices.astype(np.uint32), m.indptr.astype(np.uint32)) for m in (own.a, own.b)]
    peers = {
        "SciPy": lambda: own.euler(own.a, own.b, own.phi),
        "Numba": lambda: loops(*parts, own.phi, own.dx, own.density),
    }
    return own.case(own.a, own.b, np.asarray, peers, own.a.nnz)


def dense_cascade(odd: bool) -> Case:
    own = common.Cascade(1021 if odd else 1024, 0.5)
    a, b = own.a.toarray(), own.b.toarray()
    return own.case(a, b, np.asarray, {"NumPy": lambda: own.euler(a, b, own.phi), "JAX": own.by_jax()}, a.size)


def acoustics(odd: bool) -> Case:
    sound = common.Sound(256, odd)
    return sound.case(np.asarray, {"SciPy": scipy.fft.set_workers(-1)(sound.peer(scipy.fft, np.asarray))})


ROWS = {
    "leapfrog": Row(1, leapfrog),
    "snapshots": Row(0.95, lambda odd: common.snapshots(8192 - odd, np.asarray)),
    "cascade": Row(1, sparse_cascade),
    "cascade-dense": Row(1, dense_cascade),
    "acoustics": Row(1, acoustics),
}
