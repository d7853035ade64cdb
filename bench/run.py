"""Times kiln and its peers, checks kiln's results, and prints a table. docs/performance.md has the method."""

import argparse
import collections
import contextlib
import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import measure
import report


class WrongResultError(Exception):
    pass


def check(case: measure.Case) -> tuple[int, float]:
    """kiln's peak bytes, and its error, which must be within the case's tolerance."""
    import kiln

    kiln.stats(reset=True)
    result = case.kiln()
    peak, error = kiln.stats().peak_bytes, case.error(result)
    if not error <= case.tolerance:
        raise WrongResultError(f"wrong: the error is {error:.2g}, and may be {case.tolerance:.2g}")
    return peak, error


def time_in_turns(case: measure.Case, neighbour: measure.Case, rows: Any, with_peers: bool) -> dict[str, list[float]]:
    """A busy spell on the machine then falls on all of them."""
    times: dict[str, list[float]] = collections.defaultdict(list)
    for _ in range(measure.ROUNDS):
        for who, own in (("kiln", case), ("odd", neighbour)):
            times[who] += (
                [own.timed_elsewhere()]
                if own.timed_elsewhere
                else measure.timings(own.kiln, rows.wait, own.batch, own.timings)
            )
        for who, work in case.peers.items() if with_peers else ():
            times[who] += measure.timings(work, rows.wait, case.batch, case.timings)
    return times


def run_row(name: str, row: measure.Row, rows: Any, copy_rate: float, with_peers: bool) -> report.Result:
    neighbour, case = row.make(True), row.make(False)
    check(neighbour)
    peak, error = check(case)
    with measure.on_one_core() if case.stays_on_one_core else contextlib.nullcontext():
        times = time_in_turns(case, neighbour, rows, with_peers)
    peers = {who: rows.summary(own) for who, own in times.items()}
    seconds, odd_seconds = peers.pop("kiln"), peers.pop("odd") * case.work / neighbour.work
    print(f"{name}: " + ", ".join(f"{peer} {1e3 * time:.4g}" for peer, time in peers.items()), file=sys.stderr)
    share = case.moved / copy_rate / seconds if case.moved else None
    return report.Result(name, row.must, seconds, odd_seconds, peers, share, peak, error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("rows", nargs="*", help="default: all")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--alone", action="store_true", help="time kiln without its peers")
    how.add_argument("--write", action="store_true", help="put the rows into docs/performance.md")
    arguments = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as cache:
        # The libraries read these as they load.
        os.environ.update(
            KILN_CACHE_DIR=cache,
            KILN_DEVICE=arguments.device,
            JAX_PLATFORMS=arguments.device,
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(name, None)
        rows = importlib.import_module("gpu_rows" if arguments.device == "cuda" else "cpu_rows")
        # Each plugin has its rows in a file of its own for each device.
        table = dict(rows.ROWS)
        for path in sorted(Path(__file__).parent.glob(f"*_{arguments.device}.py")):
            table |= importlib.import_module(path.stem).ROWS
        if unknown := set(arguments.rows) - set(table):
            parser.error(f"unknown row {unknown.pop()}; there is {', '.join(table)}")
        copy_rate = rows.copy_rate()
        print(f"A copy moves {copy_rate / 1e9:,.0f} GB/s.\n")
        print(report.HEADER)
        wrong = []
        for name in arguments.rows or table:
            try:
                result = run_row(name, table[name], rows, copy_rate, not arguments.alone)
                line = report.line_for(result, arguments.device)
            except WrongResultError as error:
                line = f"| {name} | {error} |"
                wrong.append(name)
            print(line, flush=True)
            if arguments.device == "cuda":
                rows.release_memory()
            if arguments.write:
                report.write(arguments.device, {name: line}, list(table))
        if wrong:
            sys.exit(f"kiln's result is wrong in {', '.join(wrong)}")


if __name__ == "__main__":
    main()
