"""The simulations on a GPU, against PyTorch, CuPy (cuSPARSE and cuFFT) and JAX."""

from typing import Any

import cupy
import cupyx.scipy.sparse
import formulas
import numpy as np
import simulate_common as common
import torch
from measure import Case, Row, relative_error


def on_gpu(array: Any) -> Any:
    return torch.from_numpy(array).cuda()


def leapfrog(odd: bool) -> Case:
    arrays = common.bodies(65_521 if odd else 65_536)
    x, v, masses = map(on_gpu, arrays)

    def pull(targets: Any, x: Any, masses: Any) -> Any:
        return formulas.nbody(torch, torch.rsqrt, targets, x, masses)

    def error(found: Any) -> float:
        def wide(x: Any) -> Any:
            return torch.cat([pull(targets, x, masses.double()) for targets in x.split(1024)])

        expected = common.leapfrog(wide, x.double(), v.double()) - v
        return relative_error(np.asarray(found) - arrays[1], expected.cpu().numpy())

    torch.compiler.reset()
    compiled = torch.compile(pull, dynamic=False)
    peers = {
        "JAX": common.jax_leapfrog(*arrays),
        "torch.compile": lambda: common.leapfrog(lambda x: compiled(x, x, masses), x, v),
    }
    return Case(lambda: common.by_nbody(x, v, masses), peers, error, 1e-4, len(x) ** 2, timings=3)


def sparse_cascade(odd: bool) -> Case:
    own = common.Cascade(8191 if odd else 8192, 0.01)
    on_cupy = cupyx.scipy.sparse.csr_matrix(own.a), cupyx.scipy.sparse.csr_matrix(own.b), cupy.asarray(own.phi)
    parts = [[on_gpu(part) for part in (m.indptr, m.indices, m.data)] for m in (own.a, own.b)]
    on_torch = *(torch.sparse_csr_tensor(*three, own.a.shape) for three in parts), on_gpu(own.phi)
    peers = {"CuPy": lambda: own.euler(*on_cupy), "PyTorch": lambda: own.euler(*on_torch)}
    return own.case(own.a, own.b, on_gpu, peers, own.a.nnz)


def dense_cascade(odd: bool) -> Case:
    own = common.Cascade(4093 if odd else 4096, 0.1)
    a, b, phi = on_gpu(own.a.toarray()), on_gpu(own.b.toarray()), on_gpu(own.phi)
    return own.case(a, b, on_gpu, {"PyTorch": lambda: own.euler(a, b, phi), "JAX": own.by_jax()}, a.numel())


def acoustics(odd: bool) -> Case:
    sound = common.Sound(1024, odd)
    return sound.case(on_gpu, {"PyTorch": sound.peer(torch.fft, on_gpu), "CuPy": sound.peer(cupy.fft, cupy.asarray)})


ROWS = {
    "leapfrog": Row(1, leapfrog),
    "snapshots": Row(0.95, lambda odd: common.snapshots(65_536 - 15 * odd, on_gpu)),
    "cascade": Row(1, sparse_cascade),
    "cascade-dense": Row(1, dense_cascade),
    "acoustics": Row(1, acoustics),
}
