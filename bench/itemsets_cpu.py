"""Frequent itemsets on a CPU, against mlxtend, and against bitsets counted by Numba."""

from typing import Any

import itemsets_common as common
import numba
import numpy as np
import pandas as pd
from measure import Row, Work
from mlxtend import frequent_patterns


def popcount_signature(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


def pack_loops(held: Any) -> Any:
    bits = np.zeros(((len(held) + 63) // 64, held.shape[1]), np.uint64)
    for word in numba.prange(len(bits)):
        for bit in range(min(64, len(held) - 64 * word)):
            own, row = bits[word], held[64 * word + bit]
            for item in range(len(row)):
                own[item] |= np.uint64(row[item]) << np.uint64(bit)
    return bits.T.copy()


def count_loops(bits: Any, candidates: Any) -> Any:
    counts = np.zeros(len(candidates), np.int64)
    for piece in numba.prange((len(candidates) + 255) // 256):
        shared = np.empty_like(bits[0])
        for c in range(256 * piece, min(256 * piece + 256, len(candidates))):
            if c == 256 * piece or not np.array_equal(candidates[c, :-1], candidates[c - 1, :-1]):
                shared[:] = ~np.uint64(0)
                for item in candidates[c, :-1]:
                    shared &= bits[item]
            last, total = bits[candidates[c, -1]], np.uint64(0)
            for word in range(len(last)):
                total += popcount(shared[word] & last[word])
            counts[c] = total
    return counts


popcount = numba.extending.intrinsic(popcount_signature)
pack, count = (numba.njit(parallel=True)(loops) for loops in (pack_loops, count_loops))


def peers(held: Any) -> dict[str, Work]:
    table = pd.DataFrame(held)
    return {
        # Without low_memory it needs a bool for each candidate and transaction.
        "mlxtend": lambda: frequent_patterns.apriori(table, common.MIN_SUPPORT, low_memory=True),
        "Numba": lambda: common.apriori(pack(held), len(held), count),
    }


ROWS = {"apriori": Row(1, lambda odd: common.case(odd, np.asarray, peers))}
