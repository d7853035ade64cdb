import kiln
import numpy as np
import pytest
import scipy.stats
from reference import assert_same


def drawn(formula, device, seed=5, **options):
    return np.asarray(kiln.eval(formula, device=device, seed=seed, **options))


@pytest.mark.parametrize(
    ("formula", "distribution"),
    [
        ("uniform(-1, 3, 20000)", scipy.stats.uniform(-1, 4)),
        ("normal(2, 3, 20000)", scipy.stats.norm(2, 3)),
        ("exponential(2, 20000)", scipy.stats.expon(scale=2)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_continuous_distribution(formula, distribution, dtype, device):
    sample = drawn(formula, device, dtype=dtype)
    assert sample.dtype == dtype
    assert scipy.stats.kstest(sample, distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("formula", "distribution"),
    [
        ("integers(3, 10, 20000)", scipy.stats.randint(3, 10)),
        ("random.randint(5, size=20000)", scipy.stats.randint(0, 5)),
        ("choice(2, 20000, p=[0.2, 0.8])", scipy.stats.bernoulli(0.8)),
        ("poisson(3, 20000)", scipy.stats.poisson(3)),
        ("poisson(40, 20000)", scipy.stats.poisson(40)),
    ],
)
def test_discrete_distribution(formula, distribution, device):
    counts = np.bincount(drawn(formula, device))
    assert np.abs(np.cumsum(counts) / 20000 - distribution.cdf(np.arange(len(counts)))).max() < 0.014


def test_permutations_repeat_nothing(device):
    order = drawn("permutation(1000)", device)
    assert sorted(order) == list(range(1000)) != list(order)
    assert len(set(drawn("choice(50, 40, replace=False)", device))) == 40


@pytest.mark.parametrize(
    "formula",
    [
        "uniform(-1, 2, 1001)",
        "uniform(size=(7, 33), dtype=float32).T[1:]",
        "integers(1000, size=4099, offset=3)",
        "integers(9, size=(300, 50)).sum(0), integers(9, size=(5, 5001)).max(1), cumsum(choice([-1, 1], 9000))[::9]",
    ],
)
def test_one_seed_gives_the_same_bits_everywhere(formula, device):
    expected = kiln.eval(formula, device="interpreter", seed=7)
    for threads in (None, 32):
        assert_same(kiln.eval(formula, device=device, seed=7, threads=threads), expected, ulps=0)


def test_normals_agree_within_the_stated_error(device):
    here, reference = (drawn("normal(size=200000)", where, dtype="float32") for where in (device, "interpreter"))
    assert np.abs(here - reference).max() < 1e-5


def test_no_two_draws_share_numbers(device):
    source = """
def noise():
    return uniform(size=100)
def f():
    total = zeros((3, 100))
    for i in range(3):
        total[i] = noise()
    return concatenate((noise(), noise(), total.ravel()))
"""
    assert len(set(drawn(source, device))) == 500


def test_each_element_of_a_loop_draws_its_own(device):
    source = "def f():\n    x = zeros(1000)\n    while x == 0:\n        x = uniform()\n    return x"
    assert len(set(drawn(source, device))) == 1000


def test_chunks_give_what_one_call_would(device):
    chunk = kiln.Function("lambda n, first: normal(size=n, stream=4, offset=first)")
    parts = [chunk(n, first, device=device, seed=1) for n, first in ((401, 0), (599, 401))]
    assert_same(np.concatenate(parts), chunk(1000, 0, device=device, seed=1))


def test_without_a_seed_each_call_is_fresh(device):
    assert drawn("uniform()", device, seed=None) != drawn("uniform()", device, seed=None)
    assert drawn("normal(size=5)", device).shape == (5,)
