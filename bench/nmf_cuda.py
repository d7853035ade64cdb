"""NMF on the GPU, against PyTorch (eager and compiled) and JAX, all in float32 without TF32."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
from gpu_rows import error_against, uniform
from measure import Case, Row, Work
from nmf_common import EPSILON, RANK, STEPS, Step, by_kiln, iterated
from torch.nn import functional

ITERATIONS = 100


def case_for(op: str, loss: str, step: Step, arrays: tuple[Any, ...], moved: int = 0) -> Case:
    torch.compiler.reset()
    compiled = torch.compile(step, dynamic=False)
    peers: dict[str, Work] = {
        "PyTorch": lambda: iterated(step, ITERATIONS, *arrays),
        "torch.compile": lambda: iterated(compiled, ITERATIONS, *arrays),
    }
    error = error_against(lambda: iterated(step, ITERATIONS, *(array.double() for array in arrays)))
    return Case(lambda: by_kiln(op, loss, ITERATIONS, *arrays), peers, error, 1e-4, arrays[0].numel(), moved, timings=3)


def plain(loss: str, odd: bool) -> Case:
    n, m = 20_000 - 3 * odd, 10_000 - 27 * odd
    arrays = uniform(0, 1, n, m), uniform(0.1, 1, n, RANK), uniform(0.1, 1, RANK, m)
    case = case_for("nmf.fit", loss, STEPS[loss], arrays, 2 * ITERATIONS * arrays[0].nbytes)
    jitted, on_jax = jax.jit(STEPS[loss]), [jnp.from_dlpack(array) for array in arrays]

    def by_jax() -> Any:
        with jax.default_matmul_precision("highest"):
            return iterated(jitted, ITERATIONS, *on_jax)

    case.peers["JAX"] = by_jax
    return case


def convolutive_step(v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    """KL. Each shift of each component is a channel of one convolution in time, so no product is spent on zeros."""
    (frames, rows, rank), (shifts, _, columns) = w.shape, h.shape
    signals = functional.pad(h.reshape(1, shifts * rank, columns), (frames - 1, 0))

    def filters_of(w: Any) -> Any:
        lowered = functional.pad(w, (0, 0, shifts - 1, 0)).unfold(1, shifts, 1).flip(0, 3)
        return lowered.permute(1, 3, 2, 0).reshape(rows, shifts * rank, frames)

    def as_w(filters: Any) -> Any:
        padded = functional.pad(filters.reshape(rows, shifts, rank, frames), (0, 0, 0, 0, 0, 0, 0, shifts - 1))
        return padded.unfold(0, shifts, 1).diagonal(0, 1, 4).sum(-1).permute(2, 0, 1).flip(0)

    filters = filters_of(w)
    ratio = v / functional.conv1d(signals, filters).clip(EPSILON)
    above = torch.nn.grad.conv1d_weight(signals, filters.shape, ratio)
    w = w * as_w(above) / as_w(signals[0].unfold(1, columns, 1).sum(-1).expand(filters.shape))

    filters = filters_of(w)
    ratio = v / functional.conv1d(signals, filters).clip(EPSILON)
    above = functional.conv_transpose1d(ratio, filters)[..., frames - 1 :]
    # The last columns of H reach fewer frames.
    reached = (columns - 1 - torch.arange(columns, device=v.device)).clip(max=frames - 1)
    below = filters.sum(0).flip(1).cumsum(1)[:, reached]
    return w, h * (above / below).reshape(h.shape)


def convolutive(odd: bool) -> Case:
    rows, columns, rank, frames, shifts = 512 - 3 * odd, 8192 - odd, 4, 8, 12
    arrays = uniform(0, 1, rows, columns), uniform(0.1, 1, frames, rows, rank), uniform(0.1, 1, shifts, rank, columns)
    # cuDNN takes TF32 unless it is told not to.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return case_for("nmf.convolutive", "kl", convolutive_step, arrays)


ROWS = {
    "nmf": Row(1.25, lambda odd: plain("frobenius", odd)),
    "nmf-kl": Row(1.7, lambda odd: plain("kl", odd)),
    "nmf-convolutive": Row(1.5, convolutive),
}
