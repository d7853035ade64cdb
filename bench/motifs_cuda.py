"""Scanning both strands of DNA on a GPU, against CuPy kernels that look up four bases at once."""

from typing import Any

import cupy
import motifs_common as common
from measure import Row, Work

INPUTS = "raw uint8 b, raw float32 tables"
SCORES = f"""
    float forward = 0, reverse = 0;
    for (int k = 0; k < {common.WIDTH}; k += 4) {{
        const int word = k / 4 * 625 + ((b[i + k] * 5 + b[i + k + 1]) * 5 + b[i + k + 2]) * 5 + b[i + k + 3];
        forward += tables[2 * word];
        reverse += tables[2 * word + 1];
    }}
"""
SCAN = cupy.ElementwiseKernel(
    INPUTS,
    "float32 score, int8 strand",
    SCORES + "score = fmaxf(forward, reverse); strand = forward < reverse ? -1 : !isinf(forward);",
)
MARK = cupy.ElementwiseKernel(INPUTS, "bool mark", SCORES + f"mark = fmaxf(forward, reverse) >= {common.THRESHOLD}f;")


def scan(bases: Any, tables: Any) -> Any:
    return SCAN(bases, tables, size=len(bases) - common.WIDTH + 1)


def hits(bases: Any, tables: Any) -> Any:
    """It lists only the positions."""
    return cupy.flatnonzero(MARK(bases, tables, size=len(bases) - common.WIDTH + 1))


def row(op: str, peer: Any) -> Row:
    def peers(bases: Any, tables: Any) -> dict[str, Work]:
        return {"CuPy": lambda: peer(bases, tables)}

    return Row(1, lambda odd: common.case(op, odd, cupy.asarray, peers))


ROWS = {"motif-scan": row("scan", scan), "motif-hits": row("hits", hits)}
