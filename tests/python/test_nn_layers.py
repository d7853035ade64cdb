"""Each layer's outputs and gradients, against NumPy and PyTorch."""

import functools

import kiln
import networks
import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

rng = np.random.default_rng(0)
STEPS, OTHER, IMAGES = rng.normal(size=(3, 5, 12)), rng.normal(size=(2, 3, 7, 12)), rng.normal(size=(2, 7, 8, 3))
TOKENS = rng.integers(0, 6, (3, 5))
PADDING = np.arange(5) < np.array([5, 2, 4])[:, None]
SEEN = (rng.random((3, 5, 7)) < 0.6) | (np.arange(7) == 2)
BLIND = SEEN & (np.arange(5) != 1)[:, None]
CAUSAL = np.tri(5, dtype=bool)


def block(w, tokens):
    x = w["embed.weight"][tokens]
    feed = lambda h: h + np.tanh(networks.dense(networks.part(w, "feed.0"), h))  # noqa: E731
    return feed(feed(x)).mean(1)


# The layer, its inputs, its mask, and the same in NumPy.
LAYERS = {
    "dense": ("nn.Dense(12, 9, gelu)", [STEPS], None, lambda w, x: networks.gelu(networks.dense(w, x))),
    "softmax": ("nn.Dense(12, 9, 'softmax', False)", [STEPS], None, lambda w, x: softmax(networks.dense(w, x), -1)),
    "formula": (
        "nn.Activation(lambda z: (z if z > 0 else z / 4) / norm(z))",
        [STEPS],
        None,
        lambda w, x: np.where(x > 0, x, x / 4) / np.linalg.norm(x, axis=-1, keepdims=True),
    ),
    "embedding": ("nn.Embedding(6, 4)", [TOKENS], None, lambda w, x: w["weight"][x]),
    "normalization": ("nn.Normalization(12)", [STEPS], None, networks.normalization),
    "add": ("nn.Add()", [STEPS, STEPS[0] * 3], None, lambda w, a, b: a + b),
    "causal": (
        "nn.MultiHeadAttention(12, 3, causal=True)",
        [STEPS],
        None,
        lambda w, x: networks.attention(w, x, x, x, 3, CAUSAL),
    ),
    "padded": (
        "nn.MultiHeadAttention(12, 3, causal=True)",
        [STEPS],
        PADDING[:, None],
        lambda w, x: networks.attention(w, x, x, x, 3, CAUSAL & PADDING[:, None]),
    ),
    "cross": ("nn.MultiHeadAttention(12, 2)", [STEPS, *OTHER], SEEN, lambda w, *x: networks.attention(w, *x, 2, SEEN)),
    "blind": (
        "nn.MultiHeadAttention(12, 2)",
        [STEPS, *OTHER],
        BLIND,
        lambda w, *x: networks.attention(w, *x, 2, BLIND),
    ),
    "convolution": ("nn.Conv2D(3, 5, (3, 2), (2, 1))", [IMAGES], None, lambda w, x: networks.convolution(w, x, (2, 1))),
    "same": (
        "nn.Conv2D(3, 5, 3, 2, 'same', relu)",
        [IMAGES],
        None,
        lambda w, x: networks.convolution(w, x, (2, 2), ((1, 1), (0, 1))).clip(0),
    ),
    "lstm": ("nn.LSTM(12, 10, return_sequences=True)", [STEPS], None, networks.lstm),
    "last": ("nn.LSTM(12, 10)", [STEPS], PADDING, lambda w, x: networks.lstm(w, x, PADDING)[:, -1]),
    "model": (
        """nn.Model({"embed": nn.Embedding(6, 4), "feed": nn.Residual(nn.Dense(4, 4), tanh),
                     "pool": lambda x: x.mean(1)},
                    lambda layers, x: layers.pool(layers.feed(layers.feed(layers.embed(x)))))""",
        [TOKENS],
        None,
        block,
    ),
}

DIFFERENTIATE = kiln.Function("""
def differentiate(layer, weights, floats, tokens, mask, probe):
    def probed(weights, floats):
        y = nn.bind(layer, weights)(*floats, *tokens, mask=mask)
        return sum(y * probe), y
    return grad(probed, (0, 1), has_aux=True)(weights, floats)
""")


@functools.cache
def differentiated(name, device):
    """Random weights and a probe, kiln's output, and its gradients of sum(output * probe)."""
    text, inputs, mask, reference = LAYERS[name]
    shapes = kiln.eval("lambda layer: layer.build()", kiln.Function(text), device=device)
    weights = {key: rng.normal(0, 0.4, value.shape) for key, value in shapes.items()}
    probe = rng.normal(size=reference(weights, *inputs).shape)
    floats, tokens = ([], inputs) if inputs[0] is TOKENS else (inputs, [])
    (by_weight, by_input), y = DIFFERENTIATE(kiln.Function(text), weights, floats, tokens, mask, probe, device=device)
    return weights, probe, np.asarray(y), by_weight, by_input if floats else []


@pytest.mark.parametrize("name", LAYERS)
def test_against_numpy(name, compiling_device):
    _, inputs, _, reference = LAYERS[name]
    weights, probe, y, by_weight, by_input = differentiated(name, compiling_device)
    np.testing.assert_allclose(y, reference(weights, *inputs), atol=1e-12)
    for array, gradient in [*((weights[key], by_weight[key]) for key in weights), *zip(inputs, by_input, strict=False)]:
        step = 1e-6 * rng.normal(size=array.shape)
        ends = [
            reference(
                {key: w + sign * step if w is array else w for key, w in weights.items()},
                *(x + sign * step if x is array else x for x in inputs),
            )
            for sign in (1, -1)
        ]
        assert np.sum(np.asarray(gradient) * step) == pytest.approx(np.sum((ends[0] - ends[1]) * probe) / 2, rel=1e-6)


def in_pytorch(torch, name):
    """A module, and how to call it."""
    nn, hidden = torch.nn, torch.tensor(~SEEN).repeat_interleave(2, 0)
    future, padding = torch.tensor(~CAUSAL), torch.tensor(~PADDING)
    return {
        "dense": (nn.Linear(12, 9), lambda m, x: nn.functional.gelu(m(x))),
        "softmax": (nn.Linear(12, 9, bias=False), lambda m, x: m(x).softmax(-1)),
        "embedding": (nn.Embedding(6, 4), lambda m, x: m(x)),
        "normalization": (nn.LayerNorm(12), lambda m, x: m(x)),
        "padded": (
            nn.MultiheadAttention(12, 3, batch_first=True),
            lambda m, x: m(x, x, x, attn_mask=future, key_padding_mask=padding)[0],
        ),
        "cross": (nn.MultiheadAttention(12, 2, batch_first=True), lambda m, q, v, k: m(q, k, v, attn_mask=hidden)[0]),
        "convolution": (nn.Conv2d(3, 5, (3, 2), (2, 1)), lambda m, x: m(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)),
        "lstm": (nn.LSTM(12, 10, batch_first=True), lambda m, x: m(x)[0]),
    }[name]


@pytest.mark.parametrize(
    "name", ["dense", "softmax", "embedding", "normalization", "padded", "cross", "convolution", "lstm"]
)
def test_against_pytorch(name, compiling_device):
    torch = pytest.importorskip("torch")
    weights, probe, y, by_weight, by_input = differentiated(name, compiling_device)
    module, apply = in_pytorch(torch, name)
    module.double().load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    inputs = [torch.tensor(x, requires_grad=x is not TOKENS) for x in LAYERS[name][1]]
    expected = apply(module, *inputs)
    expected.backward(torch.tensor(probe))
    np.testing.assert_allclose(y, expected.detach(), atol=1e-12)
    for key, weight in module.named_parameters():
        np.testing.assert_allclose(by_weight[key], weight.grad, atol=1e-11)
    for gradient, x in zip(by_input, inputs, strict=False):
        np.testing.assert_allclose(gradient, x.grad, atol=1e-11)


def test_dropout_acts_only_in_training_and_its_gradient_has_the_same_mask(device):
    formula = """
def dropped(x):
    drop = nn.bind(nn.Dropout(0.25), training=True)
    gradient, y = grad(lambda x: (lambda y: (sum(y), y))(drop(x)), has_aux=True)(x)
    return y, gradient, drop(x), nn.bind(nn.Dropout(0.25))(x)
"""
    x = rng.uniform(1, 2, (100, 100)).astype(np.float32)
    y, gradient, again, resting = map(np.asarray, kiln.eval(formula, x, seed=0, device=device))
    assert y.dtype == np.float32
    assert np.mean(y == 0) == pytest.approx(0.25, abs=0.02)
    assert np.mean((y == 0) & (again == 0)) == pytest.approx(0.25**2, abs=0.01)
    np.testing.assert_allclose(y, np.where(y == 0, 0, x / 0.75), rtol=1e-6)
    np.testing.assert_allclose(gradient, (y != 0) / 0.75, rtol=1e-6)
    np.testing.assert_array_equal(resting, x)


def test_attention_drops_whole_keys(device):
    weights = {"in_proj_weight": np.eye(3, 1, -2), "in_proj_bias": np.zeros(3)}
    weights |= {"out_proj.weight": np.eye(1), "out_proj.bias": np.zeros(1)}
    formula = "lambda w, x: nn.bind(nn.MultiHeadAttention(1, 1, dropout=0.5), w, True)(x)"
    y = kiln.eval(formula, weights, np.tile([[1.0], [2.0]], (100, 1, 1)), seed=0, device=device)
    assert set(np.asarray(y).ravel()) == {0, 1, 2, 3}


def test_the_losses(device):
    z, classes, shares = rng.normal(0, 3, (6, 4)), rng.integers(0, 4, 6), softmax(rng.normal(size=(6, 4)), 1)
    formula = """(nn.mean_squared_error(z[:, :1], y), nn.mean_absolute_error(z, s),
        nn.cross_entropy(softmax(z, 1), 1.0 * y[:, None]), nn.cross_entropy_of_logits(z, s),
        nn.cross_entropy_of_logits(1000 * z, y), nn.binary_cross_entropy(sigmoid(z), s),
        nn.binary_cross_entropy_of_logits(z, s))"""
    binary = -np.mean(shares * np.log(expit(z)) + (1 - shares) * np.log(expit(-z)))
    expected = [
        np.mean((z[:, 0] - classes) ** 2),
        np.mean(abs(z - shares)),
        -log_softmax(z, 1)[range(6), classes].mean(),
        -np.sum(shares * log_softmax(z, 1)) / 6,
        -log_softmax(1000 * z, 1)[range(6), classes].mean(),
        binary,
        binary,
    ]
    np.testing.assert_allclose([*map(float, kiln.eval(formula, z=z, y=classes, s=shares, device=device))], expected)


def test_a_class_can_be_ruled_out(device):
    z = np.array([[1, 2, -np.inf]])
    loss, slope = kiln.eval("value_and_grad(nn.cross_entropy_of_logits)(z, array([1]))", z=z, device=device)
    np.testing.assert_allclose(float(loss), -log_softmax(z, 1)[0, 1])
    np.testing.assert_allclose(slope, softmax(z, 1) - [0, 1, 0])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("nn.bind(nn.Dense(4, 2))(ones((3, 5)))", r"Dense takes 4 features, but got shape \(3, 5\)"),
        ("nn.Dense(4, 0).build()", "whole numbers from 1, not 0"),
        ("nn.Dense(4, 2, 'gleu').build()", "an activation is a function, or one of .*gelu.*not gleu"),
        ("nn.Dropout(1).build()", "under 1, not 1"),
        ("nn.MultiHeadAttention(10, 4).build()", "10 cannot be shared among 4 heads"),
        ("nn.bind(nn.MultiHeadAttention(4, 2))(ones((3, 3, 4)), mask=ones((3, 3), bool))", r"shape \(3, 3, 3\)"),
        ("nn.bind(nn.MultiHeadAttention(4, 2))(ones((3, 3, 4)), mask=ones((3, 3, 3)))", "must be of bools"),
        ("nn.bind(nn.MultiHeadAttention(4, 2))(ones((3, 3, 4)), ones((1, 3, 4)))", "do not go together"),
        ("nn.bind(nn.Dense(4, 2))(ones((3, 4)), mask=ones(3, bool))", "no parameter 'mask'"),
        ("nn.bind(nn.Conv2D(3, 2, 3))(ones((1, 3, 8, 8)))", r"\(samples, height, width, 3\), but got \(1, 3, 8, 8\)"),
        ("nn.bind(nn.Conv2D(1, 2, 3))(ones((1, 2, 8, 1)))", r"filter of \(3, 3\) does not fit"),
        ("nn.Conv2D(3, 2, 3, padding='full').build()", "'valid' or 'same', not full"),
        ("nn.bind(nn.LSTM(4, 2))(ones((3, 4)))", r"LSTM takes shape \(samples, steps, 4\)"),
        ("nn.bind(nn.Add())(ones((3, 4)), ones((3, 1)))", "cannot add shapes"),
        ("nn.bind(nn.Embedding(5, 2))([1, -1])", "from 0 to 4, not -1"),
        ("nn.bind(nn.Embedding(5, 2))([1, 5])", "from 0 to 4, not 5"),
        ("nn.bind(nn.Embedding(5, 2))([1, 2.5])", "must be whole numbers"),
        ("nn.Sequential(nn.Flatten(), 3).build()", "'1' must be a layer or a function"),
        ("nn.bind(nn.Dense(4, 2), {'weight': ones((2, 4))})(ones(4))", "lack 'bias'"),
        ("nn.bind(nn.Dense(4, 2), {'weight': ones((4, 2))})(ones(4))", r"shape \(4, 2\), but its layer needs \(2, 4\)"),
        ("nn.bind(nn.Flatten(), {'bias': ones(2)})(ones(4))", "no layer has the weight 'bias'"),
        ("nn.mean_squared_error(ones((3, 2)), ones(3))", r"gives shape \(3, 2\), but the targets have shape \(3,\)"),
        ("nn.cross_entropy(ones((2, 2)) / 2, array([1, 2]))", "classes must be from 0 to 1, not 2"),
        ("nn.cross_entropy(array([[-0.5, 0.5]]), array([1]))", "_of_logits"),
        ("nn.binary_cross_entropy_of_logits(ones(2), array([1, -1]))", "targets must lie between 0 and 1"),
    ],
)
def test_what_is_refused(formula, message, device):
    with pytest.raises(kiln.Error, match=message):
        kiln.eval(formula, device=device)
