"""Training an ELM on Fashion-MNIST (Zalando SE, MIT licence), against hpelm. Debian's dataset-fashion-mnist has it."""

import gzip
from pathlib import Path
from typing import Any

import hpelm
import kiln
import numpy as np
from measure import Case, Row

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def images_and_labels(part: str) -> tuple[Any, Any]:
    images, labels = (
        np.frombuffer(gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes())[header:], np.uint8)
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(len(labels), -1).astype(np.float32), labels.copy()


def fit(odd: bool) -> Case:
    (x, y), neurons = images_and_labels("train"), 4096 - 3 * odd
    scaled, one_hot = (x - x.mean(0)) / 255, np.eye(10, dtype=np.float32)[y]

    def by_hpelm() -> Any:
        """Its batches are as long as suits it best."""
        model = hpelm.ELM(x.shape[1], 10, classification="c", precision="single", batch=10_000, norm=30.0)
        model.add_neurons(neurons, "tanh")
        model.train(scaled, one_hot, "c")
        return model.nnet.get_B()

    def misses(model: Any) -> float:
        images, labels = images_and_labels("t10k")
        return float(1 - kiln.call("elm.evaluate", model=model, x=images, y=labels).accuracy)

    return Case(
        lambda: kiln.call("elm.fit", x=x, y=y, task="classify", neurons=neurons),
        {"hpelm": by_hpelm},
        misses,
        0.13,
        neurons**2,
        timings=1,
    )


ROWS = {"elm": Row(1.1, fit)}
