"""What earlier builds wrote, or were written against, still works. CONTRIBUTING.md has the rules for tests/fixtures."""

import ctypes
import json
import re
import shutil
import subprocess
from pathlib import Path

import kiln
import numpy as np
import pytest
from PIL import Image
from saved_records import CORNERS, LINE, LONG_FIT, NAMES, POINTS, RECORDS, SOUND, TRAINING, H, V, W
from shell import BUILD, ROOT, finished, kiln_command, refused

ABI_1 = ROOT / "tests/fixtures/abi-1"


def saved(name):
    return kiln.load(RECORDS / f"{name}.npz")


def assert_near(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(op, device=compiling_device, **inputs)


def test_each_kind_that_a_manifest_names_has_a_fixture():
    outputs = [op.outputs for plugin in kiln.plugins() for op in plugin.ops.values()]
    kinds = {re.fullmatch(r"Always (.*)\.", ports.kind.help)[1] for ports in outputs if "kind" in ports}
    kept = {path.stem: kiln.load(path) for path in RECORDS.iterdir()}
    assert [f"{record.kind}-{record.version}" for record in kept.values()] == list(kept)
    assert kinds | {"checkpoint"} == {record.kind for record in kept.values()}


def test_an_elm_predicts_and_learns_more(call):
    model = saved("elm-1")
    assert list(call("elm.predict", model=model, x=POINTS).y) == list(NAMES)
    twice = call("elm.update", model=model, x=POINTS, y=NAMES)
    assert twice.rows == 24
    assert_near(twice.hh, 2 * np.asarray(model.hh))


def test_a_network_predicts_and_learns_more(call):
    model, x = saved("nn-1"), TRAINING["x"]
    weights = {name: np.asarray(array) for name, array in model.weights.items()}
    z = x @ weights["0.weight"].T + weights["0.bias"]
    odds = np.exp(np.maximum(z, z / 10) @ weights["1.weight"].T + weights["1.bias"])
    assert_near(call("nn.predict", model=model, x=x).y, odds / odds.sum(1, keepdims=True), 1e-5)
    np.testing.assert_array_equal(odds.argmax(1), TRAINING["y"])
    more = call("nn.fit", model=model, epochs=2, **TRAINING)
    assert int(more.optimizer.steps) == 102 and np.asarray(more.history)[-1] < np.asarray(model.history)[-1]


def test_nmf_transforms_under_its_own_loss(call):
    model = saved("nmf-1")
    assert_near(call("nmf.reconstruct", model=model).v, V, 1e-5)
    assert_near(call("nmf.transform", model=model, v=(W + 1) @ H, tol=0).w, W + 1, 1e-4)


def test_convolutive_nmf_reconstructs(call):
    assert_near(call("nmf.reconstruct", model=saved("nmf.convolutive-1")).v, SOUND, 0.01)


def test_semi_nmf_transforms(call):
    model, x = saved("nmf.semi-1"), CORNERS.T - 3
    g = np.asarray(call("nmf.transform", model=model, v=x, tol=0).g)
    assert_near(np.asarray(model.f) @ g.T, x, 1e-3)


def test_kernel_nmf_transforms_under_its_own_kernel(call):
    def bell(x):
        return np.exp(-np.square(CORNERS[:, None] - x).sum(2) / 8)

    model, x = saved("nmf.kernel-1"), POINTS + 0.5
    w = np.asarray(model.w)
    expected = np.linalg.solve(w.T @ bell(CORNERS) @ w + 0.001 * np.eye(3), w.T @ bell(x))
    assert_near(call("nmf.transform", model=model, v=x).h, expected)


def test_a_checkpoint_goes_on_from_midway(call):
    v, w, h = (LONG_FIT[name] for name in "vwh")
    for _ in range(200):
        w = w * (v @ h.T) / (w @ h @ h.T)
        h = h * (w.T @ v) / (w.T @ w @ h)
    kiln.stats(reset=True)
    call("nmf.fit", **LONG_FIT)
    whole = kiln.stats(reset=True).launches
    found = call("nmf.fit", **LONG_FIT, checkpoint=shutil.copy(RECORDS / "checkpoint-1.npz", "kept.npz"))
    assert 0 < kiln.stats().launches < 0.85 * whole
    assert found.iterations == 200
    assert_near(found.w, w)
    assert_near(found.h, h)


def test_k_means_labels_new_points(call):
    found = call("neighbors.predict", model=saved("neighbors.kmeans-1"), x=CORNERS[::-1] + 1)
    assert np.asarray(found.labels).tolist() == [2, 1, 0] and found.inertia == pytest.approx(6)


def test_word_vectors_solve_an_analogy(call):
    found = call("neighbors.most_similar", model=saved("neighbors.vectors-1"), positive="king,woman", negative="man")
    assert found.words[0] == "queen"


def test_itemsets_give_rules(call):
    rules = call("itemsets.rules", model=saved("itemsets.apriori-1"))
    assert (list(rules.antecedent), list(rules.consequent)) == (["jam"], ["bread"])
    assert_near(rules.lift, [4 / 3])


def test_a_dictionary_codes_signals(call):
    found = call("pursuit.omp", dictionary=saved("pursuit.dictionary-1").dictionary, signals=H[0] - 2 * H[1], k=2)
    assert_near(found.codes, [14**0.5, -2 * 21**0.5])


@pytest.mark.parametrize(
    ("name", "formula", "expected"),
    [
        ("pursuit.sparse_pca-1", "abs(r.components @ [1, 5, 1]) * r.variance", [5 * 2**0.5]),
        ("estimate.optimal-1", "r.z + diag(r.covariance)", [1.5, 2.5]),
        ("estimate.least_squares-1", f"{LINE.tolist()} @ r.z", [1, 3, 5, 7]),
    ],
)
def test_a_result_serves_in_a_formula(name, formula, expected, device):
    assert_near(kiln.eval(formula, r=saved(name), device=device), expected, 1e-6)


def test_a_figure_is_saved_as_a_picture():
    kiln.save("figure.png", saved("figure-1"))
    image = np.load(RECORDS / "figure-1.npz")["image"]
    assert image.shape == (150, 200, 3) and image.min() < image.max()
    np.testing.assert_array_equal(Image.open("figure.png"), image)


def test_each_function_of_abi_1_is_there():
    library = ctypes.CDLL(BUILD / "lib/libkiln.so.1")
    declared = re.findall(r"KILN_API [^(;]*\b(kiln_\w+)\(", (ABI_1 / "include/kiln/kiln.h").read_text())
    assert "kiln_call" in declared and not [name for name in declared if not hasattr(library, name)]


def test_a_plugin_of_abi_1(device, monkeypatch):
    Path("frozen").mkdir()
    shutil.copy(ABI_1 / "plugin.yaml", "frozen")
    strict = ["-std=c11", "-pedantic-errors", "-shared", "-fPIC", f"-I{ABI_1}/include"]
    files = [ABI_1 / "plugin.c", BUILD / "lib/libkiln.so.1", "-o", "frozen/libkiln_frozen.so"]
    subprocess.run(["cc", *strict, *files], check=True)
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(Path("frozen").resolve()))

    options = ["--device", device, "--dtype", "float32", "--seed", 7, "--json"]
    done = finished(["call", "frozen.totals", "x=[[1.0, 2.0], [3.0, 4.0]]", "f=lambda z: z * z + 1", *options], 0)
    assert json.loads(done.stdout) == {"totals": [14, 54], "dtype": "float32", "seed": 7}
    assert "x has few rows" in done.stderr
    assert "x must be a matrix" in refused("call", "frozen.totals", "x=[1, 2]")
    assert json.loads(kiln_command("call", "frozen.host", "--json")) == {"last": 3}
