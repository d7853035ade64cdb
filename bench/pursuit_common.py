"""The pursuit rows' data, and their checks against float64."""

from typing import Any

import numpy as np

STEPS, ITERATIONS, PENALTY = 16, 200, 0.5
# Signals that are checked, spread over the whole batch.
CHECKED = 300


def problem(signals: int, odd: bool) -> tuple[Any, Any]:
    """Atoms of unit length, and signals."""
    count, atoms, length = (signals - 9, 1021, 255) if odd else (signals, 1024, 256)
    rng = np.random.default_rng(0)
    dictionary = rng.standard_normal((atoms, length), np.float32)
    return dictionary / np.linalg.norm(dictionary, axis=1, keepdims=True), rng.standard_normal(
        (count, length), np.float32
    )


def checked_rows(count: int) -> Any:
    return np.linspace(0, count - 1, CHECKED).astype(np.int64)


def greedy_codes(dictionary: Any, signal: Any, orthogonal: bool) -> tuple[Any, bool]:
    """One signal's codes, and whether each step's best atom led by enough for float32 to tell."""
    codes, support, is_clear = np.zeros(len(dictionary)), [], True
    for _ in range(STEPS):
        correlations = dictionary @ (signal - codes @ dictionary)
        second, best = np.argsort(np.abs(correlations))[-2:]
        is_clear &= bool(abs(correlations[second]) < (1 - 1e-5) * abs(correlations[best]))
        support.append(best)
        if orthogonal:
            codes[support] = np.linalg.lstsq(dictionary[support].T, signal)[0]
        else:
            codes[best] += correlations[best]
    return codes, is_clear


def greedy_error(dictionary: Any, signals: Any, codes: Any, orthogonal: bool) -> float:
    wide = dictionary.astype(np.float64)
    expected, is_clear = map(np.array, zip(*(greedy_codes(wide, y, orthogonal) for y in signals), strict=True))
    return float(np.abs(codes - expected)[is_clear].max() / np.abs(expected).max())


def fista_step(xp: Any, dictionary: Any, signals: Any, x: Any, z: Any, t: Any, step: Any) -> tuple[Any, Any, Any]:
    """With each signal's own restarts, in any array library."""
    moved = z + step * ((signals - z @ dictionary) @ dictionary.T)
    new = moved - xp.clip(moved, -step * PENALTY, step * PENALTY)
    t = xp.where(((z - new) * (new - x)).sum(1) > 0, 1.0, t)
    next_t = (1 + xp.sqrt(1 + 4 * t * t)) / 2
    return new, new + ((t - 1) / next_t)[:, None] * (new - x), next_t


def fista_error(dictionary: Any, signals: Any, codes: Any, step: float) -> float:
    wide = dictionary.astype(np.float64)
    x = z = np.zeros(codes.shape)
    t = np.ones(len(codes))
    for _ in range(ITERATIONS):
        x, z, t = fista_step(np, wide, signals, x, z, t, step)
    return float(np.abs(codes - x).max() / np.abs(x).max())
