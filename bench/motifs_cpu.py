"""Scanning both strands of DNA on a CPU, against Numba loops that look up four bases at once."""

from typing import Any

import motifs_common as common
import numba
import numpy as np
from measure import Row, Work

PIECE, WIDTH, THRESHOLD = 8192, common.WIDTH, common.THRESHOLD


def scan_loops(bases: Any, tables: Any, score: Any, strand: Any) -> tuple[Any, Any]:
    for piece in numba.prange((len(score) + PIECE - 1) // PIECE):
        own = slice(piece * PIECE, (piece + 1) * PIECE)
        best, side, b = score[own], strand[own], bases[own.start : own.stop + WIDTH - 1]
        words = np.empty(len(b) - 3, np.uint16)
        for i in range(len(words)):
            words[i] = ((b[i] * 5 + b[i + 1]) * 5 + b[i + 2]) * 5 + b[i + 3]
        for i in range(len(best)):
            first, second, third = words[i], words[i + 4], words[i + 8]
            forward = tables[0, first, 0] + tables[1, second, 0] + tables[2, third, 0]
            reverse = tables[0, first, 1] + tables[1, second, 1] + tables[2, third, 1]
            best[i] = max(forward, reverse)
            side[i] = np.int8(forward > -np.inf) - 2 * np.int8(forward < reverse)
    return score, strand


compiled = numba.njit(parallel=True)(scan_loops)


def scan(bases: Any, tables: Any) -> Any:
    windows = len(bases) - WIDTH + 1
    return compiled(bases, tables, np.empty(windows, np.float32), np.empty(windows, np.int8))


def hits(bases: Any, tables: Any) -> Any:
    """In pieces that stay in the cache. It lists only the better strand of each hit."""
    found = []
    for first in range(0, len(bases) - WIDTH + 1, 2**19):
        score, strand = scan(bases[first : first + 2**19 + WIDTH - 1], tables)
        at = np.flatnonzero(score >= THRESHOLD)
        found.append((first + at, score[at], strand[at]))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


def row(op: str, peer: Any) -> Row:
    def peers(bases: Any, tables: Any) -> dict[str, Work]:
        return {"Numba": lambda: peer(bases, tables)}

    return Row(1, lambda odd: common.case(op, odd, np.asarray, peers))


ROWS = {"motif-scan": row("scan", scan), "motif-hits": row("hits", hits)}
