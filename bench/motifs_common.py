"""The motif rows' data, and their checks against float64."""

from collections.abc import Callable
from typing import Any

import kiln
import numpy as np
from measure import Case, Work

WIDTH, THRESHOLD = 12, 9.0


def problem(odd: bool) -> tuple[Any, Any]:
    """Bases with runs of N, and a matrix that about one window in ten thousand reaches the threshold of."""
    rng = np.random.default_rng(0)
    bases = rng.integers(0, 4, 30_000_000 - 9 * odd, np.uint8)
    bases[rng.integers(0, len(bases) - 100, (1000, 1)) + np.arange(100)] = 4
    return bases, np.log2(4 * rng.dirichlet(np.ones(4), WIDTH - odd)).astype(np.float32)


def strand_matrices(matrix: Any) -> Any:
    """Places x letters x strands."""
    both = np.stack((matrix, matrix[::-1, ::-1]), 2)
    return np.pad(both, ((0, 0), (0, 1), (0, 0)), constant_values=-np.inf)


def word_tables(matrix: Any) -> Any:
    """Words x spellings x strands, for the peers' look-ups of four bases at once. The first base is the top digit."""
    places = np.pad(strand_matrices(matrix), ((0, WIDTH - len(matrix)), (0, 0), (0, 0))).reshape(-1, 4, 5, 2)
    return np.ascontiguousarray(places[:, np.arange(4), np.indices((5,) * 4).reshape(4, -1).T].sum(2))


def reference(bases: Any, matrix: Any) -> Any:
    windows = len(bases) - len(matrix) + 1
    scores = np.zeros((windows, 2))
    for place, row in enumerate(strand_matrices(matrix)):
        scores += row.take(bases[place : place + windows], 0)
    return scores


def scan_error(scores: Any, result: Any) -> float:
    score, strand = (np.asarray(result[name])[: len(scores)] for name in ("score", "strand"))
    best, has_score = scores.max(1), strand != 0
    if not np.array_equal(has_score, best > -np.inf):
        return float("inf")
    of_strand = np.where(strand > 0, scores[:, 0], scores[:, 1])
    errors = [np.abs(own[has_score] - best[has_score]).max() for own in (score, of_strand)]
    return float(np.max(errors) / np.abs(best[has_score]).max())


def hits_error(scores: Any, hits: Any) -> float:
    """A hit that is missing, or should be, counts by its distance from the threshold."""
    at = np.asarray(hits.position), (np.asarray(hits.strand) < 0).astype(int)
    is_wrong = scores >= THRESHOLD
    is_wrong[at] ^= True
    errors = np.concatenate((scores[is_wrong] - THRESHOLD, scores[at] - np.asarray(hits.score)))
    return float(np.abs(errors).max() / THRESHOLD)


def case(op: str, odd: bool, place: Callable[[Any], Any], peers: Callable[[Any, Any], dict[str, Work]]) -> Case:
    """`peers` takes the placed bases and word tables."""
    bases, matrix = problem(odd)
    placed, more = place(bases), {"threshold": THRESHOLD} if op == "hits" else {}
    error = hits_error if op == "hits" else scan_error
    return Case(
        lambda: kiln.call(f"motifs.{op}", sequences=placed, matrix=matrix, **more),
        peers(placed, place(word_tables(matrix))),
        lambda result: error(reference(bases, matrix), result),
        1e-6,
        len(bases) * len(matrix),
        moved=len(bases) * (1 if op == "hits" else 6),
        timings=3,
    )
