"""The Apriori row's data, and Apriori on bitsets in NumPy, which is its check and the frame of its peers."""

from collections.abc import Callable
from typing import Any

import kiln
import numpy as np
from measure import Case, Work

MIN_SUPPORT = 0.005
# Takes the bitsets and a row of items for each candidate, and gives their counts.
Counter = Callable[[Any, Any], Any]


def problem(odd: bool) -> Any:
    """Baskets of about 11 items: parts of a few of 100 patterns, and others at random."""
    transactions, items = (100_000 - 9, 499) if odd else (100_000, 500)
    rng = np.random.default_rng(0)
    held = rng.random((transactions, items), np.float32) < 0.004
    for _ in range(100):
        rows, pattern = np.flatnonzero(rng.random(transactions) < 0.02), rng.choice(items, rng.integers(2, 9), False)
        held[np.ix_(rows, pattern)] |= rng.random((len(rows), len(pattern))) < 0.9
    return held


def pack(held: Any) -> Any:
    return np.ascontiguousarray(np.packbits(np.pad(held, ((0, -len(held) % 64), (0, 0))), 0).T).view(np.uint64)


def count_in_numpy(bits: Any, candidates: Any) -> Any:
    pieces = np.array_split(candidates, len(candidates) // 32 + 1)
    return np.concatenate([np.bitwise_count(np.bitwise_and.reduce(bits[piece], 1)).sum(1) for piece in pieces])


def joined(sets: Any) -> Any:
    """The union of each pair of sorted rows that differ only in their last item."""
    group = np.cumsum(np.r_[True, (sets[1:, :-1] != sets[:-1, :-1]).any(1)])
    later = np.searchsorted(group, group, "right") - np.arange(len(sets)) - 1
    first = np.repeat(np.arange(len(sets)), later)
    second = first + 1 + np.arange(len(first)) - (np.cumsum(later) - later)[first]
    return np.column_stack((sets[first], sets[second, -1]))


def apriori(bits: Any, transactions: int, count: Counter) -> list[tuple[Any, Any]]:
    """The itemsets of each length, and their counts."""
    levels, candidates = [], np.arange(len(bits), dtype=np.int32)[:, None]
    while len(candidates):
        counts = count(bits, candidates)
        is_frequent = counts / transactions >= MIN_SUPPORT
        levels.append((candidates[is_frequent], counts[is_frequent]))
        candidates = joined(candidates[is_frequent]) if is_frequent.any() else candidates[:0]
    return levels


def error(held: Any, model: Any) -> float:
    levels = apriori(pack(held), len(held), count_in_numpy)
    expected = [(items.tolist(), count) for level in levels for items, count in zip(*level, strict=True)]
    rows = zip(np.asarray(model.members), np.asarray(model.table["count"]), strict=True)
    return float([(items[items >= 0].tolist(), count) for items, count in rows] != expected)


def case(odd: bool, place: Callable[[Any], Any], peers: Callable[[Any], dict[str, Work]]) -> Case:
    held = problem(odd)
    placed = place(held)
    return Case(
        lambda: kiln.call("itemsets.apriori", transactions=placed, min_support=MIN_SUPPORT),
        peers(placed),
        lambda model: error(held, model),
        0,
        held.size,
        timings=1,
    )
