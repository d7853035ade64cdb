"""nmf.fit and nmf.transform, against scikit-learn and plain float64 references."""

import json
import warnings

import kiln
import numpy as np
import pytest
import scipy.sparse
from pictures import drawn_share
from shell import ROOT, kiln_command
from sklearn.decomposition import NMF, MiniBatchNMF
from sklearn.decomposition._nmf import _initialize_nmf

rng = np.random.default_rng(0)
# Most tests share these shapes, and so their kernels.
PLANTED_W, PLANTED_H = (rng.uniform(0.5, 1, shape) * (rng.random(shape) < 0.4) for shape in ((60, 5), (5, 40)))
CLEAN = PLANTED_W @ PLANTED_H
V = CLEAN + rng.uniform(0.01, 0.1, CLEAN.shape)
W, H = rng.uniform(0.1, 1, (60, 5)), rng.uniform(0.1, 1, (5, 40))
SPARSE = scipy.sparse.csr_array(np.where(V > 0.5, V, 0))
PENALTIES = {"alpha_w": 0.002, "alpha_h": 0.001, "l1_ratio": 0.3}


@pytest.fixture
def fit(compiling_device):
    return lambda v=V, **options: kiln.call("nmf.fit", v=v, device=compiling_device, **{"seed": 0, "tol": 0} | options)


def by_sklearn(v, steps, beta=2, solver="mu", kind=NMF, alpha_w=0, alpha_h="same", **options):
    options = {"tol": 0} | options | ({"solver": solver} if kind is NMF else {})
    model = kind(5, init="custom", beta_loss=beta, max_iter=steps, alpha_W=alpha_w, alpha_H=alpha_h, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit_transform(v, W=W.copy(), H=H.copy()), model


def assert_follows(found, w, model, tolerance=1e-9):
    np.testing.assert_allclose(found.w, w, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(found.h, model.components_, rtol=tolerance, atol=tolerance)
    assert found.error == pytest.approx(model.reconstruction_err_, rel=tolerance)


def assert_falls(history):
    history = np.asarray(history)
    assert (np.diff(history) <= 1e-6 * abs(history[0])).all()
    assert history[-1] < history[0]


@pytest.mark.parametrize(("loss", "beta"), [("frobenius", 2), ("kl", 1), ("is", 0), ("0.5", 0.5), ("3", 3)])
def test_mu_follows_sklearn_at_each_iteration(fit, loss, beta):
    found = fit(w=W, h=H, loss=loss, solver="mu", max_iter=12, check_every=1, **PENALTIES)
    expected = [by_sklearn(V, steps, beta, **PENALTIES) for steps in range(1, 13)]
    np.testing.assert_allclose(np.asarray(found.history)[1:], [model.reconstruction_err_ for _, model in expected])
    assert_follows(found, *expected[-1])


def test_mu_stops_where_sklearn_does(fit):
    found, (w, model) = fit(w=W, h=H, solver="mu", tol=1e-3), by_sklearn(V, 200, tol=1e-3)
    assert (found.iterations, found.converged) == (model.n_iter_, True)
    assert_follows(found, w, model)


def test_hals_is_the_default_and_matches_coordinate_descent(fit):
    found = fit(w=W, h=H, max_iter=20, **PENALTIES)
    assert found.solver == "hals"
    assert_follows(found, *by_sklearn(V, 20, solver="cd", **PENALTIES))
    settled = fit(w=W, h=H, tol=1e-4)
    assert settled.converged
    assert settled.error <= 1.001 * by_sklearn(V, 200, solver="cd", tol=1e-4)[1].reconstruction_err_


@pytest.mark.parametrize(("beta", "solver"), [(2, "mu"), (2, "hals"), (1, "mu"), (1.5, "mu")])
def test_sparse_input_follows_sklearn(fit, beta, solver):
    found = fit(SPARSE, w=W, h=H, loss=beta, solver=solver, max_iter=10)
    assert_follows(found, *by_sklearn(SPARSE, 10, beta, solver.replace("hals", "cd")))


def test_sparse_input_is_never_made_dense(fit):
    v = scipy.sparse.random_array((30_000, 20_000), density=1e-4, format="csr", rng=0)
    kiln.stats(reset=True)
    assert_falls(fit(v, rank=5, loss="kl", max_iter=3).history)
    assert kiln.stats().peak_bytes < 100e6


@pytest.mark.parametrize("init", ["nndsvd", "nndsvda"])
def test_starts_are_sklearns(fit, init):
    w, h = _initialize_nmf(V, 5, init, random_state=0)
    for options in ({"v": V}, {"v": V, "batch": 20}):
        found = fit(rank=5, init=init, max_iter=0, **options)
        np.testing.assert_allclose(found.w, w, atol=1e-8)
        np.testing.assert_allclose(found.h, h, atol=1e-8)


@pytest.mark.parametrize("init", ["random", "nndsvdar"])
def test_planted_factors_are_recovered(fit, init):
    found = fit(CLEAN, rank=5, init=init, max_iter=300)
    h = np.asarray(found.h)
    cosines = (PLANTED_H / np.linalg.norm(PLANTED_H, axis=1)[:, None]) @ (h.T / np.linalg.norm(h, axis=1))
    assert cosines.max(1).min() > 0.999
    np.testing.assert_array_equal(fit(CLEAN, rank=5, init=init, max_iter=300).h, h)


def test_masked_entries_are_ignored_and_filled_in(fit):
    mask = np.random.default_rng(1).random(V.shape) < 0.8
    w, h = W, H
    for _ in range(10):
        w = w * ((mask * V) @ h.T) / ((mask * (w @ h)) @ h.T)
        h = h * (w.T @ (mask * V)) / (w.T @ (mask * (w @ h)))
    found = fit(np.where(mask, V, np.nan), mask=mask, w=W, h=H, max_iter=10)
    np.testing.assert_allclose(found.w, w)
    assert found.error == pytest.approx(np.linalg.norm(mask * (V - w @ h)))
    filled = fit(np.where(mask, CLEAN, -1), mask=mask, rank=5, max_iter=1000, check_every=1000)
    assert np.abs(np.asarray(filled.w) @ np.asarray(filled.h) - CLEAN)[~mask].mean() < 0.01


def test_mini_batches_follow_sklearn_from_an_array_a_file_and_csr(fit):
    def online(v):
        return by_sklearn(v, 6, 1, kind=MiniBatchNMF, batch_size=25, max_no_improvement=None, **PENALTIES)

    np.save("v.npy", V)
    options = {"w": W, "h": H, "loss": "kl", "batch": 25, "max_iter": 6} | PENALTIES
    assert_follows(fit(**options), *online(V))
    assert_follows(fit(None, file="v.npy", **options), *online(V))
    assert_follows(fit(SPARSE, **options), *online(SPARSE))


def test_a_users_divergence_takes_the_steps_of_the_built_in_one(fit):
    found = fit(w=W, h=H, loss="lambda v, estimate: v * log(v / estimate) - v + estimate", max_iter=10)
    # Where an estimate is within 0.1% of its entry, the weight is taken a little way off.
    assert_follows(found, *by_sklearn(V, 10, 1), tolerance=1e-5)


def test_a_robust_loss_sees_through_outliers_and_is_saved_with_the_model(fit, compiling_device):
    spoiled = CLEAN + 5 * (np.random.default_rng(1).random(V.shape) < 0.02)
    kiln.define("soft_distance", "lambda v, estimate: sqrt((v - estimate) ** 2 + 0.01)")
    robust, plain = fit(spoiled, w=W, h=H, loss="soft_distance"), fit(spoiled, w=W, h=H)
    kiln.save("model.npz", robust)
    kiln.define("soft_distance", None)
    again = kiln.call("nmf.transform", model=kiln.load("model.npz"), v=spoiled, tol=0, device=compiling_device)
    misses = [np.abs(np.asarray(model.w) @ np.asarray(model.h) - CLEAN).mean() for model in (robust, plain)]
    assert misses[0] < misses[1] / 4
    assert_falls(robust.history)
    assert again.error == pytest.approx(robust.error, rel=1e-3)


def test_steps_that_raise_a_users_loss_are_shortened(fit):
    history = np.asarray(fit(w=W, h=H, loss="lambda v, e: (v - e) ** 6", max_iter=60, check_every=1).history)
    assert (np.diff(history) == 0).any()
    assert_falls(history)
    assert history[-1] < history[0] / 10


@pytest.mark.parametrize(("beta", "solver"), [(2, "hals"), (2, "mu"), (1, "mu")])
def test_transform_finds_sklearns_w(fit, compiling_device, beta, solver):
    # With KL, scikit-learn's transform adds the L1 penalty to its cached denominator again at each iteration.
    penalties = PENALTIES | ({"l1_ratio": 0} if beta == 1 else {})
    model = fit(w=W, h=H, loss=beta, solver=solver, max_iter=100, **penalties)
    expected = by_sklearn(V, 100, beta, solver.replace("hals", "cd"), **penalties)[1].transform(V[::-1])
    found = kiln.call("nmf.transform", model=model, v=V[::-1], max_iter=100, tol=0, device=compiling_device)
    np.testing.assert_allclose(found.w, expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"solver": "mu"}, {"loss": "kl"}])
def test_zero_rows_and_columns(fit, options):
    v = np.array([[1, 0, 2], [0, 0, 0], [2, 0, 4]])
    for given in (v, 0 * v):
        found = fit(given, rank=1, **options)
        np.testing.assert_allclose(np.asarray(found.w) @ np.asarray(found.h), given, atol=1e-6)


def test_a_sparse_matrix_with_no_entries(fit):
    found = fit(scipy.sparse.csr_array((60, 40)), rank=5, init="random", max_iter=2)
    assert found.error == 0
    assert not np.asarray(found.w).any()


def test_a_run_that_did_not_converge_says_so(fit):
    with pytest.warns(match="did not converge in 3 iterations"):
        assert not fit(w=W, h=H, max_iter=3, tol=1e-4).converged


def spoiled(entry):
    v = V.copy()
    v[32, 3] = entry
    return v


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"v": spoiled(-1)}, r"v\[32, 3\] is -1: .*nmf.semi"),
        ({"v": spoiled(np.nan), "batch": 20}, r"v\[32, 3\] is NaN: .*mask"),
        ({"v": spoiled(np.inf)}, r"v\[32, 3\] is inf"),
        ({"v": scipy.sparse.csr_array(spoiled(-2))}, r"v\[32, 3\] is -2"),
        ({"v": spoiled(0), "loss": "is"}, r"v\[32, 3\] is 0: .*diverges"),
        ({"v": scipy.sparse.csr_array(([1.0, 2.0], [1, 1], [0, 0, 2]), (2, 2))}, r"stores \[1, 1\] twice"),
        ({"v": V[0]}, "v needs 2 axes"),
        ({"v": V[:0]}, "v is empty"),
        ({"v": V + 1j}, "must be real"),
        ({"rank": 0}, "'rank' must be at least 1"),
        ({"rank": None}, "give a rank"),
        ({"rank": 41, "init": "nndsvd"}, "rank of at most 40"),
        ({"w": W, "h": H.T}, r"h has shape \(40, 5\), but needs \(5, 40\)"),
        ({"w": -W}, r"w\[0, 0\] is -"),
        ({"fixed": "h"}, "to keep h fixed, give it"),
        ({"mask": np.ones((60, 4))}, "mask has shape"),
        ({"mask": V < 0}, "leaves no entry"),
        ({"loss": "kl", "solver": "hals"}, "hals cannot take"),
        ({"loss": "frobenus"}, "'loss' cannot be 'frobenus'; did you mean 'frobenius'"),
        ({"loss": "lambda v, e: log(-e)"}, "the loss is NaN"),
    ],
)
def test_bad_input(fit, options, message):
    with pytest.raises(kiln.Error, match=message):
        fit(**{"rank": 5} | options)


def test_parts_of_digits(compiling_device):
    printed = json.loads(kiln_command("run", ROOT / "samples/nmf-digits.yaml", "--device", compiling_device, "--json"))
    # scikit-learn ends between 677 and 686.
    assert printed["model.error"] < 690
    assert np.load("digit-parts.npy").shape == (16, 8, 8)
    assert drawn_share("digit-parts.png") > 0.3
    assert drawn_share("digit-convergence.png") > 0.002
