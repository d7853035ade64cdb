"""The tuned forms of elm's sums and solve, and the fits that must not take them."""

import kiln
import numpy as np
import pytest
from scipy.special import expit

rng = np.random.default_rng(0)
SUMS = "lambda x, weights, bias, centre, sides: elm._centred_sums(x, weights, bias, {}, centre, sides)"


def uniform(*shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def assert_product(actual, a, b, tolerance=3e-6):
    """Relative to the sum of its terms' sizes."""
    assert (abs(np.asarray(actual) - a.T @ b) <= tolerance * (abs(a).T @ abs(b))).all()


def assert_centred_sums(device, activation, reference, x, weights, bias, centre, sides):
    gram, cross = kiln.Function(SUMS.format(activation))(x, weights, bias, centre, sides, device=device)
    centred = (reference(x.astype(float) @ weights + bias) - centre) * sides[:, -1:]
    assert_product(gram, centred, centred)
    assert_product(cross, centred, sides)
    return np.asarray(gram)


def test_the_sums_of_a_small_layer(compiling_device):
    arrays = uniform(1000, 150), uniform(150, 200) / 4, uniform(200), uniform(200), uniform(1000, 3)
    assert_centred_sums(compiling_device, "sigmoid", expit, *arrays)


@pytest.mark.parametrize(
    ("rows", "features", "neurons", "sides"),
    [(1, 1, 1, 1), (129, 3, 300, 64), (20_001, 128, 515, 11), (4099, 784, 770, 2), (70_000, 20, 2100, 1)],
)
def test_the_kernels_reach_every_tile(hopper, rows, features, neurons, sides):
    weights = uniform(features, neurons) / features**0.5
    arrays = uniform(rows, features), weights, uniform(neurons), uniform(neurons) / 4, uniform(rows, sides)
    assert str(kiln.Function(SUMS.format("sigmoid")).explain(*arrays, device="cuda").steps).count("raw kernel") == 2
    gram = assert_centred_sums("cuda", "sigmoid", expit, *arrays)
    np.testing.assert_array_equal(gram, gram.T)
    np.testing.assert_array_equal(gram, kiln.Function(SUMS.format("sigmoid"))(*arrays, device="cuda")[0])


def test_neurons_and_samples_of_very_different_sizes(compiling_device):
    x = abs(uniform(3000, 9)) * np.float32(10) ** np.linspace(-4, 4, 3000, dtype=np.float32)[:, None]
    weights = abs(uniform(9, 140)) * np.float32(10) ** np.linspace(-9, 9, 140, dtype=np.float32)
    weights[:, 7] = 0
    zeros = np.zeros(140, np.float32)
    assert_centred_sums(compiling_device, "lambda z: z", lambda z: z, x, weights, zeros, zeros, abs(uniform(3000, 2)))


def test_what_fills_a_tile_is_fit_for_the_activation(compiling_device):
    x, weights, zeros = 2 + uniform(130, 2), 2 + uniform(2, 5), np.zeros(5, np.float32)
    assert_centred_sums(compiling_device, "log", np.log, x, weights, zeros, zeros, uniform(130, 1))
    endless_at_zero = "def f(z):\n    while z < 1:\n        z = 2 * z\n    return z"
    sums = kiln.Function("lambda x, w, zeros, sides, f: elm._centred_sums(x, w, zeros, f, zeros, sides)")
    cross = sums(
        x, weights, zeros, np.ones((130, 1), np.float32), kiln.Function(endless_at_zero), device=compiling_device
    )[1]
    assert_product(cross, x.astype(float) @ weights, np.ones((130, 1)))


@pytest.mark.parametrize(
    ("activation", "reference"),
    [
        ("lambda z: z if z > 0 else 0", lambda z: np.maximum(z, 0)),
        ("lambda z: softmax(z, -1)", lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True)),
        ("lambda z: z - roll(z, 1, -1)", lambda z: z - np.roll(z, 1, 1)),
        ("lambda z: z * arange(512)", lambda z: z * np.arange(512)),
    ],
    ids=["of numbers", "of rows", "of neighbours", "of each neuron"],
)
def test_a_large_fit_with_weighted_classes(compiling_device, activation, reference):
    x, labels, weight = uniform(9001, 6), rng.integers(0, 3, 9001), rng.uniform(0, 2, 9001)
    inputs = {"x": x, "y": labels, "sample_weight": weight, "task": "classify", "neurons": 512, "batch": 5000}
    model = kiln.call("elm.fit", activation=activation, device=compiling_device, seed=1, **inputs)
    scaled, root = (x - np.asarray(model.center)) * np.asarray(model.scale), np.sqrt(weight)[:, None]
    h = reference(scaled @ np.asarray(model.weights) + np.asarray(model.bias)) * root
    sizes = np.linalg.norm(h, axis=0)
    assert (abs(np.asarray(model.hh) - h.T @ h) <= 1e-4 * np.outer(sizes, sizes) + 1e-5).all()
    np.testing.assert_allclose(np.asarray(model.ht), h.T @ (np.eye(3)[labels] * root), atol=1e-4 * sizes.max())


@pytest.mark.parametrize(
    ("sizes", "weights", "outlier"),
    [
        ([1e6, 1e-6], [[1, 0], [0, 1]], 0),
        ([1, 0], [[1, 2], [1e12, 1e12]], 0),
        ([1e6, 1e-6], [[1e-6, 0], [1e6, 1e6]], 2e3),
    ],
    ids=["a tiny feature", "large weights on zeros", "an outlier"],
)
def test_small_terms_beside_large_ones_keep_their_digits(compiling_device, sizes, weights, outlier):
    x, weights = (2 + uniform(5000, 2)) * np.float32(sizes), np.float32(weights)
    x[0, 1] += outlier
    layer = {"weights": np.tile(weights, 256), "bias": np.zeros(512), "activation": "tanh"}
    model = kiln.call("elm.fit", x=x, y=x[:, 0], scale=False, device=compiling_device, **layer)
    h = np.tanh(x.astype(float) @ weights)
    assert_product(np.asarray(model.hh)[:2, :2], h, h)


@pytest.mark.parametrize(("size", "count"), [(512, 1), (1001, 13), (2050, 32)])
def test_substitution(compiling_device, size, count):
    columns, expected = np.triu(uniform(size, size)) + 99 * np.eye(size), rng.integers(-2, 3, (count, size))
    expected[0, :100] = 0
    found = kiln.eval(
        "elm._substitute(columns, sides)[0]", columns=columns, sides=expected @ columns, device=compiling_device
    )
    np.testing.assert_allclose(found, expected, atol=1e-13)
