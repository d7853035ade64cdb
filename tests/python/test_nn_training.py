"""The ops, the Python classes and the samples."""

from pathlib import Path

import kiln
import networks
import numpy as np
import pytest
from kiln import nn
from pictures import drawn_share
from safetensors.numpy import load_file, save_file
from shell import ROOT, kiln_command, refused

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(70, 5)), rng.normal(size=(70, 3))
START = {"weight": rng.normal(size=(3, 5)), "bias": rng.normal(size=3)}


def fit(device, **inputs):
    network = {} if "model" in inputs else {"network": "nn.Dense(5, 3)", "weights": START}
    usual = {"x": X, "y": Y, "loss": "nn.mean_squared_error", "shuffle": False, "epochs": 2, "device": device}
    return kiln.call("nn.fit", **network | usual | inputs)


def descended(optimizer, batch, learning_rate, momentum, weight_decay=0, clip_norm=np.inf, schedule=None):
    """Two epochs of least squares in NumPy. The bias is the last column."""
    w, x = np.c_[START["weight"], START["bias"]], np.c_[X, np.ones(len(X))]
    m, v, history, starts = 0, 0, [0, 0], range(0, len(X), batch)
    for t, first in enumerate([*starts, *starts], 1):
        rows = slice(first, first + batch)
        residual = x[rows] @ w.T - Y[rows]
        history[t > len(starts)] += np.sum(residual**2) / Y.size
        g = 2 * residual.T @ x[rows] / residual.size
        g *= min(1, clip_norm / (np.linalg.norm(g) + 1e-6))
        rate = learning_rate * (1 - (t - 1) / (2 * len(starts)) if schedule else 1)
        if optimizer == "sgd":
            step = m = momentum * m + g
        else:
            m, v = momentum * m + (1 - momentum) * g, 0.999 * v + 0.001 * g**2
            step = m / (1 - momentum**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        w = w * (1 - rate * weight_decay) - rate * step
    return w, history


@pytest.mark.parametrize(
    "how",
    [
        {"optimizer": "sgd", "batch": 16, "learning_rate": 0.1, "momentum": 0},
        {"optimizer": "sgd", "batch": 16, "learning_rate": 0.1, "momentum": 0.8, "clip_norm": 1.5},
        {"optimizer": "adam", "batch": 16, "learning_rate": 0.05, "momentum": 0.9, "weight_decay": 0.1},
        {"optimizer": "adam", "batch": 2, "learning_rate": 0.05, "momentum": 0.9, "schedule": "lambda done: 1 - done"},
    ],
)
def test_the_optimizers_against_numpy(how, compiling_device):
    model, (weights, history) = fit(compiling_device, **how), descended(**how)
    np.testing.assert_allclose(np.c_[model.weights.weight, model.weights.bias], weights, atol=1e-11)
    np.testing.assert_allclose(model.history, history)
    assert model.iterations == 2 * -(-70 // how["batch"])


def test_float32_training_against_pytorch(compiling_device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(3, 12, batch_first=True), "out": torch.nn.Linear(12, 4)})
    x, y = torch.randn(48, 6, 3), torch.randint(4, (48,))
    net = nn.Sequential({"lstm": nn.LSTM(3, 12), "out": nn.Dense(12, 4, "softmax")})
    net.weights = {name: value.clone() for name, value in layers.state_dict().items()}
    net.fit(x, y, "nn.cross_entropy", batch=16, epochs=3, learning_rate=0.01, shuffle=False, device=compiling_device)
    optimizer = torch.optim.Adam(layers.parameters(), 0.01)
    for rows in 3 * torch.arange(48).split(16):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(layers.out(layers.lstm(x[rows])[0][:, -1]), y[rows]).backward()
        optimizer.step()
    for name, value in layers.state_dict().items():
        np.testing.assert_allclose(net.weights[name], value, atol=2e-5)


def test_a_saved_model_predicts_and_goes_on_training(compiling_device):
    kiln.save("half.npz", fit(compiling_device, epochs=1))
    whole, resumed = fit(compiling_device), fit(compiling_device, model=kiln.load("half.npz"), epochs=1)
    np.testing.assert_allclose(resumed.weights.weight, whole.weights.weight, rtol=1e-12)
    assert (resumed.kind, resumed.version, resumed.optimizer.steps) == ("nn", 1, 6)
    kiln.save("model.npz", resumed)
    np.save("x.npy", X)
    kiln_command("call", "nn.predict", "model=model.npz", "x=x.npy", "batch=32", "-o", "y.npz")
    weights = {name: np.asarray(value) for name, value in whole.weights.items()}
    np.testing.assert_allclose(np.load("y.npz")["y"], networks.dense(weights, X), atol=1e-12)


def test_shuffling_takes_each_sample_once_and_follows_the_seed(compiling_device):
    still = fit(compiling_device, shuffle=True, learning_rate=0)
    np.testing.assert_allclose(still.history, np.mean((networks.dense(START, X) - Y) ** 2))
    first, again, other = (np.asarray(fit(compiling_device, shuffle=True, seed=s).weights.bias) for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_each_step_drops_anew_and_predictions_drop_nothing(compiling_device):
    # A weight moves by the count of the steps that kept its output.
    network, weights = ["nn.Dense(1, 200, use_bias=False)", "nn.Dropout(0.5)"], {"0.weight": np.zeros((200, 1))}
    how = {"optimizer": "sgd", "learning_rate": 0.5, "batch": 1, "loss": "lambda guess, y: -sum(guess)", "seed": 0}
    model = fit(compiling_device, network=network, weights=weights, x=np.ones((50, 1)), y=np.ones(50), **how)
    counts = np.asarray(model.weights["0.weight"])[:, 0]
    assert counts.mean() == pytest.approx(50, abs=1.5) and counts.std() == pytest.approx(5, abs=0.8)
    np.testing.assert_array_equal(kiln.call("nn.predict", model=model, x=X[:1, :1] ** 0).y, counts[None])


def test_several_inputs_outputs_and_targets(compiling_device):
    net = nn.Model({"twin": nn.Dense(5, 3)}, "lambda layers, a, b: (layers.twin(a), layers.twin(b))")
    loss = "lambda guess, y, weight: weight[:, None] * square(guess[0] - guess[1] - y)"
    y = np.where(np.arange(70)[:, None] < 60, (X - X[::-1]) @ START["weight"].T, 99)
    how = {"optimizer": "sgd", "learning_rate": 0.3, "epochs": 40, "batch": 70, "device": compiling_device}
    net.fit((X, X[::-1]), (y, np.arange(70) < 60), loss, **how)
    first, second = net.predict((X, X[::-1]), batch=35, device=compiling_device)
    np.testing.assert_allclose((np.asarray(first) - second)[:60], y[:60], atol=1e-3)


def test_a_layer_keeps_its_weights(device):
    layer, x = nn.Dense(10, 10, activation="gelu"), rng.normal(size=(4, 10)).astype(np.float32)
    y = np.asarray(layer(x, device=device))
    weights = {name: np.asarray(value) for name, value in layer.weights.items()}
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, networks.gelu(networks.dense(weights, x)), atol=1e-5)
    np.testing.assert_array_equal(layer(x, device=device), y)
    assert 0.4 < abs(weights["weight"]).max() < np.sqrt(6 / 20)
    assert not np.array_equal(nn.Dense(10, 10).weights["weight"], weights["weight"])


def test_the_classes_are_the_plugins_layers(compiling_device):
    inner = [nn.Normalization(4), nn.MultiHeadAttention(4, 2, causal=True), nn.Dropout(0.5)]
    net = nn.Sequential(
        [
            nn.Embedding(6, 2),
            nn.Conv2D(2, 4, (1, 5), activation=kiln.Function("[](auto z) { return z * z; }")),
            "lambda x: x[:, :, 0]",
            nn.Residual(inner),
            nn.LSTM(4, 3, return_sequences=True),
            nn.Activation("tanh"),
            nn.Flatten(),
        ]
    ).build(seed=0, dtype="float64")
    tokens, w = rng.integers(0, 6, (2, 3, 5)), {name: np.asarray(value) for name, value in net.weights.items()}
    x = networks.convolution(networks.part(w, "1"), w["0.weight"][tokens])[:, :, 0] ** 2
    h = networks.normalization(networks.part(w, "3.0"), x)
    x = x + networks.attention(networks.part(w, "3.1"), h, h, h, 2, np.tri(3, dtype=bool))
    expected = np.tanh(networks.lstm(networks.part(w, "4"), x)).reshape(2, 9)
    np.testing.assert_allclose(net(tokens, device=compiling_device), expected, atol=1e-12)
    np.testing.assert_array_equal(inner[1].weights["out_proj.weight"], w["3.1.out_proj.weight"])
    np.testing.assert_array_equal(nn.Add()(X, X, device=compiling_device), 2 * X)


def test_weights_cross_in_safetensors(device):
    save_file({"out." + name: value for name, value in START.items()}, "theirs.safetensors", {"format": "pt"})
    net = nn.Sequential({"out": nn.Dense(5, 3)})
    net.load_weights("theirs.safetensors")
    np.testing.assert_allclose(net.predict(X, device=device), networks.dense(START, X), atol=1e-12)
    net.save_weights("ours.safetensors")
    np.testing.assert_equal(networks.part(load_file("ours.safetensors"), "out"), START)
    with pytest.raises(kiln.Error, match=r"lack '0\.weight'"):
        nn.Sequential([nn.Dense(5, 3)]).load_weights("ours.safetensors")


def test_a_second_fit_of_a_layer_goes_on_from_the_first(compiling_device):
    layer = nn.Dense(5, 3)
    layer.weights = START
    for _ in range(2):
        layer.fit(X, Y, "nn.mean_squared_error", epochs=1, shuffle=False, device=compiling_device)
    np.testing.assert_allclose(layer.weights["weight"], fit(compiling_device).weights.weight, rtol=1e-12)


def test_what_the_classes_refuse():
    with pytest.raises(ValueError, match="listed twice"):
        nn.Sequential(2 * [nn.Dense(3, 3)])
    with pytest.raises(TypeError, match="expected a formula"):
        nn.Dense(3, 3, np.tanh)
    with pytest.raises(ValueError, match="cannot hold a dot"):
        nn.Sequential({"a.b": nn.Dense(3, 3)})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"y": Y[:60]}, "x has 70 rows, but y has 60"),
        ({"x": (X, X[:9])}, r"x\[0\] has 70 rows, but x\[1\] has 9"),
        ({"x": X[:0]}, "holds no samples"),
        ({"x": X * 1j}, "real numbers"),
        ({"x": np.where(np.arange(70)[:, None] == 8, np.nan, X)}, "row 8 of x has a value that is NaN"),
        ({"optimizer": "sgd", "learning_rate": 1e200}, "NaN or infinite in epoch 1; lower the learning_rate"),
        ({"momentum": 1}, "must be under 1"),
        ({"network": None}, "either a network or a model"),
        ({"network": "nn.Flatten()", "weights": None}, "no weights to train"),
        ({"weights": START | {"bias": np.ones(3, int)}}, "'bias' must be an array of floats"),
        ({"model": START}, "give bare weights as `weights`"),
        ({"model": {"kind": "nn", "version": 2}}, "use a newer kiln"),
        ({"y": np.arange(70) - 1, "loss": "nn.cross_entropy_of_logits", "batch": 4}, "from 0 to 2, not -1"),
    ],
)
def test_what_fit_refuses(inputs, message, compiling_device):
    with pytest.raises(kiln.Error, match=message):
        fit(compiling_device, **inputs)


def test_what_predict_refuses(device):
    with pytest.raises(kiln.Error, match="give the network's weights"):
        kiln.call("nn.predict", network="nn.Dense(5, 3)", x=X, device=device)
    with pytest.raises(kiln.Error, match="a row for each sample"):
        nn.Sequential(["lambda x: x.T"]).predict(X, device=device)


def test_a_wrong_layer_in_a_pipeline_is_named():
    Path("wrong.yaml").write_text("""kiln: 1
steps:
  model:
    nn.fit:
      network:
        hidden: nn.Dense(5, 4, relu)
        out: nn.Dense(3, 1)
      x: ones((8, 5))
      y: ones(8)
      loss: nn.mean_squared_error
print: [model.history]
""")
    assert "Dense 'out' takes 3 features, but got shape (8, 4)" in refused("run", "wrong.yaml")


def test_the_transformer_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/nn-transformer.yaml", {"epochs": 6}, device=compiling_device)
    digits, marks, answer = (np.asarray(printed[name]) for name in ("digits", "marks", "answer"))
    assert float(printed.accuracy) > 0.98
    np.testing.assert_array_equal(answer[::-1], np.where(marks, 9 - digits, digits))
    assert load_file("transformer.safetensors")["feed.1.weight"].shape == (64, 64)
    assert drawn_share("transformer.png") > 0.002


def test_the_lstm_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/nn-lstm.yaml", {"epochs": 8}, device=compiling_device)
    assert float(printed.error) < 0.25 < 1 < float(printed.error_of_no_change)
    assert drawn_share("lstm.png") > 0.01


def test_the_demosaicking_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/nn-demosaic.yaml", {"side": 192, "epochs": 10}, device=compiling_device)
    truth, bilinear, learned = (np.load("demosaicked.npz")[name] for name in ("truth", "bilinear", "learned"))
    # At a blue pixel, bilinear red is the mean of the four corners.
    corners = (truth[:-2:2, :-2:2] + truth[2::2, :-2:2] + truth[:-2:2, 2::2] + truth[2::2, 2::2]) / 4
    np.testing.assert_allclose(bilinear[1:-1:2, 1:-1:2, 0], corners[..., 0], atol=1e-6)
    assert float(printed.learned_psnr) == pytest.approx(-10 * np.log10(np.mean((learned - truth) ** 2)), rel=1e-4)
    assert float(printed.learned_psnr) > float(printed.bilinear_psnr) + 3
    assert drawn_share("demosaicked.png") > 0.3
