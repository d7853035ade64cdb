"""The calls that made tests/fixtures/records. Run as a script, it writes the files that are missing, and no others."""

import threading
from pathlib import Path

import kiln
import numpy as np

RECORDS = Path(__file__).resolve().parents[1] / "fixtures/records"

# None of this is random, since a checkpoint is only taken up by a call with the same bits.
W, H = np.arange(24.0).reshape(12, 2) * 7 % 5, np.array([[3.0, 0, 1, 2, 0], [0, 2, 1, 0, 4]])
V = W @ H
START = {"w": 1 + np.arange(24.0).reshape(12, 2) % 3, "h": 1 + np.arange(10.0).reshape(2, 5) % 4}
LONG_FIT = {"v": V + np.arange(60.0).reshape(12, 5) % 7, "solver": "mu", "max_iter": 200, "tol": 0, **START}
CORNERS = np.array([[0.0, 0], [8, 0], [0, 8]])
POINTS = (CORNERS[:, None] + [[1, 0], [-1, 0], [0, 1], [0, -1]]).reshape(12, 2)
NAMES = np.repeat(["home", "east", "north"], 4)
LINE = np.array([[1.0, 0], [1, 1], [1, 2], [1, 3]])
PATTERN = np.array([[[1.0], [0], [2]], [[0], [3], [1]]])
BEATS = np.array([1.0, 0, 0, 2, 0, 0])
SOUND = PATTERN[0] * BEATS + PATTERN[1] * np.roll(BEATS, 1)
NETWORK = ["nn.Dense(2, 8, ramp)", "nn.Dense(8, 3, softmax)"]
TRAINING = {"x": POINTS / 8, "y": np.arange(12) // 4, "loss": "nn.cross_entropy", "learning_rate": 0.05}

# By kind and version.
CALLS = {
    "elm-1": ("elm.fit", {"x": POINTS, "y": NAMES, "task": "classify", "neurons": 8, "activation": ["ramp", "rbf_l2"]}),
    "estimate.least_squares-1": (
        "estimate.least_squares",
        {"residual": "lambda z, a: a @ z - [1, 3, 5, 7]", "params": {"a": LINE}, "start": [0, 0]},
    ),
    "estimate.optimal-1": (
        "estimate.optimal",
        {"forward": "lambda z: z", "y": [2, 4], "noise_variance": 1, "prior": [0, 0], "prior_variance": 1},
    ),
    "figure-1": ("plot.line", {"y": [0, 1, 4], "title": "Squares", "width": 200, "height": 150}),
    "itemsets.apriori-1": (
        "itemsets.apriori",
        {"transactions": [["bread", "jam"], ["bread", "jam"], ["bread"], ["tea"]], "min_support": 0.5},
    ),
    "neighbors.kmeans-1": ("neighbors.kmeans", {"x": POINTS, "start": CORNERS + 1}),
    "neighbors.vectors-1": ("neighbors.load_vectors", {"path": str(RECORDS.parents[2] / "samples/data/words.vec")}),
    "nmf-1": ("nmf.fit", {"v": V, "w": W, "h": H, "loss": "lambda v, estimate: (v - estimate) ** 2", "max_iter": 10}),
    "nmf.convolutive-1": ("nmf.convolutive", {"v": SOUND, "w": PATTERN, "fixed": "w", "max_iter": 500}),
    "nmf.kernel-1": ("nmf.kernel", {"x": POINTS, "rank": 3, "budget": CORNERS, "kernel": "bell"}),
    "nmf.semi-1": ("nmf.semi", {"x": POINTS.T - 3, "rank": 3}),
    "nn-1": ("nn.fit", {"network": NETWORK, "epochs": 100, **TRAINING}),
    "pursuit.dictionary-1": ("pursuit.learn", {"signals": np.vstack([H, -2 * H]), "dictionary": H + 0.5, "k": 1}),
    "pursuit.sparse_pca-1": ("pursuit.sparse_pca", {"covariance": [[3, 0, 2], [0, 1, 0], [2, 0, 3]], "k": 2}),
}


def stop_midway(path):
    """Cancels a fit once its checkpoint holds a quarter of the work."""

    def watch():
        while not path.exists() or np.load(path).get("states/arr_0/arr_1/done", 200) < 50:
            pass
        kiln.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        kiln.call("nmf.fit", **LONG_FIT, checkpoint=str(path), checkpoint_every=0, seed=1, device="cpu")
    except kiln.Error:
        assert "states" in kiln.load(path)
    else:
        path.unlink()
        raise SystemExit("the fit ended before it was cancelled; try again")


if __name__ == "__main__":
    # The tests do not define these, so the records must carry them.
    kiln.define("ramp", "lambda z: max(z, z / 10)")
    kiln.define("bell", "lambda x, y: exp(-sum(square(x - y)) / 8)")
    for name, (op, inputs) in CALLS.items():
        if not (RECORDS / f"{name}.npz").exists():
            kiln.save(RECORDS / f"{name}.npz", kiln.call(op, **inputs, seed=1, device="cpu"))
    if not (RECORDS / "checkpoint-1.npz").exists():
        stop_midway(RECORDS / "checkpoint-1.npz")
