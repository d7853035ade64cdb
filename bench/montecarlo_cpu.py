"""The Monte Carlo plugin's row on the CPU."""

import math

import numba
import numpy as np
from cpu_rows import parallel
from measure import Case, Row
from montecarlo_common import RATE, SPOT, STEPS, STRIKE, VOL, asian


def asian_loop(paths: int) -> float:
    drift, spread, paid = np.float32((RATE - VOL * VOL / 2) / STEPS), np.float32(VOL * STEPS**-0.5), 0.0
    for _path in numba.prange(paths):
        x, total = np.float32(0), np.float32(0)
        for _ in range(STEPS):
            x += drift + spread * np.float32(np.random.standard_normal())
            total += np.exp(x)
        paid += max(SPOT * float(total) / STEPS - STRIKE, 0.0)
    return math.exp(-RATE) * paid / paths


def asian_row(odd: bool) -> Case:
    paths, loop = 2**16 - 15 * odd, parallel(asian_loop)
    return asian(paths, "cpu", [], {"Numba": lambda: loop(paths)})


ROWS = {"asian": Row(3, asian_row)}
