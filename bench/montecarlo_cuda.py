"""The Monte Carlo plugin's rows on the GPU."""

import math
from typing import Any

import torch
from measure import Case, Row, Work
from montecarlo_common import RATE, SPOT, STEPS, STRIKE, VOL, asian


def from_draws(z: Any, spot: Any, vol: Any) -> Any:
    x = torch.cumsum((RATE - vol * vol / 2) / STEPS + vol * STEPS**-0.5 * z, 1)
    return math.exp(-RATE) * (spot * x.exp().mean(1) - STRIKE).clamp(min=0).mean()


def torch_peers(paths: int, with_greeks: bool) -> dict[str, Work]:
    """Both with the draws stored, and with them made inside the compiled kernel."""
    torch.compiler.reset()
    spot, vol = (torch.tensor(value, device="cuda", requires_grad=with_greeks) for value in (SPOT, VOL))
    stored = torch.compile(from_draws, dynamic=False)
    fused = torch.compile(lambda spot, vol: from_draws(torch.randn(paths, STEPS, device="cuda"), spot, vol))

    def read(value: Any) -> Any:
        return torch.stack([value, *torch.autograd.grad(value, (spot, vol))]).tolist() if with_greeks else value.item()

    return {
        "torch.compile": lambda: read(stored(torch.randn(paths, STEPS, device="cuda"), spot, vol)),
        "torch.compile, fused": lambda: read(fused(spot, vol)),
    }


def asian_row(odd: bool, greeks: list[str]) -> Case:
    paths = 2**22 - 3 * odd
    return asian(paths, "cuda", greeks, torch_peers(paths, bool(greeks)))


ROWS = {
    "asian": Row(4, lambda odd: asian_row(odd, [])),
    "greeks": Row(12, lambda odd: asian_row(odd, ["spot", "vol"])),
}
