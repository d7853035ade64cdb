"""The convolutive, semi and kernel factorisations, against plain float64 references."""

import itertools

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.io import wavfile
from shell import ROOT, kiln_command


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call("nmf." + op, device=compiling_device, seed=0, **inputs)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_falls(history):
    history = np.asarray(history)
    assert (np.diff(history) <= 1e-9 * history[0]).all()
    assert history[-1] < history[0]


def worst_match(planted, found):
    """The least cosine between a planted column and the found one that is nearest to it."""
    planted, found = (np.asarray(x) / np.linalg.norm(x, axis=0) for x in (planted, found))
    return (planted.T @ found).max(1).min()


def down(x, count):
    return np.eye(len(x), k=-count) @ x


def right(x, count):
    return x @ np.eye(x.shape[1], k=count)


def convolved(w, h):
    return sum(down(w[t], f) @ right(h[f], t) for t, f in itertools.product(range(len(w)), range(len(h))))


def convolutive_step(v, w, h, beta):
    def ratio(correlate):
        estimate = convolved(w, h)
        return correlate(v * estimate ** (beta - 2)) / correlate(estimate ** (beta - 1))

    frames, shifts = range(len(w)), range(len(h))
    w = w * ratio(lambda x: np.array([sum(down(x, -f) @ right(h[f], t).T for f in shifts) for t in frames]))
    return w, h * ratio(lambda x: np.array([sum(down(w[t], f).T @ right(x, -t) for t in frames) for f in shifts]))


@pytest.mark.parametrize(("loss", "beta", "shifts"), [("frobenius", 2, 4), ("kl", 1, 4), ("kl", 1, 1)])
def test_convolutive_matches_the_reference(call, rng, loss, beta, shifts):
    v, w, h = (rng.uniform(0.1, 1, shape) for shape in ((20, 90), (3, 20, 2), (shifts, 2, 90)))
    found = call("convolutive", v=v, w=w, h=h, loss=loss, max_iter=8, tol=0, check_every=1)
    for _ in range(8):
        w, h = convolutive_step(v, w, h, beta)
    np.testing.assert_allclose(found.w, w)
    np.testing.assert_allclose(found.h, h)
    estimate = convolved(w, h)
    twice_the_loss = (v - estimate) ** 2 if beta == 2 else 2 * (v * np.log(v / estimate) - v + estimate)
    assert found.error == pytest.approx(np.sqrt(twice_the_loss.sum()))
    assert_falls(found.history)


def test_a_long_convolutive_fit_does_not_drift_on_tensor_cores(gpu, rng):
    shapes = {"v": (512, 8192), "w": (8, 512, 4), "h": (12, 4, 8192)}
    arrays = {name: rng.uniform(0.1, 1, shape).astype("f") for name, shape in shapes.items()}
    options = {"loss": "kl", "max_iter": 100, "tol": 0, "device": gpu}
    narrow = kiln.call("nmf.convolutive", **arrays, **options)
    wide = kiln.call("nmf.convolutive", **{name: array.astype(float) for name, array in arrays.items()}, **options)
    np.testing.assert_allclose(narrow.h, wide.h, atol=1e-4 * np.asarray(wide.h).max())


def test_convolutive_recovers_planted_factors_and_shares_v_out(call, rng):
    w = rng.uniform(0.5, 1, (3, 20, 2)) * (rng.random((3, 20, 2)) < 0.3)
    h = rng.uniform(0.5, 1, (4, 2, 90)) * (rng.random((4, 2, 90)) < 0.05)
    h[..., -2:] = 0
    options = {"loss": "kl", "max_iter": 500, "tol": 0}
    v = convolved(w, h)
    found = call("convolutive", v=v, w=w, shifts=4, fixed="w", **options)
    np.testing.assert_array_equal(found.w, w)
    np.testing.assert_allclose(found.h, h, atol=0.01)

    parts = [np.asarray(call("reconstruct", model=found, components=[k], v=v + 1j).v) for k in (0, 1)]
    np.testing.assert_allclose(sum(parts), v + 1j)
    np.testing.assert_allclose(parts[1].real, convolved(w[..., 1:], h[:, 1:]), atol=0.01)
    np.testing.assert_allclose(call("reconstruct", model=found).v, convolved(w, np.asarray(found.h)), atol=1e-12)
    with pytest.raises(kiln.Error, match="no component 2"):
        call("reconstruct", model=found, components=[2])

    # A pattern is defined only up to a move in time, so a blind fit has spare frames.
    v = convolved(w, h.sum(0, keepdims=True))
    blind = call("convolutive", v=v, rank=2, frames=7, init="nndsvda", **options)
    windows = np.concatenate([np.asarray(blind.w)[t : t + 3].reshape(-1, 2) for t in range(5)], 1)
    assert worst_match(w.reshape(-1, 2), windows) > 0.99


def test_semi_matches_the_reference(call, rng):
    x, g = rng.normal(size=(12, 90)), rng.uniform(0.1, 1, (90, 3))
    found = call("semi", x=x, g=g, max_iter=15, tol=0, check_every=1)
    for _ in range(15):
        f = x @ g @ np.linalg.pinv(g.T @ g)
        xf, ff = x.T @ f, f.T @ f
        g = g * np.sqrt((xf.clip(0) + g @ (-ff).clip(0)) / ((-xf).clip(0) + g @ ff.clip(0)))
    f = x @ g @ np.linalg.pinv(g.T @ g)
    np.testing.assert_allclose(found.g, g, atol=1e-12)
    np.testing.assert_allclose(found.f, f)
    assert found.error == pytest.approx(np.linalg.norm(x - f @ g.T))
    assert_falls(found.history)


def test_semi_recovers_planted_clusters_despite_zero_columns(call, rng):
    f, g = rng.normal(size=(12, 3)), np.eye(3)[np.arange(90) % 3] * rng.uniform(0.8, 1.2, (90, 1))
    g[0] = 0
    found = call("semi", x=f @ g.T, rank=3, tol=0)
    assert found.error < 1e-3 * np.linalg.norm(f @ g.T)
    assert worst_match(g, found.g) > 0.95
    again = call("transform", model=found, v=f @ g.T, max_iter=1000, tol=0)
    np.testing.assert_allclose(again.g, found.g, atol=0.01)
    assert call("semi", x=np.zeros((12, 90)), rank=3, init="random").error == 0


KERNELS = {
    "rbf": lambda a, b: np.exp(-((a[:, None] - b) ** 2).sum(2) / a.shape[1]),
    "linear": lambda a, b: a @ b.T,
    "lambda x, y: (1 + x @ y) ** 2": lambda a, b: (1 + a @ b.T) ** 2,
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matches_the_reference(call, rng, name):
    x, w, kernel = rng.normal(size=(90, 10)), rng.normal(size=(15, 3)), KERNELS[name]
    budget, alpha, decay = x[:15], 0.01, 0.001
    options = {"alpha": alpha, "decay": decay, "batch": 30, "shuffle": False, "max_iter": 20, "tol": 0}
    found = call("kernel", x=x, budget=budget, w=w, kernel=name, **options)
    k_bb = kernel(budget, budget)

    def codes(points):
        return np.linalg.solve(w.T @ k_bb @ w + alpha * np.eye(3), w.T @ kernel(budget, points))

    for batch in np.split(x, 3) * 20:
        h = codes(batch)
        gradient = (k_bb @ w @ h @ h.T - kernel(budget, batch) @ h.T) / 30 + decay * w
        w = w - gradient / (np.linalg.norm(k_bb, 2) * np.linalg.norm(h @ h.T / 30) + decay)
    np.testing.assert_allclose(found.w, w)
    np.testing.assert_allclose(found.h, codes(x))
    wh = w @ codes(x)
    assert found.error**2 == pytest.approx(np.trace(kernel(x, x) - 2 * kernel(x, budget) @ wh + wh.T @ k_bb @ wh))
    assert found.error < np.asarray(found.history)[0]
    kiln.save("model.npz", found)
    np.testing.assert_allclose(call("transform", model=kiln.load("model.npz"), v=x + 1).h, codes(x + 1))


@pytest.mark.parametrize("init", ["spectral", "random"])
def test_kernel_recovers_planted_clusters(call, rng, init):
    labels = np.arange(90) % 3
    x = 3 * rng.normal(size=(3, 10))[labels] + 0.01 * rng.normal(size=(90, 10))
    found = call("kernel", x=x, rank=3, budget=15, init=init, batch=30, tol=0)
    h = np.asarray(found.h)
    assert found.error < 0.03 * np.sqrt(90)
    np.testing.assert_allclose(np.linalg.lstsq(h.T, np.eye(3)[labels])[0].T @ h, np.eye(3)[labels].T, atol=0.01)


ONES = np.ones((90, 10))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("convolutive", {"v": ONES, "rank": 2}, "give frames"),
        ("convolutive", {"v": ONES, "rank": 2, "frames": 11}, "too small"),
        ("convolutive", {"v": ONES, "w": np.ones((2, 9, 2))}, r"needs \(2, 90, 2\)"),
        ("semi", {"x": ONES * np.nan, "rank": 2}, r"x\[0, 0\] is NaN"),
        ("semi", {"x": ONES, "g": ONES}, r"needs \(10, 10\)"),
        ("kernel", {"x": ONES, "rank": 16, "budget": 15}, "needs a budget of as many"),
        ("kernel", {"x": ONES, "rank": 2, "budget": ONES.T}, "the same columns"),
        ("kernel", {"x": ONES, "rank": 2, "budget": 15, "kernel": "lambda x, y: x * y"}, "one number"),
        ("kernel", {"x": ONES, "rank": 2, "budget": 15, "kernel": "lambda x, y: -(x @ y)"}, "semi-definite"),
        ("transform", {"v": ONES, "model": {"kind": "elm"}}, "not one that this plugin made"),
        ("transform", {"v": ONES, "model": {"kind": "nmf", "version": 2}}, "version 2"),
    ],
)
def test_bad_input(call, op, inputs, message):
    with pytest.raises(kiln.Error, match=message):
        call(op, **inputs)


def read_sound(path):
    rate, samples = wavfile.read(path)
    assert rate == 8000
    return samples / (32768 if samples.dtype == np.int16 else 1)


def test_two_instruments_are_separated(compiling_device):
    kiln_command("run", ROOT / "samples/duet.yaml", "--device", compiling_device)
    np.testing.assert_allclose(read_sound("duet.wav"), read_sound(ROOT / "samples/data/duet.wav"), atol=1e-4)
    kiln_command("run", ROOT / "samples/nmf-instruments.yaml", "--device", compiling_device)
    estimates = np.stack([read_sound("instrument-1.wav"), read_sound("instrument-2.wav")])
    for truth in map(read_sound, ["plucked.wav", "blown.wav"]):
        assert np.square(estimates - truth).sum(1).min() < np.square(truth).sum() / 10
    assert drawn_share("instruments.png") > 0.02


def test_the_instruments_of_a_stereo_file_add_up_to_it(compiling_device):
    mono = read_sound(ROOT / "samples/data/duet.wav")[:20_001]
    wavfile.write("mine.wav", 8000, np.stack([mono, mono / 2], 1).astype(np.float32))
    kiln_command(
        "run", ROOT / "samples/nmf-instruments.yaml", "--device", compiling_device, "--set", "mixture=mine.wav"
    )
    np.testing.assert_allclose(read_sound("instrument-1.wav") + read_sound("instrument-2.wav"), 0.75 * mono, atol=1e-3)
