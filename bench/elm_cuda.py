"""Training an ELM on the GPU, against PyTorch at the same precision."""

from typing import Any

import kiln
import torch
from gpu_rows import uniform
from measure import Case, Row

FEATURES, OUTPUTS, BATCH = 128, 10, 32768


def sums(x: Any, y: Any, weights: Any, bias: Any) -> tuple[Any, Any]:
    hh, ht = x.new_zeros(len(bias), len(bias)), x.new_zeros(len(bias), OUTPUTS)
    for rows, targets in zip(x.split(BATCH), y.split(BATCH), strict=True):
        h = torch.addmm(bias, rows, weights).sigmoid_()
        hh.addmm_(h.T, h)
        ht.addmm_(h.T, targets)
    return hh, ht


def by_torch(*arrays: Any) -> Any:
    hh, ht = sums(*arrays)
    hh.diagonal().add_(1e-3 * hh.diagonal().mean())
    return torch.cholesky_solve(ht, torch.linalg.cholesky_ex(hh).L)


def fit(dtype: Any, odd: bool) -> Case:
    rows, neurons = 2**20 - 37 * odd, 4096 - 3 * odd
    x, y = uniform(-1, 1, rows, FEATURES).to(dtype), uniform(0, 1, rows, OUTPUTS).to(dtype)
    weights, bias = uniform(-0.3, 0.3, FEATURES, neurons).to(dtype), uniform(-1, 1, neurons).to(dtype)

    def error(model: Any) -> float:
        """Of the worst entry of H'H, relative to that entry."""
        inputs = (x - torch.from_dlpack(model.center)) * torch.from_dlpack(model.scale)
        exact = sums(
            inputs, y.double(), torch.from_dlpack(model.weights).double(), torch.from_dlpack(model.bias).double()
        )
        return float((torch.from_dlpack(model.hh) / exact[0] - 1).abs().max())

    return Case(
        lambda: kiln.call("elm.fit", x=x, y=y, neurons=neurons, activation="sigmoid"),
        {"PyTorch": lambda: by_torch(x, y, weights, bias)},
        error,
        1e-5 if dtype == torch.float32 else 1e-12,
        rows * neurons**2,
        timings=3,
    )


ROWS = {"elm": Row(4, lambda odd: fit(torch.float32, odd)), "elm64": Row(1.6, lambda odd: fit(torch.float64, odd))}
