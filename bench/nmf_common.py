"""What the NMF rows of both devices share. Each times a whole fit, and its peers do as many iterations."""

from collections.abc import Callable
from typing import Any

import kiln

RANK = 32
EPSILON = 2.0**-23

Step = Callable[[Any, Any, Any], tuple[Any, Any]]


def frobenius_step(v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    w = w * (v @ h.T) / (w @ (h @ h.T))
    return w, h * (w.T @ v) / ((w.T @ w) @ h)


def kl_step(v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    w = w * ((v / (w @ h).clip(EPSILON)) @ h.T) / h.sum(1)
    return w, h * (w.T @ (v / (w @ h).clip(EPSILON))) / w.sum(0)[:, None]


STEPS: dict[str, Step] = {"frobenius": frobenius_step, "kl": kl_step}


def iterated(step: Step, iterations: int, v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    for _ in range(iterations):
        w, h = step(v, w, h)
    return w, h


def by_kiln(op: str, loss: str, iterations: int, v: Any, w: Any, h: Any) -> tuple[Any, Any]:
    """As scikit-learn does with no tolerance, it measures the error only at the start and at the end."""
    model = kiln.call(op, v=v, w=w, h=h, loss=loss, solver="mu", max_iter=iterations, tol=0, check_every=iterations)
    return model.w, model.h
