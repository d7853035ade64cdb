import json
from pathlib import Path

import kiln
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from shell import ROOT, kiln_command
from sklearn.datasets import load_digits

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4))
Y = np.stack((np.sin(X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3]), 1)
LABELS = np.array([-7, 2**40, 3])[(X[:, 0] > 0) * 1 + (X[:, 1] > 0.5)]
WEIGHTS, BIAS = rng.normal(size=(4, 12)), rng.uniform(2, 9, 12)
# As hpelm defines them.
NEURONS = {
    "lin": lambda x, w, b: x @ w + b,
    "sigm": lambda x, w, b: 1 / (1 + np.exp(x @ w + b)),
    "tanh": lambda x, w, b: np.tanh(x @ w + b),
    "rbf_l1": lambda x, w, b: np.exp(-(cdist(x, w.T, "cityblock") ** 2) / b),
    "rbf_l2": lambda x, w, b: np.exp(-(cdist(x, w.T) ** 2) / b),
    "rbf_linf": lambda x, w, b: np.exp(-(cdist(x, w.T, "chebyshev") ** 2) / b),
}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def elm(compiling_device):
    return lambda op, **inputs: kiln.call(f"elm.{op}", device=compiling_device, **{"seed": 1, **inputs})


def assert_close(actual, expected, tolerance=1e-8):
    expected = np.asarray(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance * abs(expected).max())


def ridge_solution(h, t, ridge, weight=1):
    return np.linalg.solve((h.T * weight) @ h + ridge * np.eye(h.shape[1]), (h.T * weight) @ t)


def hidden(elm, model, x=X):
    return np.asarray(elm("project", model=model, x=x).h)


def assert_same_model(actual, expected):
    for field in ("hh", "ht", "beta", "ridge", "rows"):
        assert_close(actual[field], expected[field])


@pytest.mark.parametrize("name", NEURONS)
def test_each_neuron_matches_float64(elm, name):
    h = NEURONS[name](X, WEIGHTS, BIAS)
    for dtype, tolerance in (("float64", 1e-8), ("float32", 3e-4)):
        model = elm("fit", x=X, y=Y, activation=name, weights=WEIGHTS, bias=BIAS, scale=False, ridge=0.5, dtype=dtype)
        assert model.beta.dtype == dtype
        assert_close(elm("predict", model=model, x=X).y, h @ ridge_solution(h, Y, 0.5), tolerance)


def test_groups_mix_activations_and_distances(elm):
    cubic = "lambda x, centre: sum(abs(x - centre) ** 3) ** (1 / 3)"
    kinds = ["lambda z: z * z", "rbf_l1", {"distance": cubic}]
    model = elm("fit", x=X, y=Y, neurons=[2, 4, 6], activation=kinds, weights=WEIGHTS, bias=BIAS, scale=False)
    parts = (
        (X @ WEIGHTS + BIAS)[:, :2] ** 2,
        NEURONS["rbf_l1"](X, WEIGHTS, BIAS)[:, 2:6],
        np.exp(-(cdist(X, WEIGHTS.T, "minkowski", p=3) ** 2) / BIAS)[:, 6:],
    )
    assert_close(elm("project", model=model, x=X, batch=77).h, np.hstack(parts))
    pruned = elm("prune", model=model, keep=[11, 0, 7])
    assert_close(hidden(elm, pruned), np.hstack(parts)[:, [0, 7, 11]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_defaults_learn_raw_digits(elm, dtype):
    x, y = load_digits(return_X_y=True)
    models = [elm("fit", x=x[:1297], y=y[:1297], task="classify", seed=seed, dtype=dtype) for seed in range(10)]
    assert np.median([elm("evaluate", model=model, x=x[1297:], y=y[1297:]).accuracy for model in models]) >= 0.95


@pytest.mark.parametrize("activation", ["tanh", "rbf_l2"])
def test_defaults_regress_on_columns_of_any_size(elm, activation):
    raw = (X * [1e-4, 1, 1e6, 30] + [0, 1e4, 0, -5]).astype(np.float32)
    model = elm("fit", x=raw, y=Y[:, 0], neurons=200, activation=activation)
    assert elm("predict", model=model, x=raw).y.shape == (300,)
    assert elm("evaluate", model=model, x=raw, y=Y[:, 0]).error < 0.1 * Y[:, 0].var()


def test_targets_far_from_zero_are_learnt_as_well(elm):
    near, far = (elm("fit", x=X, y=y, neurons=100) for y in (Y - Y.mean(0), Y + np.array([1e4, -300])))
    assert_close(
        np.asarray(elm("predict", model=far, x=X).y) - [1e4, -300] - Y.mean(0), elm("predict", model=near, x=X).y
    )
    assert_close(
        elm("evaluate", model=far, x=X, y=Y + np.array([1e4, -300])).error,
        elm("evaluate", model=near, x=X, y=Y - Y.mean(0)).error,
    )


def test_wide_float32_sums_are_accurate_in_every_entry(elm):
    x = rng.uniform(size=(5003, 16)).astype(np.float32)
    model = elm("fit", x=x, y=x[:, 0], neurons=1031, activation="sigm")
    inputs = (x - np.asarray(model.center)) * np.asarray(model.scale)
    h = NEURONS["sigm"](inputs, np.asarray(model.weights), np.asarray(model.bias))
    np.testing.assert_allclose(np.asarray(model.hh), h.T @ h, rtol=5e-6)


def test_weights_of_samples_and_classes_multiply(elm):
    weight, classes = rng.uniform(0, 2, 300), np.unique(LABELS)
    t = LABELS[:, None] == classes
    for given, expected in (("balanced", 100 / t.sum(0)), ([1, 2, 3], [1, 2, 3]), ({3: 5}, [1, 5, 1])):
        model = elm("fit", x=X, y=LABELS, task="classify", neurons=20, sample_weight=weight, class_weight=given)
        assert_close(model.beta, ridge_solution(hidden(elm, model), t, model.ridge, weight * (t @ expected)))


def test_labels_come_back_as_they_were_given(elm):
    names = np.array(["naïve", "=b", "a c"])[np.unique(LABELS, return_inverse=True)[1]]
    for y in (LABELS, names, LABELS * 0.25, LABELS > 0):
        model = elm("fit", x=X, y=y, task="classify", neurons=200, batch=128)
        guess = np.asarray(elm("predict", model=model, x=X).y)
        report = elm("evaluate", model=model, x=X, y=y, batch=128)
        assert guess.dtype == y.dtype and report.accuracy == np.mean(guess == y) > 0.9
        classes = np.asarray(report.classes)
        expected = (y[:, None] == classes).T * 1 @ (guess[:, None] == classes)
        np.testing.assert_array_equal(np.asarray(report.confusion), expected)


def test_multilabel_gives_flags(elm):
    model = elm("fit", x=X, y=X[:, :3] > 0, task="multilabel", neurons=100)
    guess, report = np.asarray(elm("predict", model=model, x=X).y), elm("evaluate", model=model, x=X, y=X[:, :3] > 0)
    assert report.accuracy == np.mean(guess == (X[:, :3] > 0)) > 0.9
    assert np.asarray(report.confusion)[2, 1, 0] == np.sum((X[:, 2] > 0) & ~guess[:, 2])


def test_batches_updates_and_merges_give_one_fit(elm):
    order = np.argsort(LABELS, kind="stable")
    x, y = X[order], LABELS[order]
    whole = elm("fit", x=x, y=y, task="classify", neurons=30, activation=["tanh", "rbf_l2"])
    batched = elm("fit", x=x, y=y, task="classify", neurons=30, activation=["tanh", "rbf_l2"], batch=64)
    assert_same_model(batched, whole)
    first, second = (elm("fit", x=x[part], y=y[part], like=whole) for part in (slice(100), slice(100, None)))
    assert_same_model(elm("update", model=first, x=x[100:], y=y[100:]), whole)
    assert_same_model(elm("merge", models=[first, second]), whole)


def test_later_rows_may_bring_new_classes(elm):
    late = LABELS == 3
    first = elm("fit", x=X[~late], y=LABELS[~late], task="classify", neurons=30)
    whole = elm("fit", x=X, y=LABELS, like=first)
    assert_same_model(elm("update", model=first, x=X[late], y=LABELS[late]), whole)
    assert_same_model(elm("merge", models=[first, elm("fit", x=X[late], y=LABELS[late], like=first)]), whole)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 2}, "hidden layer"),
        ({"x": X + 1}, "scaling"),
        ({"activation": "sigm"}, "activations"),
        ({"class_weight": [1, 2, 4]}, "class weights"),
    ],
)
def test_merge_refuses_models_that_differ(elm, change, cause):
    inputs = {"x": X, "y": LABELS, "task": "classify", "neurons": 20, "class_weight": [1, 2, 3]}
    with pytest.raises(ValueError, match=f"models 0 and 1 differ in their {cause}"):
        elm("merge", models=[elm("fit", **inputs), elm("fit", **inputs | change)])


def test_sums_and_beta_can_be_set(elm):
    model = elm("fit", x=X, y=Y, neurons=20)
    h = hidden(elm, model, X[:50])
    assert_close(elm("set", model=model, hh=h.T @ h, ht=h.T @ Y[:50], ridge=0.1).beta, ridge_solution(h, Y[:50], 0.1))
    assert_close(elm("predict", model=elm("set", model=model, beta=np.ones((20, 2))), x=X[:50]).y, h @ np.ones((20, 2)))


def test_added_and_pruned_neurons_give_a_fit_of_that_layer(elm):
    model = elm("fit", x=X, y=Y, neurons=20, ridge=0.1)
    wider = elm("add_neurons", model=model, x=X, y=Y, neurons=15, activation="rbf_linf")
    h = hidden(elm, wider)
    assert_close(h[:, :20], hidden(elm, model))
    assert_close(wider.beta, ridge_solution(h, Y, 0.1))
    keep = np.arange(35) % 3 == 0
    assert_close(elm("prune", model=wider, keep=keep).beta, ridge_solution(h[:, keep], Y, 0.1))


def test_ranking_is_greedy_forward_selection(elm):
    model = elm("fit", x=X, y=Y, neurons=70, ridge=0.1)
    h, order = hidden(elm, model), []

    def explained(neurons):
        return np.sum(ridge_solution(h[:, neurons], Y, 0.1) * (h[:, neurons].T @ Y))

    while len(order) < 70:
        order.append(max(set(range(70)) - set(order), key=lambda neuron: explained([*order, neuron])))
    ranking = elm("rank", model=model)
    assert np.asarray(ranking.order).tolist() == order
    assert_close(np.sum(np.asarray(ranking.gains)[:9]), explained(order[:9]))
    assert_close(hidden(elm, elm("prune", model=model, neurons=5)), h[:, sorted(order[:5])])


@pytest.mark.parametrize(("method", "folds"), [("loo", 60), ("kfold", 4), ("validation", 0)])
def test_selection_matches_brute_force(elm, method, folds):
    sizes, ridges, weight = [3, 12, 25], [1e-3, 0.1, 10], rng.uniform(0.5, 2, 60)
    model = elm("fit", x=X[:60], y=Y[:60], neurons=25, sample_weight=weight)
    h, rows = hidden(elm, model), np.arange(60)
    splits = [(rows[rows % folds != fold], rows[fold::folds]) for fold in range(folds)] or [(rows, rows + 60)]

    def error(size, ridge):
        total = 0
        for train, test in splits:
            beta = ridge_solution(h[train, :size], Y[train], ridge, weight[train])
            total += weight[test % 60] @ np.mean((h[test, :size] @ beta - Y[test]) ** 2, 1)
        return total / weight.sum()

    expected = np.array([[error(size, ridge) for ridge in ridges] for size in sizes])
    judged = rows if folds else rows + 60
    options = {"method": method, "folds": 4, "neurons": sizes, "ridge": ridges, "batch": 22}
    chosen = elm("select", model=model, x=X[judged], y=Y[judged], sample_weight=weight, **options)
    assert_close(chosen.errors, expected)
    size, ridge = np.unravel_index(expected.argmin(), expected.shape)
    assert (chosen.neurons, chosen.ridge) == (sizes[size], ridges[ridge])
    assert_close(chosen.beta, ridge_solution(h[:60, : sizes[size]], Y[:60], ridges[ridge], weight))


def test_ranked_selection_finds_the_few_neurons_that_matter(elm):
    model = elm("fit", x=X, y=Y, neurons=40)
    y = hidden(elm, model)[:, 31] > 0
    model = elm("fit", x=X, y=y, task="classify", neurons=40)
    chosen = elm("select", model=model, x=X, y=y, ranked=True, neurons=4)
    assert np.asarray(model.bias)[31] in np.asarray(chosen.bias) and np.asarray(chosen.accuracies).max() > 0.9


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_singular_system_warns_and_gives_the_least_norm(elm, dtype):
    layer = {"activation": "lin", "weights": np.eye(3), "bias": np.zeros(3), "scale": False, "dtype": dtype}
    with pytest.warns(RuntimeWarning, match="singular"):
        model = elm("fit", x=[[1, 1, 0], [0, 0, 1]], y=[2, 3], ridge=0, **layer)
    assert_close(model.beta, [1, 1, 3], 1e-5)
    with pytest.warns(RuntimeWarning, match="singular"):
        model = elm("fit", x=X[:10], y=Y[:10], neurons=50, ridge=0, dtype=dtype)
    assert_close(model.beta, np.linalg.pinv(hidden(elm, model, X[:10]).astype(float)) @ Y[:10], 1e-2)


@pytest.mark.parametrize("activation", ["tanh", "rbf_l2"])
def test_degenerate_data_works(elm, activation):
    constant = np.column_stack((X[:5], np.full(5, 7.0)))
    for x, y in ((X[:1], [4]), (X[:9], [4] * 9), (constant, [1, 2, 3, 4, 5])):
        model = elm("fit", x=x, y=y, task="classify", neurons=50, activation=activation)
        assert np.asarray(elm("predict", model=model, x=x).y).tolist() == y


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": spoiled(X, (17, 2), np.nan)}, "x is NaN in row 17, column 2"),
        ({"y": spoiled(Y, (299, 1), -np.inf)}, "y is -inf in row 299, column 1"),
        ({"y": Y[:-1]}, r"x has shape \(300, 4\) and y \(299, 2\)"),
        ({"sample_weight": spoiled(np.ones(300), 4, -1)}, "sample_weight is -1 in row 4 "),
        ({"sample_weight": np.zeros(300)}, "every row has weight 0"),
        ({"task": "multilabel"}, "must be 0 or 1"),
        ({"task": "classify"}, "one label per sample"),
        ({"y": ["a"] * 300}, "needs the task classify"),
        ({"weights": WEIGHTS.T}, r"weights must have shape \(4, 4\), not \(12, 4\)"),
        ({"activation": "rbf_l2", "bias": -BIAS}, "must be above 0"),
        ({"activation": "rbf_12"}, "did you mean 'rbf_l2'"),
        ({"activation": "log"}, "gave NaN"),
        ({"neurons": [3, 4]}, "2 numbers of neurons for 1 activations"),
        ({"y": LABELS, "task": "classify", "class_weight": {9: 2}}, "names '9'"),
    ],
)
def test_bad_input_names_its_cause(elm, change, message):
    with pytest.raises(ValueError, match=message):
        elm("fit", **{"x": X, "y": Y} | change)


def test_prediction_needs_the_same_features(elm):
    with pytest.raises(ValueError, match=r"takes 4 features, but x has shape \(300, 3\)"):
        elm("predict", model=elm("fit", x=X, y=Y, neurons=5), x=X[:, :3])


def test_a_saved_model_predicts_the_same_in_another_process_and_on_the_cpu(elm):
    kiln.define("bump", "lambda z: exp(-z * z)")
    model = elm("fit", x=X, y=Y, neurons=20, activation=["bump", "rbf_l1"])
    kiln.define("bump", None)
    kiln.save("model.npz", model)
    np.save("x.npy", X)
    kiln_command("call", "elm.predict", "model=model.npz", "x=x.npy", "-o", "out.npz", "--device", "cpu")
    assert_close(np.load("out.npz")["y"], elm("predict", model=model, x=X).y)


def test_a_large_file_is_taken_in_batches(elm, compiling_device):
    x = rng.random((400_000, 32), np.float32)
    np.save("x.npy", x)
    np.save("y.npy", x[:, 0])
    options = "--device", compiling_device, "--seed", "1", "--stats", "stats.json", "-o", "model.npz"
    kiln_command(
        "call", "elm.fit", "x=x.npy", "y=y.npy", "neurons=[8,8]", "activation=[tanh, sigm]", "batch=20000", *options
    )
    assert json.loads(Path("stats.json").read_text())["peak_bytes"] < x.nbytes * 0.7
    assert_close(
        np.load("model.npz")["hh"], elm("fit", x=x, y=x[:, 0], neurons=16, activation=["tanh", "sigm"]).hh, 1e-5
    )


def similarity(x, a):
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    return np.trace(unit.T @ a @ unit) / len(x)


def test_a_map_ends_where_no_swap_helps(elm):
    x, a = X[:70], rng.normal(size=(70, 70))
    found = elm("visualize", x=x, hat=a)
    order = np.asarray(found.permutation)
    assert sorted(order) == list(range(70)) and np.all(np.diff(np.asarray(found.history)) >= 0)
    assert_close(found.similarity, similarity(x[order], a))
    assert found.converged and found.iterations == len(np.asarray(found.history)) - 1 > 1
    for i, j in zip(*np.triu_indices(70, 1), strict=True):
        assert similarity(x[spoiled(order, [i, j], order[[j, i]])], a) <= found.similarity + 1e-9


def test_a_map_keeps_like_samples_together_and_repeats(elm):
    x, y = (part[:300] for part in load_digits(return_X_y=True))
    found = elm("visualize", x=(x - x.mean(0)).astype(np.float32))
    places = np.asarray(found.places)
    assert np.mean(y[np.argsort(cdist(places, places), 1)[:, 1]] == y) > 0.5
    np.testing.assert_array_equal(places[np.asarray(found.permutation)], np.asarray(found.points))
    again = elm("visualize", x=(x - x.mean(0)).astype(np.float32))
    np.testing.assert_array_equal(np.asarray(again.permutation), np.asarray(found.permutation))


def test_the_selection_sample_runs(compiling_device):
    printed = kiln.run(ROOT / "samples/elm-select.yaml", device=compiling_device)
    assert float(printed["report.accuracy"]) > 0.93
