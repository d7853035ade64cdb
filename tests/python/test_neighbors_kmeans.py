import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.spatial.distance import cdist
from shell import ROOT
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

# scikit-learn warns where there is no /sys, as in a chroot.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Could not find the number of physical cores")
rng = np.random.default_rng(32)
X = rng.normal(size=(900, 12)) + 5
MODEL = {"kind": "neighbors.kmeans", "version": 1, "centers": X[:7]}


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(f"neighbors.{op}", device=compiling_device, **inputs)


@pytest.mark.parametrize(("width", "tol"), [(12, 0), (12, 0.01), (2, 1e-4)])
def test_the_same_iterations_as_scikit_learn(width, tol, call):
    x = X[:, :width].copy()
    model, peer = call("kmeans", x=x, start=x[:7], tol=tol), KMeans(7, init=x[:7], tol=tol).fit(x)
    np.testing.assert_allclose(model.centers, peer.cluster_centers_, rtol=1e-12)
    np.testing.assert_array_equal(model.labels, peer.labels_)
    assert (model.inertia, model.iterations, model.converged) == (pytest.approx(peer.inertia_), peer.n_iter_, True)
    history = np.asarray(model.history)
    assert history[0] == pytest.approx(cdist(x, x[:7], "sqeuclidean").min(1).sum())
    assert (np.diff(history) < 0).all()


def test_an_empty_cluster_takes_the_farthest_point(call):
    start = np.vstack((X[:6], np.full(12, 100)))
    np.testing.assert_allclose(call("kmeans", x=X, start=start).centers, KMeans(7, init=start).fit(X).cluster_centers_)


def test_seeds_are_drawn_by_their_squared_distances(call):
    x = np.array([[0.0], [1], [3]])
    seeds = [call("kmeans", x=x, k=2, max_iter=0, seed=seed).centers for seed in range(900)]
    first, second = np.rint(seeds)[..., 0].T
    # From 0, the point at 1 is taken only if both trials draw it, at 1 in 10 each; from 1, the point at 0 at 1 in 5.
    assert np.mean(first == 3) == pytest.approx(1 / 3, abs=0.05)
    assert np.mean(second[first < 3] < 3) == pytest.approx((0.1**2 + 0.2**2) / 2, abs=0.02)


def test_tight_clusters_far_apart_in_float32(call):
    # Pairs that are 20 apart, where a product's rounding is in the hundreds.
    middles = np.repeat(rng.normal(size=(4, 12)) * 1e4, 2, 0)[:7] + np.arange(7)[:, None] % 2 * 20
    truth = rng.integers(7, size=len(X))
    x = np.float32(middles[truth] + 0.1 * X)
    model = call("kmeans", x=x, k=7, seed=0)
    assert model.centers.dtype == "float32"
    assert adjusted_rand_score(truth, np.asarray(model.labels)) == 1
    assert model.inertia == pytest.approx(
        sum(np.float64(x[truth == i]).var(0).sum() * sum(truth == i) for i in range(7)), 1e-3
    )


def test_a_seed_repeats_and_the_best_run_is_kept(call):
    one, again, other = (call("kmeans", x=X, k=7, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(one.centers, again.centers)
    assert one.inertia != other.inertia
    assert call("kmeans", x=X, k=7, seed=0, runs=12).inertia < one.inertia


def test_a_saved_model_labels_new_points(call):
    kiln.save("model.npz", call("kmeans", x=X, start=X[:7]))
    model, x = kiln.load("model.npz"), rng.normal(size=(200_000, 12)) + 5
    found, exact = call("predict", model=model, x=x), cdist(x, np.asarray(model.centers), "sqeuclidean")
    np.testing.assert_array_equal(found.labels, exact.argmin(1))
    assert found.inertia == pytest.approx(exact.min(1).sum())
    assert call("predict", model=model, x=x[:0]).labels.shape == (0,)


def test_warnings(call):
    with pytest.warns(match="only 3 of the 7 clusters have points"):
        assert call("kmeans", x=X[np.arange(900) % 3], k=7).inertia == pytest.approx(0)
    with pytest.warns(match="still moving after max_iter = 2"):
        assert not call("kmeans", x=X, k=7, max_iter=2).converged


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("kmeans", {}, "give k, or centres"),
        ("kmeans", {"k": 901}, "k is 901, but x has shape (900, 12)"),
        ("kmeans", {"k": 2, "x": X[:, 0]}, "give x[:, None]"),
        ("kmeans", {"k": 3, "start": X[:7]}, "k is 3, but start has 7 centres"),
        ("kmeans", {"start": X[:0]}, "start has no centres"),
        ("kmeans", {"start": X[:7], "runs": 2}, "leave out runs or start"),
        ("predict", {"model": {"centers": X[:7]}}, "not one that neighbors.kmeans made"),
        ("predict", {"model": MODEL | {"version": 2}}, "the model has version 2"),
        ("predict", {"model": MODEL | {"centers": X[:0]}}, "the model has no centres"),
        ("predict", {"model": MODEL, "x": X[:, :5]}, "x has shape (900, 5) and the centres (7, 12)"),
    ],
)
def test_wrong_input(op, inputs, message, call):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        call(op, **{"x": X} | inputs)


def test_the_sample_groups_digits_as_well_as_scikit_learn(compiling_device):
    printed = kiln.run(ROOT / "samples/neighbors-kmeans.yaml", device=compiling_device)
    x = np.loadtxt(ROOT / "samples/data/digits.csv", delimiter=",", skiprows=1)[:, :64]
    assert printed["model.inertia"] == pytest.approx(KMeans(10, n_init=5, random_state=0).fit(x).inertia_, rel=0.01)
    assert float(printed.purity) > 0.68
    assert min(drawn_share("kmeans-centres.png"), drawn_share("kmeans-members.png")) > 0.05
