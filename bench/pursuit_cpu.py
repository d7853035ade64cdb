"""Orthogonal matching pursuit on a CPU, against SPAMS. Both give sparse codes."""

import kiln
import pursuit_common as common
import spams
from measure import Case, Row


def omp(odd: bool) -> Case:
    dictionary, signals = common.problem(10_000, odd)
    rows = common.checked_rows(len(signals))
    return Case(
        lambda: kiln.call("pursuit.omp", dictionary=dictionary, signals=signals, k=common.STEPS, format="csr").codes,
        # It takes columns, so these transposes are the layout that it wants.
        {"SPAMS": lambda: spams.omp(signals.T, dictionary.T, L=common.STEPS)},
        lambda codes: common.greedy_error(dictionary, signals[rows], codes[rows].toarray(), orthogonal=True),
        1e-5,
        signals.size * len(dictionary),
    )


ROWS = {"omp": Row(1, omp)}
