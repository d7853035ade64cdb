"""NMF on the CPU, against scikit-learn, NumPy and JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from cpu_rows import uniform
from measure import Case, Row, Work, relative_error
from nmf_common import RANK, STEPS, by_kiln, iterated
from sklearn.decomposition import non_negative_factorization

ITERATIONS = {"frobenius": 50, "kl": 20}


def by_sklearn(loss: str, v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    beta = 2 if loss == "frobenius" else 1
    w, h, _ = non_negative_factorization(
        v, w.copy(), h.copy(), init="custom", solver="mu", beta_loss=beta, max_iter=ITERATIONS[loss], tol=0
    )
    return w, h


def case_for(loss: str, v: Any, with_array_libraries: bool) -> Case:
    arrays = v, uniform(0.1, 1, v.shape[0], RANK), uniform(0.1, 1, RANK, v.shape[1])
    peers: dict[str, Work] = {"scikit-learn": lambda: by_sklearn(loss, *arrays)}
    if with_array_libraries:
        jitted, on_jax = jax.jit(STEPS[loss]), [jnp.asarray(array) for array in arrays]
        peers["NumPy"] = lambda: iterated(STEPS[loss], ITERATIONS[loss], *arrays)
        peers["JAX"] = lambda: iterated(jitted, ITERATIONS[loss], *on_jax)
    return Case(
        lambda: by_kiln("nmf.fit", loss, ITERATIONS[loss], *arrays),
        peers,
        lambda result: relative_error(result, by_sklearn(loss, *(array.astype(float) for array in arrays))),
        1e-4,
        v.size,
    )


def dense(loss: str, odd: bool) -> Case:
    return case_for(loss, uniform(0, 1, 4000 - 11 * odd, 2000 - 3 * odd), True)


def sparse(odd: bool) -> Case:
    shape = 20_000 - 3 * odd, 10_000 - 27 * odd
    return case_for(
        "frobenius", scipy.sparse.random_array(shape, density=0.005, format="csr", dtype=np.float32, rng=0), False
    )


ROWS = {
    "nmf": Row(1, lambda odd: dense("frobenius", odd)),
    "nmf-kl": Row(2.5, lambda odd: dense("kl", odd)),
    "nmf-sparse": Row(1, sparse),
}
