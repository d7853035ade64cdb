"""Frequent itemsets on a GPU, against bitsets that CuPy kernels pack and count."""

from typing import Any

import cupy
import itemsets_common as common
import numpy as np
from measure import Row, Work

PACK = cupy.ElementwiseKernel(
    "raw bool held, int64 rows, int64 items",
    "uint64 word",
    """const long long first = i / items * 64;
    word = 0;
    for (int k = 0; k < 64 && first + k < rows; ++k)
        word |= (unsigned long long)held[(first + k) * items + i % items] << k;""",
)
# A warp for each candidate.
COUNT = cupy.RawKernel(
    """extern "C" __global__ void count(const unsigned long long* bits, int words, const int* sets, int length,
                                        int* counts) {
        int total = 0;
        for (int word = threadIdx.x; word < words; word += 32) {
            unsigned long long all = ~0ull;
            for (int k = 0; k < length; ++k) all &= bits[sets[blockIdx.x * length + k] * words + word];
            total += __popcll(all);
        }
        for (int step = 16; step > 0; step /= 2) total += __shfl_down_sync(~0u, total, step);
        if (threadIdx.x == 0) counts[blockIdx.x] = total;
    }""",
    "count",
)


def count(bits: Any, candidates: Any) -> Any:
    sets, counts = cupy.asarray(candidates, np.int32, "C"), cupy.empty(len(candidates), np.int32)
    COUNT((len(sets),), (32,), (bits, np.int32(bits.shape[1]), sets, np.int32(sets.shape[1]), counts))
    return counts.get()


def apriori(held: Any) -> Any:
    rows, items = held.shape
    bits = PACK(held, rows, items, size=(rows + 63) // 64 * items).reshape(-1, items).T.copy()
    return common.apriori(bits, rows, count)


def peers(held: Any) -> dict[str, Work]:
    return {"CuPy": lambda: apriori(held)}


ROWS = {"apriori": Row(1, lambda odd: common.case(odd, cupy.asarray, peers))}
