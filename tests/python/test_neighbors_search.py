"""Distances and nearest neighbours."""

import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from shell import ROOT
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(31)
X, QUERIES = rng.normal(size=(3001, 19)), rng.normal(size=(43, 19))
CANBERRA = "lambda a, b: sum(abs(a - b) / (abs(a) + abs(b)))"


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(f"neighbors.{op}", device=compiling_device, **inputs)


def far_apart(x):
    """Two tight clumps in float32, both far from the origin and from their mean."""
    return np.float32(x + np.where(np.arange(len(x)) % 2, 1e4, 3e4)[:, None])


def assert_nearest(found, exact, tolerance):
    least = np.sort(exact)[:, : found.indices.shape[1]]
    np.testing.assert_allclose(found.distances, least, rtol=tolerance)
    np.testing.assert_allclose(np.take_along_axis(exact, np.asarray(found.indices), 1), least, rtol=tolerance)
    assert np.diff(np.sort(found.indices)).all()


@pytest.mark.parametrize(
    ("metric", "name", "width"),
    [
        ("euclidean", "euclidean", 19),
        ("l2", "euclidean", 3),
        ("sqeuclidean", "sqeuclidean", 19),
        ("cosine", "cosine", 19),
        ("cosine", "cosine", 3),
        ("l1", "manhattan", 19),
        ("linf", "chebyshev", 19),
        (CANBERRA, "canberra", 19),
    ],
)
def test_metrics_against_scikit_learn(metric, name, width, call):
    x, queries = X[:, :width].copy(), QUERIES[:, :width].copy()
    matrix = call("distances", x=queries, y=x, metric=metric).distances
    np.testing.assert_allclose(matrix, pairwise_distances(queries, x, metric=name), atol=1e-12)
    found = call("knn", x=x, queries=queries, metric=metric)
    distances, indices = NearestNeighbors(metric=name, algorithm="brute").fit(x).kneighbors(queries)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances, atol=1e-12)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_float32_far_from_the_origin(metric, call):
    x, queries = far_apart(X), far_apart(QUERIES)
    exact, tolerance = cdist(queries, x, metric), 1e-5 if metric == "sqeuclidean" else 5e-3
    matrix = call("distances", x=queries, y=x, metric=metric).distances
    assert matrix.dtype == "float32"
    np.testing.assert_allclose(matrix, exact, rtol=tolerance)
    assert_nearest(call("knn", x=x, queries=queries, metric=metric), exact, tolerance)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_bounds_from_products_are_below_the_distances_and_near_them(dtype, compiling_device):
    """Only a GPU's search uses float16."""
    x, queries = np.float32(X[:3000] * rng.lognormal(0, 3, (3000, 1))), np.float32(QUERIES)
    aim, bound = (kiln.Function.from_file(ROOT / "plugins/neighbors/search.kiln", f) for f in ("aim", "product_bounds"))
    aimed = aim(queries, "sqeuclidean", dtype, device=compiling_device)
    bounds = bound(x, aimed, queries, "sqeuclidean", 4, dtype, device=compiling_device)
    shares = np.asarray(bounds) / cdist(x, queries, "sqeuclidean").reshape(750, 4, -1).min(1)
    assert 0.98 < shares.min() <= shares.max() <= 1


@pytest.mark.parametrize(("size", "width"), [(4, 19), (16, 64), (32, 127), (128, 128), (8, 200), (32, 256), (16, 509)])
def test_the_tuned_bounds_for_any_group_and_width(size, width, compiling_device):
    x, queries = (np.float32(rng.normal(size=(rows, width)) + 5) for rows in (7 * size * 5, 139))
    aim, bound = (kiln.Function.from_file(ROOT / "plugins/neighbors/search.kiln", f) for f in ("aim", "product_bounds"))
    arguments = x, aim(queries, "sqeuclidean", "float16", device=compiling_device), queries, "sqeuclidean", size
    if compiling_device == "cuda":
        assert "raw kernel" in str(bound.explain(*arguments, "float16", device="cuda"))
    bounds = np.asarray(bound(*arguments, "float16", device=compiling_device))
    shares = bounds / cdist(x, queries, "sqeuclidean").reshape(35, size, -1).min(1)
    assert 0.99 < shares.min() <= shares.max() <= 1


def test_a_zero_vector_is_at_a_right_angle_to_everything(call):
    x, queries = X * (np.arange(3001) % 3 > 0)[:, None], QUERIES * (np.arange(43) > 0)[:, None]
    exact = pairwise_distances(queries, x, metric="cosine")
    np.testing.assert_allclose(call("distances", x=queries, y=x, metric="cosine").distances, exact, atol=1e-12)
    assert_nearest(call("knn", x=x, queries=queries, metric="cosine"), exact, 1e-12)


def test_the_query_is_a_metrics_first_argument(call):
    exact = np.maximum(QUERIES[:, None] - X, 0).sum(2)
    assert_nearest(call("knn", x=X, queries=QUERIES, metric="lambda a, b: sum(max(a - b, 0))"), exact, 1e-12)


def test_distances_within_one_set_over_several_blocks(call):
    matrix = call("distances", x=X[:1500]).distances
    np.testing.assert_allclose(matrix, cdist(X[:1500], X[:1500]), rtol=1e-12)


def test_a_row_does_not_find_itself_and_the_earlier_of_equals_is_first(call):
    x = rng.integers(0, 2, (3001, 19))
    x[::200] = x[0]
    exact = cdist(x, x) + np.diag(np.full(len(x), np.inf))
    np.testing.assert_array_equal(call("knn", x=x).indices, np.argsort(exact, kind="stable")[:, :5])


def test_k_may_be_every_row(call):
    assert_nearest(call("knn", x=X[:50], queries=QUERIES, k=50), cdist(QUERIES, X[:50]), 1e-12)


def test_one_query_and_none(call):
    found = call("knn", x=X, queries=QUERIES[0])
    np.testing.assert_array_equal(found.indices, np.argsort(cdist(QUERIES[:1], X)[0])[:5])
    assert call("knn", x=X, queries=QUERIES[:0]).indices.shape == (0, 5)
    assert call("distances", x=X, y=QUERIES[:0]).distances.shape == (3001, 0)


def test_a_query_may_be_next_to_the_origin(call):
    assert_nearest(call("knn", x=X, queries=QUERIES * 1e-200), cdist(0 * QUERIES, X), 1e-12)


def test_sparse_points(call):
    x = np.maximum(X, 0)
    assert_nearest(call("knn", x=csr_array(x), queries=QUERIES), cdist(QUERIES, x), 1e-12)


def test_a_search_holds_far_less_than_all_the_distances(call, compiling_device):
    counts = (60_000, 4000) if compiling_device == "cpu" else (500_000, 20_000)
    x, queries = (rng.standard_normal((count, 19), np.float32) for count in counts)
    kiln.stats(reset=True)
    before = kiln.stats().peak_bytes
    found = call("knn", x=x, queries=queries)
    assert kiln.stats().peak_bytes - before < 4 * len(x) * len(queries) / 5
    np.testing.assert_allclose(np.asarray(found.distances)[::400], np.sort(cdist(queries[::400], x))[:, :5], rtol=1e-6)


def test_the_functions_in_a_formula(device):
    found = kiln.eval("neighbors.pairwise(x, y, neighbors.manhattan)", x=QUERIES, y=X[:9], device=device)
    np.testing.assert_allclose(found, cdist(QUERIES, X[:9], "cityblock"))


def with_value(array, value):
    changed = array.copy()
    changed[7, 2] = value
    return changed


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": with_value(X, np.nan)}, "x has nan at row 7, column 2"),
        ({"queries": with_value(QUERIES, -np.inf)}, "queries has -inf at row 7, column 2"),
        ({"x": with_value(X, 1e30), "dtype": "float32"}, "too large to square in float32"),
        ({"x": X * 1e-200}, "too small to square in float64"),
        ({"x": X * 1j}, "real, not complex"),
        ({"x": np.zeros((2, 3, 4))}, "one point per row, but has shape (2, 3, 4)"),
        ({"x": np.array(["a", "b"])}, "x must be an array of numbers"),
        ({"x": X[:, 0]}, "for points of one value, give x[:, None]"),
        ({"queries": QUERIES.T}, "the transpose of queries would fit"),
        ({"k": 3002}, "k is 3002, but x has shape (3001, 19)"),
        ({"k": 3001, "queries": None}, "a row is not its own neighbour"),
        ({"metric": "lambda a, b: a - b"}, "takes two vectors and gives one number"),
        ({"metric": "lambda a, b: sum(a * 1j - b)"}, "a metric must be real"),
        ({"metric": "lambda a, b: sqrt(a[0] - b[0])"}, "the metric gave NaN for query 0"),
        ({"metric": "euclidian"}, "euclidean"),
    ],
)
def test_wrong_input(inputs, message, call):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        call("knn", **{"x": X, "queries": QUERIES} | inputs)


def test_the_sample_reads_digits_as_scikit_learn_does(compiling_device):
    printed = kiln.run(ROOT / "samples/neighbors-knn.yaml", device=compiling_device)
    known, unknown = np.split(np.loadtxt(ROOT / "samples/data/digits.csv", delimiter=",", skiprows=1), [1297])
    peer = KNeighborsClassifier(p=3).fit(known[:, :64], known[:, 64])
    assert printed.accuracy == pytest.approx(peer.score(unknown[:, :64], unknown[:, 64]), abs=0.003)
    assert drawn_share("knn-digits.png") > 0.3


@pytest.mark.parametrize("scale", [1e-20, 1e-130])
def test_tiny_points_have_the_same_neighbours(scale, call):
    found = call("knn", x=X * scale, queries=QUERIES * scale, k=3)
    np.testing.assert_array_equal(found.indices, np.argsort(cdist(QUERIES, X))[:, :3])


def test_a_metric_can_be_a_defined_name(call):
    found = call("distances", x=QUERIES, metric="neighbors.manhattan").distances
    np.testing.assert_allclose(found, cdist(QUERIES, QUERIES, "cityblock"), atol=1e-12)
