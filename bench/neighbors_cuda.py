"""Neighbours, distances and k-means on a GPU, against PyTorch (eager and compiled)."""

from collections.abc import Callable
from typing import Any

import kiln
import neighbors_common as common
import torch
from measure import Case, Row, relative_error
from scipy.spatial.distance import cdist


def on_gpu(*arrays: Any) -> list[Any]:
    return [torch.from_numpy(array).cuda() for array in arrays]


def on_host(array: Any) -> Any:
    return torch.from_dlpack(array).cpu().numpy()


def torch_knn(x: Any, queries: Any) -> Any:
    """It leaves out the queries' own lengths, which change no order, until the end."""
    least, indices = torch.addmm(x.square().sum(1), queries, x.T, alpha=-2).topk(common.NEIGHBOURS, largest=False)
    return indices, (least + queries.square().sum(1, keepdim=True)).sqrt()


def knn(odd: bool) -> Case:
    x, queries = common.knn_problem(1_000_000, odd)
    (points, asked), compiled = on_gpu(x, queries), torch.compile(torch_knn, dynamic=False)
    return Case(
        lambda: kiln.call("neighbors.knn", x=points, queries=asked, k=common.NEIGHBOURS),
        {"PyTorch": lambda: torch_knn(points, asked), "PyTorch compiled": lambda: compiled(points, asked)},
        lambda found: common.knn_error(x, queries, on_host(found.indices), on_host(found.distances)),
        1e-6,
        x.size * len(queries),
    )


def distances(metric: str, odd: bool) -> Case:
    x, y = common.normal((10_000 - 3 * odd, 128 - odd), (20_000 - 17 * odd, 128 - odd))
    (a, b), power = on_gpu(x, y), 2 if metric == "euclidean" else 1
    return Case(
        lambda: kiln.call("neighbors.distances", x=a, y=b, metric=metric).distances,
        {"PyTorch": lambda: torch.cdist(a, b, power)},
        lambda found: relative_error(on_host(found)[::500], cdist(x[::500], y, metric)),
        5e-6,
        x.size * len(y),
    )


def nearest_centres(x: Any, centres: Any) -> Any:
    return torch.addmm(centres.square().sum(1), x, centres.T, alpha=-2).argmin(1)


def lloyd_step(x: Any, centres: Any) -> Any:
    labels = nearest_centres(x, centres)
    counts = x.new_zeros(len(centres)).index_add_(0, labels, x.new_ones(len(x)))
    return torch.zeros_like(centres).index_add_(0, labels, x) / counts[:, None]


def torch_kmeans(x: Any, centres: Any, step: Callable[..., Any]) -> Any:
    for _ in range(common.ITERATIONS):
        centres = step(x, centres)
    labels = nearest_centres(x, centres)
    return centres, labels, (x - centres[labels]).square().sum()


def kmeans(odd: bool) -> Case:
    x, start = common.kmeans_problem(1_000_000, odd)
    (points, centres), compiled = on_gpu(x, start), torch.compile(lloyd_step, dynamic=False)
    return Case(
        lambda: kiln.call("neighbors.kmeans", x=points, start=centres, max_iter=common.ITERATIONS, tol=0),
        {
            "PyTorch": lambda: torch_kmeans(points, centres, lloyd_step),
            "PyTorch compiled": lambda: torch_kmeans(points, centres, compiled),
        },
        lambda found: common.kmeans_error(x, start, found.inertia),
        1e-4,
        x.size * len(start),
    )


ROWS = {
    "knn": Row(3, knn),
    "distances": Row(1, lambda odd: distances("euclidean", odd)),
    "distances-l1": Row(1, lambda odd: distances("cityblock", odd)),
    "kmeans": Row(1, kmeans),
}
