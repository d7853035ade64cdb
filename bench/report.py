"""The benchmarks' table, and its place in docs/performance.md."""

import importlib.metadata
import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"
HEADER = """\
| row | kiln, ms | fastest peer, ms | ratio | must | goal | limit | odd size | peak, MB | error |
|---|---|---|---|---|---|---|---|---|---|"""
PEERS = {
    "cpu": ["numpy", "scipy", "numexpr", "numba", "jax", "torch", "scikit-learn", "hpelm", "spams-bin", "pandas"],
    "cuda": ["torch", "cupy-cuda13x", "jax"],
}
# A goal of 0 is to reach the limit.
GOALS = {
    "cpu": {
        "branch": 2, "options": 3, "options-cpp": 3, "new-formula": 2.2, "sum-sqrt": 1.5, "random-walk": 4, "asian": 5,
        "elm": 2, "nmf": 1.5, "nmf-kl": 5, "omp": 2,
    },
    "cuda": {
        "branch": 0, "branch16": 0, "options": 0, "options-cpp": 0, "call": 2.5, "call-python": 1.8, "new-formula": 2.2,
        "sum-sqrt": 5, "random-walk": 6, "cumsum": 1.4, "softmax": 0, "short-rows": 0, "stencil": 0, "sort": 1.2,
        "pairwise": 2, "nbody": 7, "asian": 7, "greeks": 25, "elm": 7, "elm64": 2.6, "nmf": 2.5, "nmf-kl": 4, "mp": 12,
        "omp": 16, "fista": 3, "knn": 8,
    },
}  # fmt: skip


@dataclass
class Result:
    name: str
    must: float
    seconds: float
    # The odd size's, for the same work.
    odd_seconds: float
    peers: dict[str, float]
    share_of_limit: float | None
    peak_bytes: int
    error: float


def digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def line_for(result: Result, device: str) -> str:
    peer = ratio = ""
    if result.peers:
        fastest = min(result.peers, key=lambda name: result.peers[name])
        peer, times = f"{fastest} {digits(1e3 * result.peers[fastest])}", result.peers[fastest] / result.seconds
        ratio = f"**{times:.2f}**" if times < result.must else f"{times:.2f}"
    goal = GOALS[device].get(result.name)
    cells = [
        result.name,
        digits(1e3 * result.seconds),
        peer,
        ratio,
        f"{result.must:g}",
        "" if goal is None else f"{goal:g}" if goal else "the limit",
        f"{result.share_of_limit:.0%}" if result.share_of_limit else "",
        f"{result.odd_seconds / result.seconds:.2f}",
        digits(result.peak_bytes / 1e6),
        f"{result.error:.0e}" if result.error else "0",
    ]
    return "| " + " | ".join(cells) + " |"


def caption(device: str) -> str:
    """The command, the hardware and the versions."""
    import kiln

    found = {finding.name: finding.detail for finding in kiln.diagnose()}
    if device == "cuda":
        machine = f"{found['cuda:0']}; {found['GPU compiler']}"
    else:
        model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
        machine = (
            f"{model}, {found['cpu']}; {found['CPU compiler'].split(',')[0]}; {' '.join(found['OpenBLAS'].split()[:2])}"
        )
    installed = {package.name.lower(): package.version for package in importlib.metadata.distributions()}
    peers = ", ".join(f"{name} {installed[name]}" for name in PEERS[device] if name in installed)
    return f"`make bench DEVICE={device}` on {machine}. The peers are {peers}."


def marks(device: str) -> tuple[str, str]:
    return f"<!-- {device} -->\n", f"<!-- end of {device} -->\n"


def ratios(device: str) -> dict[str, float]:
    """Those that the page has, by row."""
    start, end = marks(device)
    table = PAGE.read_text().split(start)[1].split(end)[0]
    rows = re.findall(r"^\| (\S+) \|[^|]*\|[^|]*\| \**([\d.]+)", table, re.MULTILINE)
    return {name: float(ratio) for name, ratio in rows}


def write(device: str, lines: dict[str, str], order: list[str]) -> None:
    """Replaces the device's table. It keeps the other rows only if they are from the same machine and peers."""
    start, end = marks(device)
    before, rest = PAGE.read_text().split(start)
    table, after = rest.split(end)
    if table.startswith(caption(device)):
        lines = {line.split()[1]: line for line in table.splitlines() if line.startswith("| ")} | lines
    rows = "".join(lines[name] + "\n" for name in order if name in lines)
    PAGE.write_text(f"{before}{start}{caption(device)}\n\n{HEADER}\n{rows}\n{end}{after}")
