import pickle
import subprocess
import sys

import kiln
import numpy as np
import pytest
from kiln.sklearn import NMF, ELMClassifier, ELMRegressor, SparseCoder
from scipy import sparse
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
Y = np.stack((np.sin(X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3]), 1)
LABELS = np.array(["ash", "elm", "oak"], object)[(X[:, 0] > 0) * 1 + (X[:, 1] > 0.5)]
V = rng.uniform(size=(40, 2)) @ rng.uniform(size=(2, 9)) + rng.uniform(0, 0.1, (40, 9))
ATOMS = rng.normal(size=(12, 30))
ATOMS /= np.linalg.norm(ATOMS, axis=1, keepdims=True)
SIGNALS = rng.normal(size=(20, 30))
# A dictionary suits data of one width, so scikit-learn also gives its own SparseCoder one for each check.
WIDTH_IN_CHECK = {
    "check_array_api_input": 10,
    "check_dtype_object": 10,
    "check_estimators_dtypes": 5,
    "check_estimators_fit_returns_self": 2,
    "check_estimators_overwrite_params": 2,
    "check_fit2d_1feature": 1,
    "check_fit2d_1sample": 10,
    "check_fit_check_is_fitted": 2,
    "check_fit_idempotent": 2,
    "check_n_features_in": 2,
    "check_n_features_in_after_fitting": 4,
    "check_positive_only_tag_during_fit": 4,
    "check_readonly_memmap_input": 2,
    "check_transformers_unfitted_stateless": 5,
}


@pytest.fixture(autouse=True)
def on_a_cpu_that_compiles():
    if not any(finding.name == "CPU compiler" and finding.found for finding in kiln.diagnose()):
        pytest.skip("the LLVM part is not built")


def assert_close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(np.asarray(expected)).max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::RuntimeWarning")
@parametrize_with_checks(
    [
        # The checks bring many dtypes of tiny data, which take an ELM far longer to compile for than to interpret.
        ELMClassifier(50, device="interpreter"),
        ELMRegressor(50, device="interpreter"),
        NMF(2, max_iter=500),
        SparseCoder(ATOMS[:5, :3]),
    ]
)
def test_estimator_checks(estimator, check):
    if isinstance(estimator, SparseCoder):
        estimator = SparseCoder(ATOMS[:5, : WIDTH_IN_CHECK.get(check.func.__name__, 3)])
    check(estimator)


def test_an_elm_is_the_plugins_for_the_same_seed(compiling_device):
    layer = {"neurons": 50, "activation": "lambda z: max(z, 0)", "ridge": 0.1, "device": compiling_device}
    fitted = ELMRegressor(random_state=3, **layer).fit(X, Y)
    assert_close(fitted.model_["beta"], kiln.call("elm.fit", x=X, y=Y, seed=3, **layer).beta)
    h = np.maximum((X - X.mean(0)) / np.ptp(X, axis=0) @ fitted.model_["weights"] + fitted.model_["bias"], 0)
    assert_close(fitted.predict(X), h @ np.linalg.solve(h.T @ h + 0.1 * np.eye(50), h.T @ Y))
    kiln.save("model.npz", fitted.to_kiln())
    assert_close(kiln.call("elm.predict", model=kiln.load("model.npz"), x=X).y, fitted.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", {"elm": 4}])
def test_weights_count_as_copies_and_multiply_class_weights(class_weight):
    copies = rng.integers(0, 4, len(X))
    weighted = ELMClassifier(50, class_weight=class_weight, random_state=0).fit(X, LABELS, copies)
    x, y = X.repeat(copies, 0), LABELS.repeat(copies).astype(str)
    model = kiln.call("elm.fit", x=x, y=y, task="classify", neurons=50, class_weight=class_weight, seed=0)
    assert_close(weighted.decision_function(X), kiln.call("elm.predict", model=model, x=X).scores)


def test_partial_fits_give_one_fit():
    whole = ELMClassifier(50, scale=False, class_weight={"oak": 3}, random_state=0).fit(X, LABELS)
    parts = clone(whole)
    for label in ("oak", "ash", "elm"):
        parts.partial_fit(X[label == LABELS], LABELS[label == LABELS], classes=whole.classes_)
    assert_close(parts.decision_function(X), whole.decision_function(X))
    with pytest.raises(ValueError, match=r"labels \['yew'\]"):
        parts.partial_fit(X[:1], ["yew"])
    with pytest.raises(ValueError, match="does not suit the task classify"):
        parts.partial_fit(X, X > 0)
    whole = ELMRegressor(50, scale=False, random_state=0).fit(X, Y)
    assert_close(clone(whole).partial_fit(X[:70], Y[:70]).partial_fit(X[70:], Y[70:]).predict(X), whole.predict(X))


def test_multilabel_takes_sparse_flags_and_class_weights():
    flags = (X[:, :2] > 0).astype(np.int64)
    fitted = ELMClassifier(50, class_weight=[{0: 1, 1: 3}, {0: 2, 1: 1}], scale=False, random_state=0)
    fitted.fit(X, sparse.csr_array(flags))
    weight = (1 + 2 * flags[:, 0]) * (2 - flags[:, 1])
    expected = ELMRegressor(50, scale=False, random_state=0).fit(X, flags, weight).predict(X)
    assert_close(fitted.decision_function(X), expected - 0.5)
    np.testing.assert_array_equal(fitted.predict(X), expected > 0.5)


def test_a_failed_fit_leaves_no_model():
    fitted = ELMClassifier(50).fit(X, LABELS)
    with pytest.raises(ValueError, match="did you mean 'rbf_l2'"):
        fitted.set_params(activation="rbf_12").fit(X, X[:, 0] > 0)
    with pytest.raises(NotFittedError):
        fitted.predict(X)


@pytest.mark.parametrize(
    "options",
    [{"alpha_W": 0.01, "alpha_H": 0.002, "l1_ratio": 0.5}, {"solver": "mu", "beta_loss": "kullback-leibler"}],
)
def test_nmf_matches_scikit_learns(compiling_device, options):
    options = {"init": "custom", "tol": 0, "max_iter": 200, **options}
    ours, theirs = NMF(device=compiling_device, **options), decomposition.NMF(**options)
    w, h = rng.uniform(size=(40, 2)), rng.uniform(size=(2, 9))
    assert_close(ours.fit_transform(V, W=w, H=h), theirs.fit_transform(V, W=w.copy(), H=h.copy()), 1e-6)
    for name in ("components_", "n_components_", "reconstruction_err_", "n_iter_"):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-6)
    assert_close(ours.inverse_transform(ours.transform(V)), theirs.inverse_transform(theirs.transform(V)), 1e-4)


def test_nmf_warns_as_scikit_learn_does_and_reports(capsys):
    with pytest.warns(ConvergenceWarning) as caught:
        NMF(2, max_iter=2, verbose=1).fit(V)
    assert len(caught) == 1 and "ran 2 iterations" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform_n_nonzero_coefs": 5, "split_sign": True, "n_jobs": 1},
        {"transform_algorithm": "lasso_lars", "transform_alpha": 0.3},
        {"transform_algorithm": "lasso_cd", "positive_code": True},
        {"transform_algorithm": "threshold", "transform_alpha": 0.5},
    ],
)
def test_codes_match_scikit_learns(compiling_device, options):
    ours, theirs = SparseCoder(ATOMS, device=compiling_device, **options), decomposition.SparseCoder(ATOMS, **options)
    codes = ours.fit_transform(SIGNALS)
    assert_close(codes, theirs.transform(SIGNALS), 1e-4)
    assert_close(ours.inverse_transform(codes), theirs.inverse_transform(codes))
    assert len(ours.get_feature_names_out()) == codes.shape[1]


@pytest.mark.parametrize("name", ["NMF", "SparseCoder"])
def test_parameters_are_scikit_learns_and_device(name):
    first = ATOMS if name == "SparseCoder" else 2
    ours, theirs = (getattr(module, name)(first).get_params() for module in (kiln.sklearn, decomposition))
    assert ours == theirs | {"device": None}


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (ELMClassifier(), np.arange(80).reshape(40, 2) % 3, "MultiOutputClassifier"),
        (ELMClassifier(class_weight={0: -1}), np.arange(40) % 2, "class_weight"),
        (ELMRegressor(device="abacus"), V[:, 0], "abacus"),
        (NMF(0), None, "n_components must be"),
        (NMF(2, beta_loss=1), None, "needs solver='mu'"),
        (NMF(2, init="custom"), None, "needs both W and H"),
        (NMF(2, shuffle=True), None, "shuffle must be False"),
        (SparseCoder(ATOMS), None, "X has 9 features, but the dictionary's atoms have 30"),
        (SparseCoder(V, transform_algorithm="lars"), None, "must be one of 'omp'"),
        (SparseCoder(V, positive_code=True), None, "positive_code needs"),
    ],
)
def test_bad_parameters_name_their_cause(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(V, y)


def test_pickles_carry_formulas_to_another_process():
    kiln.define("bump", "lambda z: exp(-z * z)")
    loss = "lambda v, estimate: 1 - bump(v - estimate)"
    activations = ["bump", {"distance": "lambda x, centre: sum(abs(x - centre))"}]
    fitted = make_pipeline(NMF(2, solver="mu", beta_loss=loss, tol=0), ELMRegressor(20, activation=activations))
    expected = fitted.fit(V, V[:, 0]).predict(V)
    kiln.define("bump", None)
    pickled = pickle.dumps((fitted, V))
    assert b"kiln._" not in pickled
    script = "import pickle, sys, numpy; model, v = pickle.load(sys.stdin.buffer); numpy.save('y', model.predict(v))"
    subprocess.run([sys.executable, "-c", script], input=pickled, check=True)
    assert_close(np.load("y.npy"), expected)


def test_a_grid_search_in_two_processes_finds_the_better_pipeline():
    x, y = load_digits(n_class=2, return_X_y=True)
    coder = SparseCoder(np.eye(2), transform_algorithm="threshold", transform_alpha=0.1)
    pipeline = make_pipeline(NMF(2, tol=0, max_iter=30, random_state=0), coder, ELMClassifier(random_state=0))
    grid = {"elmclassifier__neurons": np.array([50]), "elmclassifier__activation": ["lambda z: 1", "tanh"]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(x, y)
    assert search.best_params_["elmclassifier__activation"] == "tanh" and search.best_score_ > 0.95


def test_kiln_alone_does_not_import_scikit_learn():
    subprocess.run([sys.executable, "-c", "import kiln, sys; assert 'sklearn' not in sys.modules"], check=True)
