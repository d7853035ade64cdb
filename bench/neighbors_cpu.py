"""Neighbours, distances and k-means on a CPU, against scikit-learn, SciPy and PyTorch."""

from typing import Any

import kiln
import neighbors_common as common
import numpy as np
import torch
from measure import Case, Row, relative_error
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors


def torch_knn(x: Any, queries: Any, block: int = 8192) -> Any:
    """In blocks that stay in the cache. It leaves out the queries' own lengths, which change no order."""
    lengths = x.square().sum(1)
    parts = [
        torch.addmm(lengths[at : at + block], queries, x[at : at + block].T, alpha=-2).topk(
            common.NEIGHBOURS, largest=False
        )
        for at in range(0, len(x), block)
    ]
    least, places = torch.cat([part.values for part in parts], 1).topk(common.NEIGHBOURS, largest=False)
    indices = torch.cat([part.indices + i * block for i, part in enumerate(parts)], 1).gather(1, places)
    return indices, (least + queries.square().sum(1, keepdim=True)).sqrt()


def knn(odd: bool) -> Case:
    x, queries = common.knn_problem(100_000, odd)
    fitted = NearestNeighbors(n_neighbors=common.NEIGHBOURS, algorithm="brute").fit(x)
    return Case(
        lambda: kiln.call("neighbors.knn", x=x, queries=queries, k=common.NEIGHBOURS),
        {
            "scikit-learn": lambda: fitted.kneighbors(queries),
            "PyTorch": lambda: torch_knn(torch.from_numpy(x), torch.from_numpy(queries)),
        },
        lambda found: common.knn_error(x, queries, np.asarray(found.indices), np.asarray(found.distances)),
        1e-6,
        x.size * len(queries),
        timings=3,
    )


def distances(metric: str, odd: bool) -> Case:
    x, y = common.normal((2000 - 3 * odd, 128 - odd), (4000 - 17 * odd, 128 - odd))
    power = 2 if metric == "euclidean" else 1
    return Case(
        lambda: kiln.call("neighbors.distances", x=x, y=y, metric=metric).distances,
        {
            "scikit-learn": lambda: pairwise_distances(x, y, metric=metric),
            "PyTorch": lambda: torch.cdist(torch.from_numpy(x), torch.from_numpy(y), power),
        },
        lambda found: relative_error(np.asarray(found)[::50], cdist(x[::50], y, metric)),
        1e-6,
        x.size * len(y),
        timings=3,
    )


def kmeans(odd: bool) -> Case:
    x, start = common.kmeans_problem(100_000, odd)
    peer = KMeans(len(start), init=start, max_iter=common.ITERATIONS, tol=0)
    return Case(
        lambda: kiln.call("neighbors.kmeans", x=x, start=start, max_iter=common.ITERATIONS, tol=0),
        {"scikit-learn": lambda: peer.fit(x)},
        lambda found: common.kmeans_error(x, start, found.inertia),
        1e-4,
        x.size * len(start),
        timings=3,
    )


ROWS = {
    "knn": Row(1, knn),
    "distances": Row(1, lambda odd: distances("euclidean", odd)),
    "distances-l1": Row(1, lambda odd: distances("cityblock", odd)),
    "kmeans": Row(1, kmeans),
}
