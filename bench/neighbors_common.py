"""The neighbors rows' data, and their checks against float64."""

from typing import Any

import numpy as np
from measure import relative_error
from scipy.spatial.distance import cdist

NEIGHBOURS, CLUSTERS, ITERATIONS = 10, 100, 20


def normal(*shapes: tuple[int, int]) -> list[Any]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def knn_problem(points: int, odd: bool) -> list[Any]:
    return normal((points - 17 * odd, 128 - odd), (1000 - 3 * odd, 128 - odd))


def knn_error(x: Any, queries: Any, indices: Any, distances: Any) -> float:
    """Of the distances given, and of those to the rows given, for some of the queries."""
    rows = np.linspace(0, len(queries) - 1, 25).astype(np.int64)
    exact = cdist(queries[rows], x)
    least = np.sort(np.partition(exact, NEIGHBOURS)[:, :NEIGHBOURS])
    return relative_error((distances[rows], np.take_along_axis(exact, indices[rows], 1)), (least, least))


def kmeans_problem(points: int, odd: bool) -> tuple[Any, Any]:
    """Points with no clusters, which keep every iteration busy, and centres to start from."""
    (x,) = normal((points - 17 * odd, 64 - odd))
    return x, x[: CLUSTERS - odd].copy()


def kmeans_error(x: Any, start: Any, inertia: float) -> float:
    from sklearn.cluster import KMeans

    exact = KMeans(len(start), init=start.astype(float), max_iter=ITERATIONS, tol=0).fit(x.astype(float))
    return relative_error(inertia, exact.inertia_)
