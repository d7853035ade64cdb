import kiln
import numpy as np
import pytest
import scipy.sparse
from shell import ROOT
from sklearn.linear_model import ElasticNet, Lasso

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(9)
DICTIONARY = rng.normal(size=(60, 24)) * rng.uniform(0.15, 0.3, (60, 1)) * (rng.uniform(size=(60, 24)) < 0.6)
SIGNALS, PENALTY = rng.normal(size=(19, 24)), 0.3


@pytest.fixture
def code(compiling_device):
    def call(op, dictionary=DICTIONARY, signals=SIGNALS, **options):
        return kiln.call(f"pursuit.{op}", dictionary=dictionary, signals=signals, device=compiling_device, **options)

    return call


def fitted(model=Lasso, **options):
    return (
        model(PENALTY / 24, fit_intercept=False, tol=1e-13, max_iter=10**5, **options)
        .fit(DICTIONARY.T, SIGNALS.T)
        .coef_
    )


def objective(codes):
    codes = np.asarray(codes, np.float64)
    return np.square(SIGNALS - codes @ DICTIONARY).sum(1) / 2 + PENALTY * np.abs(codes).sum(1)


@pytest.mark.parametrize(
    ("dictionary", "dtype"), [(DICTIONARY, "float32"), (DICTIONARY, None), (scipy.sparse.csr_array(DICTIONARY), None)]
)
def test_fista_reaches_the_lasso_objective(dictionary, dtype, code):
    found = code("fista", dictionary, penalty=PENALTY, dtype=dtype)
    np.testing.assert_allclose(objective(found.codes), objective(fitted()), rtol=1e-7)
    np.testing.assert_allclose(found.residual, np.linalg.norm(SIGNALS - found.codes @ DICTIONARY, axis=1), rtol=1e-5)
    assert 0.9 < found.step * np.linalg.norm(DICTIONARY, 2) ** 2 <= 1 + 1e-6
    assert np.min(found.iterations) < np.max(found.iterations) < 300


@pytest.mark.parametrize(
    ("prox", "options"),
    [
        ("pursuit.non_negative", {"positive": True}),
        ("pursuit.elastic_net", {"model": ElasticNet}),
        ("lambda z, step: z / (1 + step)", None),
    ],
)
def test_other_penalties(prox, options, code):
    ridge = np.linalg.solve(DICTIONARY @ DICTIONARY.T + PENALTY * np.eye(60), DICTIONARY @ SIGNALS.T).T
    found = code("fista", penalty=PENALTY, prox=prox, tol=1e-10)
    np.testing.assert_allclose(found.codes, fitted(**options) if options else ridge, atol=1e-6)


@pytest.mark.parametrize(
    ("op", "options"),
    [("fista", {"prox": "pursuit.l0", "penalty": 0.1}), ("lca", {"threshold": "pursuit.hard", "min_threshold": 1})],
)
def test_hard_thresholds_do_not_shrink(op, options, code):
    unit = DICTIONARY / np.linalg.norm(DICTIONARY, axis=1, keepdims=True)
    codes = np.asarray(code(op, unit, **options).codes)
    assert 0 < np.count_nonzero(codes) < codes.size / 3
    assert np.abs((SIGNALS - codes @ unit) @ unit.T)[codes != 0].max() < 1e-3


def test_a_warm_start_and_csr_codes(code):
    found = code("fista", penalty=PENALTY, start=scipy.sparse.csr_array(fitted()), format="csr")
    assert np.max(found.iterations) == 1
    np.testing.assert_allclose(found.codes.toarray(), fitted(), atol=1e-8)


@pytest.mark.parametrize(
    ("prox", "expected"),
    [
        ("pursuit.soft", lambda z, step: z - z.clip(-step, step)),
        (
            "lambda z, step: z * max(1 - step / norm(z, axis=1, keepdims=True), 0)",
            lambda z, step: z * (1 - step / np.linalg.norm(z, axis=1, keepdims=True)).clip(0),
        ),
    ],
    ids=["elements", "rows"],
)
def test_a_large_batch_follows_float64(prox, expected, code):
    """Large enough for several batches on a CPU, and for TF32 parts on a GPU."""
    dictionary, signals = rng.normal(size=(1001, 255)) / 16, rng.normal(size=(2203, 255))
    found = code("fista", dictionary, signals, prox=prox, tol=0, max_iter=3, dtype="float32")
    x = z = np.zeros((2203, 1001))
    t = 1
    for _ in range(3):
        moved, next_t = z + found.step * (signals - z @ dictionary) @ dictionary.T, (1 + (1 + 4 * t * t) ** 0.5) / 2
        before, x = x, expected(moved, found.step)
        z, t = x + (t - 1) / next_t * (x - before), next_t
    np.testing.assert_allclose(found.codes, x, atol=1e-5 * np.abs(x).max())


def test_lca_on_a_large_batch(code):
    dictionary, signals = rng.normal(size=(1001, 255)) / 16, rng.normal(size=(2203, 255))
    found = code("lca", dictionary, signals, rate=0.4, adapt=1, tol=0, max_iter=3, dtype="float32")
    b = signals @ dictionary.T
    u, level = 0.4 * b, np.abs(b).mean(1, keepdims=True)
    for _ in range(2):
        s = u - u.clip(-level, level)
        u += 0.4 * (b - u - s @ dictionary @ dictionary.T + s)
    np.testing.assert_allclose(found.u, u, atol=1e-5 * np.abs(u).max())
    np.testing.assert_allclose(found.residual, np.linalg.norm(signals - found.codes @ dictionary, axis=1), rtol=1e-5)


def test_the_update_kernel_agrees_with_its_definition(compiling_device):
    rows, (t, enough) = rng.normal(size=(3, 19, 301)).astype(np.float32), rng.uniform(1, 90, (2, 19)).astype(np.float32)
    # Some pull against their momentum, and so restart.
    before, z, going = rows[0], rows[0] + rows[1], np.arange(19) != 4
    pull = rows[2] - 5 * rows[1] * (np.arange(19)[:, None] % 2 == 0)
    names = {"x": before, "z": z, "pull": pull, "t": t, "going": going, "enough": enough, "device": compiling_device}
    rest = "t, going, enough, pursuit.soft, 0.1, 2"
    wide = "*pursuit._split_for_tf32(z), pad(pull, ((0, 0), (0, 3)))"
    x, high, low, *others = kiln.eval(f"pursuit._fista_update_in_parts(x, {wide}, {rest})", **names)
    expected = kiln.eval(f"pursuit._fista_update(x, z, pull, {rest})", **names)
    for actual, wanted in zip((x, np.add(high, low)[:, :301], *others), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=2e-6)
    assert not np.any(np.asarray(high).view(np.uint32) % 2**13)
    assert not np.any(np.add(high, low)[:, 301:])
    assert 0 < np.sum(np.asarray(others[0]) < t) < 19


@pytest.mark.parametrize(
    ("count", "atoms", "length", "scale", "prox"),
    [
        (70, 45, 30, 1, "pursuit.soft"),
        (133, 200, 150, 1e-12, "pursuit.non_negative"),
        (65, 96, 256, 1e12, "pursuit.soft"),
        (9001, 70, 100, 1, "lambda z, level: clip(z, 0.01, 0.5)"),
    ],
)
def test_rounds_of_fista_follow_single_steps(count, atoms, length, scale, prox, compiling_device):
    rng = np.random.default_rng(1)
    dictionary = (rng.normal(size=(atoms, length)) * 10 ** rng.uniform(-3, 0, (atoms, 1))).astype(np.float32)
    y = (scale * rng.normal(size=(count, length)) * 10 ** rng.uniform(-2, 2, (count, 1))).astype(np.float32)
    y[3] = 0
    start = (scale * rng.normal(size=(count, atoms)) * (y[:, :1] > 0) / 100).astype(np.float32)
    step, b = float(1 / np.linalg.norm(dictionary, 2) ** 2), y @ dictionary.T
    rest = kiln.Function(prox), step, 0.01 * scale

    def call(name, *arguments, **options):
        function = kiln.Function.from_file(ROOT / "plugins/pursuit/shrinkage.kiln", name)
        return function(*arguments, device=compiling_device, **options)

    found, enough, fixed = call("fista_start_of_rounds", b, start, 0.05, y, dictionary)
    for rounds in (2, 1, 3):
        found = call("fista_rounds", found, fixed, dictionary, enough, *rest, rounds)
    state, enough = call("fista_start", b, start, 0.05, "dense", dtype="float64")
    for _ in range(6):
        pull = (y - np.asarray(state.point[0]) @ dictionary) @ dictionary.T
        state = call("fista_step", state, pull, enough, "dense", *rest, "rows")
    # Rounding may decide whether a signal has just settled.
    agrees = np.asarray(found.iterations) == np.asarray(state.iterations)
    assert agrees.mean() > 0.98 and np.min(found.iterations) < np.max(found.iterations) == 6
    codes, expected = np.asarray(found.moving[0]), np.asarray(state.codes)
    assert np.all((np.abs(codes[:, :atoms] - expected).max(1) <= 2e-5 * np.abs(expected).max(1) + 1e-7 * scale)[agrees])
    assert not codes[:, atoms:].any()


def test_tf32_holds_the_high_part(compiling_device):
    x = (rng.normal(size=(9, 96)) * 10 ** rng.uniform(-15, 15, (9, 96))).astype(np.float32)
    high, low = map(np.asarray, kiln.eval("pursuit._split_for_tf32(x)", x=x, device=compiling_device, precision="fast"))
    assert not np.any(high.view(np.uint32) % 2**13)
    assert np.all(high + low == x) and np.all(np.abs(low) <= np.abs(x) / 2**10)


def test_soft_lca_reaches_the_same_optimum(code):
    found = code("lca", min_threshold=PENALTY)
    np.testing.assert_allclose(objective(found.codes), objective(fitted()), rtol=1e-6)
    np.testing.assert_allclose(found.thresholds, PENALTY)
    assert found.rate == pytest.approx(1 / np.linalg.norm(DICTIONARY, 2) ** 2, rel=1e-5)


def test_lca_follows_its_equation(code):
    b, gram = SIGNALS @ DICTIONARY.T, DICTIONARY @ DICTIONARY.T
    u, level = np.zeros_like(b), np.abs(b).mean(1, keepdims=True)
    for _ in range(15):
        u += 0.1 * (b - u - (u - u.clip(-level, level)) @ (gram - np.eye(60)))
        level = np.maximum(0.95 * level, 0.3)
    with pytest.warns(Warning, match="19 signals had not settled after 15 iterations"):
        found = code("lca", min_threshold=0.3, rate=0.1, max_iter=15)
    assert np.count_nonzero(~np.asarray(found.converged)) == 19
    np.testing.assert_allclose(found.u, u, atol=1e-12)
    np.testing.assert_allclose(found.thresholds, level[:, 0])
    np.testing.assert_allclose(found.codes, u - u.clip(-level, level), atol=1e-12)


@pytest.mark.parametrize("op", ["fista", "lca"])
def test_zeros(op, code):
    with pytest.warns(Warning, match="60 zero atoms"):
        assert not np.any(code(op, 0 * DICTIONARY).codes)
    with pytest.warns(Warning, match="19 zero signals"):
        assert not np.any(code(op, signals=0 * SIGNALS).codes)


def test_wrong_options(code):
    with pytest.raises(ValueError, match="lower the rate"):
        code("lca", rate=50, max_iter=400)
    with pytest.raises(ValueError, match=r"start has shape \(19, 24\), but the codes \(19, 60\)"):
        code("fista", start=SIGNALS)
