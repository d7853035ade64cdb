import itertools
import re
from pathlib import Path

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(10)
ATOMS = np.linalg.qr(rng.normal(size=(24, 16)))[0].T + rng.normal(size=(16, 24)) / 10
ATOMS /= np.linalg.norm(ATOMS, axis=1, keepdims=True)
CODES = (rng.uniform(size=(1024, 16)).argsort() < 2) * rng.choice([-1, 1], (1024, 16)) * rng.uniform(1, 2, (1024, 16))
SIGNALS = CODES @ ATOMS + rng.normal(size=(1024, 24)) / 100


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(f"pursuit.{op}", device=compiling_device, seed=0, **inputs)


def assert_found(model):
    dictionary = np.asarray(model.dictionary)
    np.testing.assert_allclose(np.linalg.norm(dictionary, axis=1), 1)
    assert np.abs(ATOMS @ dictionary.T).max(1).min() > 0.98
    np.testing.assert_allclose(model.residual, np.linalg.norm(SIGNALS - model.codes @ dictionary, axis=1), rtol=1e-8)


@pytest.mark.parametrize("coder", ["omp", "mp", "fista", "lca"])
def test_a_planted_dictionary_is_learned(coder, call):
    options = {"k": 2} if coder.endswith("mp") else {"penalty": 0.3}
    model = call("learn", signals=SIGNALS, atoms=16, coder=coder, batch=128, epochs=15, **options)
    assert_found(model)
    history = np.asarray(model.history)
    assert history[-1] < history[0]


def test_a_dead_atom_is_replaced(call):
    unrelated = np.linalg.svd(ATOMS)[2][-1]
    model = call("learn", signals=SIGNALS, dictionary=np.vstack((ATOMS[:15], unrelated)), k=2, batch=128)
    assert model.replaced >= 1
    assert_found(model)
    kiln.save("model.npz", model)
    saved = kiln.load("model.npz")
    assert (saved.kind, saved.version) == ("pursuit.dictionary", 1)


def test_planted_sparse_components_are_recovered(call):
    planted = np.zeros((2, 50))
    planted[0, [3, 11, 12, 30, 49]], planted[1, [0, 7, 11, 21, 40]] = [2, -1, 1, 1, -1], [1, 1, 0.7, 2, -1]
    planted /= np.linalg.norm(planted, axis=1, keepdims=True)
    signals = rng.normal(size=(3000, 2)) * [6, 3] @ planted + rng.normal(size=(3000, 50)) + 7
    model = call("sparse_pca", signals=signals, k=5, components=2, epsilon=0.4)
    np.testing.assert_array_equal(model.support, planted.nonzero()[1].reshape(2, 5))
    components = np.asarray(model.components)
    assert np.sum(components * planted, 1).min() > 0.98
    assert np.asarray(model.variance)[0] == pytest.approx(np.var(signals @ components[0], ddof=1))


def test_the_spannogram_finds_the_best_support_at_low_rank(call):
    factor = rng.normal(size=(12, 3))
    covariance = factor @ factor.T
    best = max(np.linalg.eigvalsh(covariance[np.ix_(s, s)])[-1] for s in itertools.combinations(range(12), 4))
    assert np.asarray(call("sparse_pca", covariance=covariance, k=4).variance)[0] == pytest.approx(best)
    with pytest.warns(Warning, match="no variance was left for 1 component"):
        assert np.isfinite(call("sparse_pca", covariance=0 * covariance, k=4).components).all()


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("learn", {"signals": SIGNALS}, "either the number of atoms or a dictionary"),
        ("learn", {"signals": SIGNALS, "atoms": 16, "coder": "lca", "k": 2}, "lca takes a penalty"),
        ("sparse_pca", {"k": 1}, "either signals or a covariance"),
        ("sparse_pca", {"covariance": np.tri(12), "k": 1}, "must be symmetric"),
        ("sparse_pca", {"covariance": np.eye(12), "k": 13}, "k is 13, but the data has only 12 columns"),
        ("sparse_pca", {"covariance": np.eye(12), "k": 1, "d": 9}, "lower d or raise epsilon"),
        ("sparse_pca", {"covariance": np.eye(12) * np.nan, "k": 1}, "row 0 of covariance has NaN"),
    ],
)
def test_wrong_input(op, inputs, message, call):
    with pytest.raises(ValueError, match=re.escape(message)):
        call(op, **inputs)


def test_the_denoising_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/pursuit-denoise.yaml", device=compiling_device)
    assert float(np.asarray(printed.denoised_psnr)) > float(np.asarray(printed.noisy_psnr)) + 8
    assert np.load("denoised.npy").shape == (128, 128)
    assert min(drawn_share("denoised.png"), drawn_share("atoms.png")) > 0.3


def test_the_denoising_sample_on_a_file(compiling_device):
    np.save("mine.npy", np.kron(rng.integers(0, 256, (8, 8)), np.ones((16, 16))).astype(np.uint8))
    sample = (ROOT / "samples/pursuit-denoise.yaml").read_text()
    Path("mine.yaml").write_text(sample.replace("drawing(128)", "{load: mine.npy}"))
    printed = kiln.run("mine.yaml", device=compiling_device)
    error = np.mean(np.square(np.load("denoised.npy") - np.load("mine.npy")))
    assert float(np.asarray(printed.denoised_psnr)) == pytest.approx(10 * np.log10(255**2 / error), rel=1e-4)
    assert error < 20**2 / 4


def test_the_sensing_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/pursuit-sensing.yaml", device=compiling_device)
    assert min(np.asarray(share) for share in printed.values()) > 0.95
