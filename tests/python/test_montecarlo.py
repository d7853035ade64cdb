import re

import kiln
import numpy as np
import pytest
from conftest import is_found
from pictures import drawn_share
from scipy.stats import norm
from shell import ROOT, kiln_command

pytestmark = pytest.mark.skipif(not is_found("CPU compiler"), reason="the interpreter is too slow for these")

CALL, PUT = "lambda s, k: max(s - k, 0)", "lambda s, k: max(k - s, 0)"
ASIAN, BEST = "lambda average, k: max(average - k, 0)", "lambda s, k: max(max(s) - k, 0)"
PLAIN = {"spot": 100, "vol": 0.2, "k": 100}
HESTON = {"spot": 100, "k": 100, "v0": 0.0175, "kappa": 1.5768, "theta": 0.0398, "xi": 0.5751, "rho": -0.5711}
ANDERSEN = {"spot": 100, "k": 100, "v0": 0.04, "kappa": 0.5, "theta": 0.04, "xi": 1, "rho": -0.9}
MERTON = {"spot": 100, "k": 100, "vol": 0.15, "intensity": 0.1, "jump_mean": -0.9, "jump_sd": 0.45}
CONTINUOUS, BERMUDAN = {"monitoring": "continuous"}, {"exercise": "bermudan"}


@pytest.fixture
def price(device):
    def priced(payoff=CALL, params=PLAIN, **inputs):
        inputs = {"rate": 0.05, "paths": 100_000, "seed": 1, "device": device, **inputs}
        return kiln.call("montecarlo.price", payoff=payoff, params=params, **inputs)

    return priced


@pytest.fixture(params=["philox", "mrg32k3a", "xorwow", "sobol"])
def generator(request):
    if request.param != "philox" and not is_found("GPU compiler"):
        pytest.skip("there is no CUDA toolkit, and so no cuRAND")
    return request.param


def assert_near(result, name, expected, bias=0.0):
    error = np.asarray(result["stderr" if name in ("price", "value") else f"{name}_stderr"])
    assert np.shape(result[name]) == np.shape(expected) == error.shape
    np.testing.assert_array_less(np.abs(np.asarray(result[name]) - expected), 4 * error + bias + 1e-12)


def black_scholes(s, k, r, v, t, q=0):
    d = (np.log(s / k) + (r - q + v * v / 2) * t) / (v * np.sqrt(t))
    return s * np.exp(-q * t) * norm.cdf(d) - k * np.exp(-r * t) * norm.cdf(d - v * np.sqrt(t))


def slope(f, x):
    return (f(x + 1e-3) - f(x - 1e-3)) / 2e-3


# Published prices, as other libraries' tests quote them: the payoff, params, rate, maturity, steps, other inputs, the
# price, and the bias allowed.
PUBLISHED = {
    "Haug, European": (CALL, {"spot": 60, "k": 65, "vol": 0.3}, 0.08, 0.25, 1, {}, 2.1333684, 0),
    "Clewlow and Strickland": (
        "lambda geometric, k: max(geometric - k, 0)", {**PLAIN, "dividend": 0.03}, 0.06, 1, 10, {}, 5.3425607, 0,
    ),
    "Linetsky 1": (ASIAN, {"spot": 2, "k": 2, "vol": 0.1}, 0.02, 1, 8, CONTINUOUS, 0.0559860, 1e-5),
    "Linetsky 5": (ASIAN, {"spot": 2, "k": 2, "vol": 0.5}, 0.05, 1, 8, CONTINUOUS, 0.2464157, 5e-5),
    "El Babsiri and Noel": (
        "lambda s, k, low: max(s - k, 0) * (low <= 90)", {**PLAIN, "dividend": 0.02},
        0.05, 1, 3, CONTINUOUS, 1.64005, 0,
    ),
    "Broadie, Glasserman and Kou": (
        "lambda s, low: s - low", {"spot": 100, "vol": 0.3}, 0.05, 1, 1, CONTINUOUS, 23.7884, 0,
    ),
    "Haug, best of two": (
        BEST, {"spot": [100, 105], "k": 98, "dividend": [0.06, 0.09], "vol": [0.11, 0.16], "correlation": 0.63},
        0.05, 0.5, 1, {}, 8.0700772, 0,
    ),
    "Krekel": (
        "lambda s, k: max(mean(s) - k, 0)",
        {"spot": [100] * 4, "k": 100, "vol": 0.4, "correlation": (np.eye(4) + 1) / 2},
        0, 5, 2, {}, 28.0073695, 0,
    ),
    "Fang and Oosterlee": (CALL, HESTON, 0, 1, 24, {"model": "heston"}, 5.7851554, 0.005),
    "Andersen": (CALL, ANDERSEN, 0, 10, 80, {"model": "heston"}, 13.0846701, 0.02),
    "d'Halluin, Forsyth and Vetzal": (PUT, MERTON, 0.05, 0.25, 2, {"model": "merton"}, 3.1490257, 0),
    "Longstaff and Schwartz": (PUT, {"spot": 36, "k": 40, "vol": 0.2}, 0.06, 1, 50, BERMUDAN, 4.4778, 0.005),
    "Glasserman": (BEST, {**PLAIN, "spot": [100, 100], "dividend": 0.1}, 0.05, 3, 9, BERMUDAN, 13.9018, 0.03),
}  # fmt: skip


@pytest.mark.parametrize("source", PUBLISHED)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_published_prices(source, dtype, price, device):
    payoff, params, rate, maturity, steps, more, expected, bias = PUBLISHED[source]
    paths = 2e8 if device == "cuda" else 4e6 / steps**0.8
    result = price(payoff, params, rate=rate, maturity=maturity, steps=steps, paths=int(paths), dtype=dtype, **more)
    assert_near(result, "price", expected, bias + 1e-5 * expected)
    assert result.stderr < 0.01 * expected


def test_closed_forms(device):
    def value(call, **names):
        return np.asarray(kiln.eval(f"montecarlo.{call}", device=device, **names))

    strikes = np.array([80.0, 100, 130])
    exact = black_scholes(100, strikes, 0.05, 0.2, 2, 0.01)
    np.testing.assert_allclose(value("black_scholes(100, k, 0.05, 0.2, 2, 0.01)", k=strikes), exact, rtol=1e-12)
    np.testing.assert_allclose(
        value("heston(100, k, 0.05, 2, 0.04, 0, 0.04, 0, 0.3, 0.01)", k=strikes), exact, rtol=1e-8
    )
    assert value("black_scholes(90, 100, 0, 0, 1, put=True)") == 10
    assert value("geometric_asian(100, 100, 0.06, 0.2, 1, 10, 0.03)") == pytest.approx(5.3425606635, abs=1e-9)
    assert value("heston(strike=100, rate=0, maturity=1, **p)", p=HESTON) == pytest.approx(5.7851554344, abs=1e-7)
    assert value("heston(strike=100, rate=0, maturity=10, **p)", p=ANDERSEN) == pytest.approx(13.084670137, abs=1e-7)


def test_the_interval_covers_the_price_as_often_as_it_claims(price, generator):
    if generator not in ("philox", "sobol"):
        pytest.skip("cuRAND takes a second to start this generator")
    seeds = 400 if generator == "philox" else 100
    results = [price(paths=4096, seed=seed, generator=generator, antithetic=seed % 2 == 1) for seed in range(seeds)]
    covered = np.mean([abs(r.price - black_scholes(100, 100, 0.05, 0.2, 1)) < 1.96 * r.stderr for r in results])
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / seeds)


def test_chunks_change_only_the_rounding(price, generator):
    inputs = {"steps": 5, "paths": 10_001, "generator": generator, "greeks": "vol", "scramblings": 3}
    whole, cut = price(ASIAN, **inputs), price(ASIAN, batch=1001, **inputs)
    assert [cut.price, cut.stderr, cut.d_vol] == pytest.approx([whole.price, whole.stderr, whole.d_vol], rel=1e-10)


def test_less_noise_for_the_same_paths(price, generator):
    inputs = {"steps": 252, "paths": 2**13, "generator": generator}
    known = kiln.eval("montecarlo.geometric_asian(100, 100, 0.05, 0.2, 1, 252)")
    control = {"control": "lambda geometric, k: max(geometric - k, 0)", "control_price": known}
    for more, most in [({}, 0.1), ({"antithetic": True}, 0.07), (control, 0.004)]:
        result = price(ASIAN, **inputs, **more)
        assert_near(result, "price", 5.78184, 4e-5)
        assert result.stderr < most / (2 if generator == "sobol" else 1)


def test_running_to_a_tolerance(price):
    result = price(tolerance=0.02, paths=None)
    assert 0.017 < result.stderr <= 0.02 and result.paths < 700_000
    with pytest.warns(RuntimeWarning, match="above the tolerance"):
        assert price(tolerance=1e-5, paths=1000).paths == 1000


def test_pathwise_greeks(price):
    strikes = np.array([90.0, 110])
    names = ["spot", "vol", "rate", "maturity", "dividend", "k", "gamma"]
    result = price(params={**PLAIN, "k": strikes}, steps=3, greeks=names, paths=400_000)
    at = {"s": 100, "v": 0.2, "r": 0.05, "t": 1, "q": 0, "k": strikes}
    for name, letter in zip(names, at, strict=False):
        exact = slope(lambda x, letter=letter: black_scholes(**{**at, letter: x}), at[letter])
        assert_near(result, f"d_{name}", np.diag(exact) if name == "k" else exact)
        assert result.methods[f"d_{name}"] == "pathwise"
    assert_near(
        result, "gamma", slope(lambda s: slope(lambda x: black_scholes(x, strikes, 0.05, 0.2, 1), s), 100), 2e-5
    )


@pytest.mark.parametrize("maturity", [1, 0.002])
def test_a_digitals_greeks(maturity, price):
    def exact(s=100, v=0.2):
        return -slope(lambda k: black_scholes(s, k, 0.05, v, maturity), 100)

    result = price("lambda s, k: s > k", maturity=maturity, greeks="spot, vol, gamma", paths=2e6)
    assert set(result.methods.values()) == {"differences"}
    assert_near(result, "d_spot", slope(exact, 100))
    assert_near(result, "d_vol", slope(lambda v: exact(v=v), 0.2))
    assert_near(result, "gamma", slope(lambda s: slope(exact, s), 100))
    assert result.d_spot_stderr < 0.02 * result.d_spot


@pytest.mark.parametrize("barrier", [90, 99.5])
def test_a_barriers_greeks(barrier, price):
    def exact(s=100, v=0.2):
        reflected = (barrier / s) ** (0.1 / v**2 - 1) * black_scholes(barrier**2 / s, 100, 0.05, v, 1)
        return black_scholes(s, 100, 0.05, v, 1) - reflected

    payoff = "lambda s, k, low, h: max(s - k, 0) if low > h else 0"
    result = price(payoff, {**PLAIN, "h": barrier}, greeks=["spot", "vol"], paths=2e6, **CONTINUOUS)
    assert_near(result, "price", exact())
    assert_near(result, "d_spot", slope(exact, 100))
    assert_near(result, "d_vol", slope(lambda v: exact(v=v), 0.2))


def test_greeks_have_their_parameters_shapes(price):
    def exchange(first=100, second=90, rho=0.5):
        return black_scholes(first, second, 0, np.sqrt(0.13 - 0.12 * rho), 1)

    params = {"spot": [100, 90], "vol": [0.2, 0.3], "correlation": [[1, 0.5], [0.5, 1]]}
    result = price("lambda s: max(s[0] - s[1], 0)", params, steps=2, greeks=["spot", "correlation"])
    assert_near(result, "d_spot", [slope(exchange, 100), slope(lambda s: exchange(second=s), 90)])
    assert_near(result, "d_correlation", (1 - np.eye(2)) * slope(lambda rho: exchange(rho=rho), 0.5) / 2)


def test_hestons_greeks(price):
    result = price(CALL, HESTON, model="heston", steps=12, greeks=["spot", "v0"])
    exact = kiln.eval("grad(lambda p: montecarlo.heston(strike=100, rate=0.05, maturity=1, **p))(p)", p=HESTON)
    assert result.methods == {"d_spot": "pathwise", "d_v0": "differences"}
    assert_near(result, "d_spot", float(exact.spot), 0.002)
    assert_near(result, "d_v0", float(exact.v0), 0.3)


def test_every_name_agrees_with_the_paths(price, device):
    """Zero volatility for the second asset makes its column known."""
    market = {"params": {"spot": [100, 50], "vol": [0.3, 0]}, "rate": 0.05, "dates": [0.1, 0.15, 0.7, 2], "paths": 1}
    track = {
        "last": {"start": "s", "update": "lambda s: s"},
        "rises": {"start": 0, "update": "rises + (s > last) * step * dt"},
    }
    names = ["s", "average", "geometric", "low", "high", "rises"]
    result = price({name: f"lambda {name}: {name}[1]" for name in names}, track=track, **market)
    t, s = (np.asarray(part) for part in kiln.call("montecarlo.paths", device=device, **market).values())
    s = s[0, :, 1]
    np.testing.assert_allclose(s, 50 * np.exp(0.05 * t), rtol=1e-14)
    expected = [s[-1], s[1:].mean(), np.exp(np.log(s[1:]).mean()), s[0], s[-1], np.diff(t) @ [1, 2, 3, 4]]
    assert result.names == tuple(names)
    np.testing.assert_allclose(result.price, np.array(expected) * np.exp(-0.1), rtol=1e-13)
    assert price(None, cashflow="lambda s: s[1]", **market).price == pytest.approx(200, rel=1e-14)


@pytest.mark.parametrize(
    ("model", "still"),
    [("gbm", {}), ("merton", {**MERTON, "intensity": 0}), ("heston", {**HESTON, "v0": 0, "theta": 0})],
)
def test_zero_volatility_gives_the_exact_value(model, still, price):
    result = price(CALL, {**PLAIN, **still, "vol": 0}, model=model, steps=7)
    assert (result.price, result.stderr) == (pytest.approx(100 - 100 * np.exp(-0.05), rel=1e-12), 0)


def test_perfect_correlation(price):
    params = {"spot": [100, 100, 100], "vol": 0.2, "correlation": 1}
    assert price("lambda s: max(s) - min(s)", params, steps=3).price == 0


def test_float32_sums_lose_nothing(price, device):
    paths = 10**10 if device == "cuda" else 10**8
    result = price("lambda s: 0 * s + 0.1", rate=0, paths=paths, dtype="float32")
    assert (result.price, result.paths) == (pytest.approx(np.float32(0.1).item(), rel=1e-12), paths)


def test_a_price_is_one_kernel_and_stores_no_path(price):
    kiln.stats(reset=True)
    price(ASIAN, steps=50, greeks=["spot", "vol"], dtype="float32")
    assert kiln.stats().launches == 2 and kiln.stats().peak_bytes < 100_000
    kiln.stats(reset=True)
    price(ASIAN, {"spot": 90, "vol": 0.3, "k": 95}, steps=60, greeks=["spot", "vol"], dtype="float32", seed=2)
    assert kiln.stats().compiled == 0


@pytest.mark.parametrize(
    "payoff", ["lambda s, k: (s - k) / abs(s - k) + s", "lambda s, k: 2 * clip((s - k) * 1e9, 0, 1)"]
)
def test_a_jump_with_no_comparison_gets_its_greek(price, payoff):
    found = price(payoff, greeks="k", paths=400_000)
    assert abs(found.d_k + 0.037524) < 4 * found.d_k_stderr < 0.004 and found.methods.d_k == "differences"


def test_slips_that_would_only_change_the_price_are_named(price, device):
    with pytest.warns(RuntimeWarning, match="reads 'divident'"):
        price(ASIAN, {**PLAIN, "divident": 0.02})
    with pytest.raises(ValueError, match="must be real"):
        price("lambda s, k: s * 1j - k")
    with pytest.raises(MemoryError):
        kiln.call("montecarlo.paths", params=PLAIN, paths=10**12, steps=100, batch=100, device=device)


def test_paths_stream_to_a_file(device, generator):
    inputs = {"params": PLAIN, "steps": 20, "paths": 5001, "generator": generator, "seed": 4, "device": device}
    whole = np.asarray(kiln.call("montecarlo.paths", **inputs).s)
    kiln.call("montecarlo.paths", file="paths.npy", batch=1000, **inputs)
    np.testing.assert_allclose(np.load("paths.npy"), whole, rtol=1e-12)
    returns = np.diff(np.log(whole))
    assert whole.shape == (5001, 21) and (whole[:, 0] == 100).all()
    np.testing.assert_allclose(np.cov(returns.T) * 20 / 0.04, np.eye(20), atol=0.1)


def test_integrals(device, generator):
    for f, box, exact in [
        ("sin", {"upper": np.pi}, 2),
        ("lambda x, y: x * y * y", {"upper": [1, 3]}, 4.5),
        ("lambda x, k=2: k * x", {}, 1),
        ("lambda x: [sum(x * x) < 1, x[0] ** 2]", {"lower": [-1, -1, -1]}, [4 * np.pi / 3, 8 / 3]),
    ]:
        result = kiln.call("montecarlo.integrate", f=f, points=2**16, generator=generator, seed=1, device=device, **box)
        assert_near(result, "value", exact, 1e-9)


def test_a_payoff_given_by_name_is_checked_as_its_text_is(price):
    kiln.define("stays_inside", "lambda low, high: (low > 85) * (high < 115) * 1.0")
    with pytest.raises(ValueError, match="not two of those"):
        price("stays_inside", {"spot": 100, "vol": 0.2}, **CONTINUOUS)


def test_params_draw_numbers_of_their_own(price):
    assert price("lambda a, b: a - b", {"spot": 1, "vol": 0, "a": "normal()", "b": "normal()"}, paths=10).price != 0


def test_the_samples(device):
    def sample(name):
        return next(iter(kiln.run(ROOT / f"samples/{name}.yaml", {"paths": 50_000}, device=device).values()))

    assert_near(sample("asian"), "price", 5.78184, 4e-5)
    assert drawn_share("asian-paths.png") > 0.05
    smile = sample("local-volatility")
    assert_near(smile, "price", black_scholes(100, np.linspace(80, 120, 5), 0.02, 0.2127, 1), 0.4)

    rng, vol = np.random.default_rng(0), np.array([0.2, 0.25, 0.3])
    z = rng.multivariate_normal(np.zeros(3), [[1, 0.5, 0.4], [0.5, 1, 0.6], [0.4, 0.6, 1]], (200_000, 8))
    worst = np.exp(np.cumsum((0.03 - vol**2 / 2) / 4 + vol * z / 2, 1)).min(2)
    quarter = np.argmax(worst >= 1, 1) + 1
    at_end = np.where(worst[:, -1] >= 0.6, 1, worst[:, -1]) * np.exp(-0.06)
    paid = np.where((worst >= 1).any(1), (1 + 0.025 * quarter) * np.exp(-0.03 * quarter / 4), at_end)
    assert_near(sample("autocallable"), "price", paid.mean(), 0.001)


def test_from_the_command():
    inputs = ["params={spot: [100, 90], vol: 0, k: 95}", f"payoff={BEST}", "greeks=[spot, k]", "paths=10"]
    assert "d_spot: [1. 0.]" in kiln_command("call", "montecarlo.price", *inputs)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"params": {**PLAIN, "vol": -0.2}}, "vol is -0.2, but must be 0 or more"),
        ({"params": {"spot": 100, "volatility": 0.2}}, "the model gbm needs 'vol' in params"),
        ({"params": {**PLAIN, "spot": [1, 1, 1], "correlation": -0.9}}, "not positive semi-definite"),
        ({"params": {**PLAIN, "spot": [1, 1, 1], "vol": [0.1, 0.2]}}, "vol is for 2 assets"),
        ({"params": {**PLAIN, "rate": 0.1}}, "'rate' cannot be a name in params"),
        ({"paths": 0}, "'paths' must be at least 1, not 0"),
        ({"dates": [0.5, 0.5]}, "dates must rise, from after today, but date 2 is 0.5"),
        ({"payoff": "lambda avg: avg"}, "payoff:1:1: the lambda takes the unknown name 'avg' (known: dividend, k,"),
        ({"payoff": "lambda s: log(s - 1e6)"}, "the payoff is NaN or infinite for 100000 of 100000 paths"),
        ({"greeks": "delta"}, "there is no Greek for 'delta'; known: dividend, k, maturity, rate, spot, vol, gamma"),
        ({"model": "heston", "params": HESTON, **CONTINUOUS}, "continuous monitoring is for gbm alone"),
        ({"payoff": "lambda low, high: high > 2 * low", **CONTINUOUS}, "not two of those"),
        ({"params": {**PLAIN, "k": [90, 100]}, "steps": 2, **BERMUDAN}, "one payoff that gives one number"),
        ({"track": {"n": {"start": 0}}}, "'n' in track needs a start and an update"),
    ],
)
def test_refusals(inputs, message, price):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        price(**inputs)
