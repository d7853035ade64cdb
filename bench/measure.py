"""What a benchmark row is, and how it is timed."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Work = Callable[[], Any]
ROUNDS, TIMINGS = 3, 7


@dataclass
class Case:
    """One size of one row."""

    kiln: Work
    peers: dict[str, Work]
    # The error of a result against float64, relative to the largest value, and the most that it may be.
    error: Callable[[Any], float]
    tolerance: float
    # In any unit, to compare the two sizes by.
    work: float
    # The bytes that it must move, if memory bounds it.
    moved: int = 0
    # Calls for each wait; 0 picks 10 for work under a millisecond, and otherwise 1.
    batch: int = 0
    # In each round. Long work needs fewer.
    timings: int = TIMINGS
    # Gives kiln's time in seconds, for a row that is timed in another process.
    timed_elsewhere: Callable[[], float] | None = None
    # For kiln and its peers alike. A call of microseconds can take longer after its thread has moved.
    stays_on_one_core: bool = False


@dataclass
class Row:
    must: float
    # Takes whether to make the neighbour of odd size.
    make: Callable[[bool], Case]


def relative_error(actual: Any, expected: Any) -> float:
    if isinstance(expected, tuple):
        return max(relative_error(part, wanted) for part, wanted in zip(actual, expected, strict=True))
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """Holds this thread there, and the processes that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def timings(work: Work, wait: Callable[[Any], None], batch: int = 0, count: int = TIMINGS) -> list[float]:
    """Seconds for one warm call. `wait` takes the last result, and returns once the device is idle."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            work()
        wait(work())
        return (time.perf_counter() - start) / calls

    warm = min((timed(1) for _ in range(count // 2)), default=1.0)
    batch = batch or (10 if warm < 1e-3 else 1)
    return [timed(batch) for _ in range(count)]
