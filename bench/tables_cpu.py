"""Reading a CSV file, against pandas."""

import tempfile

import kiln
import numpy as np
import pandas as pd
from cpu_rows import rng
from measure import Case, Row, relative_error


def read(odd: bool) -> Case:
    table = rng.normal(size=(200_000 - 9 * odd, 20 - odd)).round(6)
    file = tempfile.NamedTemporaryFile(suffix=".csv")  # noqa: SIM115
    np.savetxt(file.name, table, "%.6f", ",", header=",".join(f"c{i}" for i in range(table.shape[1])), comments="")
    return Case(
        lambda: kiln.load(file.name),
        {"pandas": lambda: pd.read_csv(file.name).to_numpy()},
        lambda result: relative_error(result, table),
        1e-15,
        table.size,
        timings=3,
    )


ROWS = {"csv": Row(1, read)}
