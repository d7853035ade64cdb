"""Times kiln alone on the rows at other sizes and in float64, to show cliffs. It checks no result."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import formulas
import kiln
import measure
from report import digits


@dataclass
class Size:
    # Of the row's own work on a GPU.
    share: float
    dtype: str = "float32"
    is_odd: bool = False
    device: str = "cuda"

    def of(self, count: int, axes: int = 1) -> int:
        """`count`, where that many axes grow together."""
        return max(round(count * self.share ** (1 / axes)), 16) | self.is_odd

    def uniform(self, *shape: int) -> Any:
        return kiln.eval("uniform(0.1, 1, shape)", shape=shape, dtype=self.dtype, device=self.device)

    def formula(self, text: str, *arguments: Any) -> measure.Work:
        """A tuple stands for a random array of that shape."""
        function, given = kiln.Function(text), [self.uniform(*a) if isinstance(a, tuple) else a for a in arguments]
        return lambda: function(*given, dtype=self.dtype, device=self.device)

    def op(self, name: str, **inputs: Any) -> measure.Work:
        given = {key: self.uniform(*value) if isinstance(value, tuple) else value for key, value in inputs.items()}
        return lambda: kiln.call(name, dtype=self.dtype, device=self.device, **given)


def asian(size: Size, *greeks: str) -> measure.Work:
    payoff, params = "lambda average: max(average - 100, 0)", {"spot": 100, "vol": 0.2}
    return size.op("montecarlo.price", params=params, steps=252, paths=size.of(2**22), payoff=payoff, greeks=[*greeks])


def nmf(size: Size, loss: str) -> measure.Work:
    n, m = size.of(20_000, 2), size.of(10_000, 2)
    return size.op("nmf.fit", v=(n, m), w=(n, 32), h=(32, m), loss=loss, solver="mu", max_iter=10, tol=0)


def pursuit(size: Size, op: str, count: int, **inputs: Any) -> measure.Work:
    shapes = {"dictionary": (1024 - size.is_odd, 256 - size.is_odd), "signals": (size.of(count), 256 - size.is_odd)}
    arrays = {name: kiln.eval("x - 0.55", x=size.uniform(*shape)) for name, shape in shapes.items()}
    return size.op(f"pursuit.{op}", **arrays, **inputs)


ROWS: dict[str, Callable[[Size], measure.Work]] = {
    "branch": lambda s: s.formula(formulas.BRANCH, (s.of(8192, 2),) * 2, (s.of(8192, 2),)),
    "options": lambda s: s.formula(formulas.OPTIONS, *[(s.of(4_000_000),)] * 3, formulas.RATE, formulas.VOLATILITY),
    "sum-sqrt": lambda s: s.formula(formulas.SUM_SQRT, s.of(10**7)),
    "random-walk": lambda s: s.formula(formulas.RANDOM_WALK, s.of(10**6)),
    "cumsum": lambda s: s.formula(formulas.CUMSUM, (s.of(2**26),)),
    "softmax": lambda s: s.formula(formulas.SOFTMAX, (s.of(16384, 2), s.of(4096, 2))),
    "short-rows": lambda s: s.formula(formulas.ROW_SUMS, (s.of(2**24), 4)),
    "stencil": lambda s: s.formula(formulas.STENCIL, (s.of(8192, 2),) * 2),
    "sort": lambda s: s.formula(formulas.SORT, (s.of(2**26),)),
    "pairwise": lambda s: s.formula(formulas.PAIRWISE, *[(s.of(10**5, 2), 3)] * 2, 2.0),
    "nbody": lambda s: s.formula(formulas.NBODY, (s.of(65536, 2), 3), (s.of(65536, 2),), formulas.SOFTENING),
    "asian": asian,
    "greeks": lambda s: asian(s, "spot", "vol"),
    "elm": lambda s: s.op("elm.fit", x=(s.of(2**20), 128), y=(s.of(2**20), 10), neurons=4096 - s.is_odd),
    "nmf": lambda s: nmf(s, "frobenius"),
    "nmf-kl": lambda s: nmf(s, "kl"),
    "mp": lambda s: pursuit(s, "mp", 10**5, k=16),
    "omp": lambda s: pursuit(s, "omp", 10**5, k=16),
    "fista": lambda s: pursuit(s, "fista", 10**4, penalty=0.05, tol=0, max_iter=200),
    "knn": lambda s: s.op("neighbors.knn", x=(s.of(10**6), 128 - s.is_odd), queries=(1000, 128 - s.is_odd), k=10),
}
SIZES = {
    "1/10,000": Size(1e-4),
    "1/100": Size(0.01),
    "1/10": Size(0.1),
    "as it is": Size(1),
    "odd": Size(1, is_odd=True),
    "10 times": Size(10),
    "float64": Size(1, "float64"),
}
# What stands for a row's own work on a CPU.
CPU_SHARES = {
    "branch": 1 / 4, "options": 1, "sum-sqrt": 1, "random-walk": 1, "cumsum": 1 / 4, "softmax": 1 / 4,
    "short-rows": 1 / 4, "stencil": 1 / 4, "sort": 1 / 64, "pairwise": 1 / 100, "nbody": 1 / 64, "asian": 1 / 64,
    "greeks": 1 / 64, "elm": 1 / 256, "nmf": 1 / 25, "nmf-kl": 1 / 25, "mp": 1 / 10, "omp": 1 / 10, "fista": 1 / 10,
    "knn": 1 / 10,
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("rows", nargs="*", help="default: all")
    arguments = parser.parse_args()
    names = arguments.rows or list(ROWS)
    if unknown := set(names) - set(ROWS):
        parser.error(f"unknown row {unknown.pop()}; there is {', '.join(ROWS)}")
    print("| ms | " + " | ".join(SIZES) + " |\n" + "|---" * (len(SIZES) + 1) + "|")
    for name in names:
        cells, share = [], CPU_SHARES[name] if arguments.device == "cpu" else 1
        for size in SIZES.values():
            work = ROWS[name](replace(size, share=size.share * share, device=arguments.device))
            work()
            cells.append(digits(1e3 * statistics.median(measure.timings(work, lambda _: kiln.synchronize(), count=3))))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
