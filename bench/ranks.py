"""Times two single-threaded MPI ranks against one, through the command. docs/scaling.md has the figures."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS = 9
STEPS: dict[str, dict[str, Any]] = {
    "Monte Carlo": {
        "result": {
            "montecarlo.price": {
                "params": {"spot": 100, "vol": 0.2},
                "steps": 252,
                "paths": 2**24,
                "payoff": "lambda average: max(average - 100, 0)",
            }
        }
    },
    "ELM": {
        "x": {"load": "x.npy"},
        "y": {"load": "y.npy"},
        "result": {"elm.fit": {"x": "x", "y": "y", "neurons": 1024}},
    },
}


def seconds(ranks: int, pipeline: Path) -> float:
    """Of the op, its traffic included, as the command's profile gives it."""
    launcher = ["mpirun", "--allow-run-as-root", "-n", str(ranks), "--bind-to", "core"]
    command = ["kiln", "run", str(pipeline), "--device", "cpu", "--threads", "1", "--profile"]
    profile = subprocess.run([*launcher, *command], check=True, capture_output=True, text=True).stderr
    return next(float(line.split()[-2]) for line in profile.splitlines() if line.startswith("result")) / 1e3


def main() -> None:
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        np.save(folder / "x.npy", rng.standard_normal((2**19, 128), np.float32))
        np.save(folder / "y.npy", rng.standard_normal((2**19, 10), np.float32))
        print("| work | one rank, s | two ranks, s | ratio |\n|---|---|---|---|")
        for work, steps in STEPS.items():
            pipeline = folder / "pipeline.yaml"
            pipeline.write_text(json.dumps({"kiln": 1, "dtype": "float32", "steps": steps}))
            one, two = np.min([[seconds(ranks, pipeline) for ranks in (1, 2)] for _ in range(ROUNDS)], 0)
            print(f"| {work} | {one:.2f} | {two:.2f} | {one / two:.2f} |", flush=True)


if __name__ == "__main__":
    main()
