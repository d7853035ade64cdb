"""Sparse coding on a GPU, against PyTorch (eager and compiled) and JAX. All give dense codes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import kiln
import pursuit_common as common
import torch
from measure import Case, Row, Work


def mp_step(correlations: Any, gram: Any) -> tuple[Any, Any, Any]:
    best = correlations.abs().argmax(1, keepdim=True)
    weight = correlations.gather(1, best)
    return correlations - weight * gram[best[:, 0]], best, weight


def torch_mp(dictionary: Any, signals: Any, step: Callable[..., Any]) -> Any:
    correlations, gram = signals @ dictionary.T, dictionary @ dictionary.T
    codes = torch.zeros_like(correlations)
    for _ in range(common.STEPS):
        correlations, best, weight = step(correlations, gram)
        codes.scatter_add_(1, best, weight)
    return codes


def best_atom(correlations: Any) -> Any:
    return correlations.abs().argmax(1)


def torch_omp(dictionary: Any, signals: Any, choose: Callable[..., Any]) -> Any:
    """It grows the inverse of the Cholesky factor, since batches of small triangular solves are slow."""
    count, k = len(signals), common.STEPS
    first, gram = signals @ dictionary.T, dictionary @ dictionary.T
    support = torch.zeros((count, k), dtype=torch.int64, device="cuda")
    inverse, weights = signals.new_zeros((count, k, k)), signals.new_zeros((count, k))
    correlations = first
    for i in range(k):
        best = support[:, i] = choose(correlations)
        known = inverse[:, :i, :i]
        row = (known * gram[best[:, None], support[:, :i]][:, None]).sum(2)
        scale = (1 - row.square().sum(1, keepdim=True)).rsqrt()
        inverse[:, i, :i], inverse[:, i, i : i + 1] = -scale * (row[:, :, None] * known).sum(1), scale
        weights += inverse[:, i] * (scale * correlations.gather(1, best[:, None]))
        if i + 1 < k:
            # A weighted sum of each signal's rows of the Gram matrix, with none of them stored.
            chosen, amounts = support[:, : i + 1].contiguous(), weights[:, : i + 1].contiguous()
            correlations = first - torch.nn.functional.embedding_bag(
                chosen, gram, per_sample_weights=amounts, mode="sum"
            )
    return torch.zeros_like(first).scatter_(1, support, weights)


def torch_fista(dictionary: Any, signals: Any, step_size: float, step: Callable[..., Any]) -> Any:
    x, z = signals.new_zeros((2, len(signals), len(dictionary)))
    t = signals.new_ones(len(signals))
    for _ in range(common.ITERATIONS):
        x, z, t = step(dictionary, signals, x, z, t, step_size)
    return x


def torch_fista_step(*arguments: Any) -> Any:
    return common.fista_step(torch, *arguments)


def jax_fista(dictionary: Any, signals: Any, step_size: float) -> Any:
    x = jnp.zeros((len(signals), len(dictionary)))
    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(
            0,
            common.ITERATIONS,
            lambda _, state: common.fista_step(jnp, dictionary, signals, state[0], state[1], state[2], step_size),
            (x, x, jnp.ones(len(signals))),
        )[0]


def torch_peers(coder: Callable[..., Any], step: Callable[..., Any], *arguments: Any) -> dict[str, Work]:
    torch.compiler.reset()
    compiled = torch.compile(step, dynamic=False)
    return {"PyTorch": lambda: coder(*arguments, step), "torch.compile": lambda: coder(*arguments, compiled)}


def on_gpu(*arrays: Any) -> list[Any]:
    return [torch.from_numpy(array).cuda() for array in arrays]


def rows_of(codes: Any, rows: Any) -> Any:
    return torch.from_dlpack(codes)[on_gpu(rows)[0]].cpu().numpy()


def greedy(op: str, odd: bool) -> Case:
    dictionary, signals = common.problem(100_000, odd)
    (d, y), rows = on_gpu(dictionary, signals), common.checked_rows(len(signals))
    return Case(
        lambda: kiln.call(f"pursuit.{op}", dictionary=d, signals=y, k=common.STEPS).codes,
        torch_peers(torch_omp, best_atom, d, y) if op == "omp" else torch_peers(torch_mp, mp_step, d, y),
        lambda codes: common.greedy_error(dictionary, signals[rows], rows_of(codes, rows), orthogonal=op == "omp"),
        1e-5,
        signals.size * len(dictionary),
    )


def fista(odd: bool) -> Case:
    dictionary, signals = common.problem(10_000, odd)
    (d, y), rows = on_gpu(dictionary, signals), common.checked_rows(len(signals))

    def by_kiln() -> Any:
        return kiln.call(
            "pursuit.fista", dictionary=d, signals=y, penalty=common.PENALTY, tol=0, max_iter=common.ITERATIONS
        )

    # The peers are handed the step that kiln has to find each time.
    step_size, jitted, on_jax = by_kiln().step, jax.jit(jax_fista), (jnp.from_dlpack(d), jnp.from_dlpack(y))
    return Case(
        lambda: by_kiln().codes,
        torch_peers(torch_fista, torch_fista_step, d, y, step_size) | {"JAX": lambda: jitted(*on_jax, step_size)},
        lambda codes: common.fista_error(dictionary, signals[rows], rows_of(codes, rows), step_size),
        1e-3,
        signals.size * len(dictionary),
    )


ROWS = {
    "mp": Row(7, lambda odd: greedy("mp", odd)),
    "omp": Row(8, lambda odd: greedy("omp", odd)),
    "fista": Row(1.4, fista),
}
