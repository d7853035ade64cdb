import json
import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy import optimize
from shell import ROOT, kiln_command

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(35)
T, START = np.linspace(0, 4, 30), np.array([1.0, 1, 0])
Y = rng.uniform(1, 3, (200, 1)) * np.exp(-rng.uniform(0.5, 3, (200, 1)) * T) + rng.normal(0.5, 0.02, (200, 30))
DECAY = {"residual": "lambda z, t, y: z[0] * exp(-z[1] * t) + z[2] - y", "start": START}
ONE, TIGHT = DECAY | {"params": {"t": T, "y": Y[0]}}, {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}


@pytest.fixture
def fit(compiling_device):
    return lambda **inputs: kiln.call("estimate.least_squares", device=compiling_device, **inputs)


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-5), ("float32", 1e-3)])
def test_against_curve_fit(dtype, tolerance, fit):
    found, (z, covariance) = fit(**ONE, dtype=dtype), optimize.curve_fit(decay, T, Y[0], START, **TIGHT)
    np.testing.assert_allclose(found.z, z, rtol=tolerance)
    np.testing.assert_allclose(found.covariance, covariance, rtol=10 * tolerance)
    np.testing.assert_allclose(found.residual, decay(T, *z) - Y[0], atol=tolerance)
    assert float(found.cost) == pytest.approx(np.square(decay(T, *z) - Y[0]).sum() / 2, tolerance)
    assert (found.z.dtype, bool(found.converged)) == (dtype, True)


def test_float64_params_are_not_rounded_to_suit_the_start(fit):
    late = {
        "residual": "lambda z, t, y: z[0] * exp(-z[1] * (t - t[0])) + z[2] - y",
        "params": {"t": T + 1e9, "y": Y[0]},
    }
    np.testing.assert_allclose(fit(start=np.float32(START), **late).z, optimize.curve_fit(decay, T, Y[0])[0], rtol=1e-5)


def test_a_batch_too_large_for_one_pass_with_bounds_of_its_own(fit):
    lower, upper = np.array([0, 0.9, -np.inf]), rng.uniform((1, 1, 0.4), (4, 4, 0.8), (9000, 3))
    y = np.tile(Y, (45, 1))
    found = fit(**DECAY, params={"t": T}, each={"y": y}, lower=lower, upper=upper)
    z = np.asarray(found.z)
    assert np.all(found.converged) and (lower <= z).all() and (z <= upper).all()
    assert (z == lower).any() and (z == upper).any(0).all()
    for row in [*range(0, 9000, 450), np.argmax(found.iterations)]:
        peer = optimize.curve_fit(decay, T, y[row], START, bounds=(lower, upper[row]), **TIGHT)[0]
        np.testing.assert_allclose(z[row], peer, rtol=1e-4)


def test_narrow_valleys_that_meet_bounds_in_float32(fit):
    a = rng.normal(size=(40, 20, 8)) + 300 * rng.normal(size=(40, 20, 1))
    b = np.einsum("pij,pj->pi", a, rng.normal(0, 0.5, (40, 8))) + rng.normal(size=(40, 20))
    inputs = {"residual": "lambda z, a, b: a @ z - b", "each": {"a": a, "b": b}, "start": np.zeros(8)}
    least = [optimize.lsq_linear(*own, (-0.3, 0.5), "bvls").cost for own in zip(a, b, strict=True)]
    np.testing.assert_allclose(fit(**inputs, lower=-0.3, upper=0.5, dtype="float32").cost, least, rtol=1e-3)


def test_a_flat_valley_is_followed_to_its_end(fit):
    found = fit(residual="lambda z, t: z[0] + z[1] * (1e5 + t) - cos(3 * t)", params={"t": T}, start=[0, 0], tol=1e-7)
    assert np.asarray(found.z)[1] == pytest.approx(np.polyfit(T, np.cos(3 * T), 1)[0], rel=0.01)


def test_equal_bounds_fix_an_unknown(fit):
    found = fit(**ONE, lower=[-np.inf, -np.inf, 0], upper=[np.inf, np.inf, 0])
    z, covariance = optimize.curve_fit(lambda t, *z: decay(t, *z, 0), T, Y[0], START[:2], **TIGHT)
    np.testing.assert_allclose(found.z, [*z, 0], rtol=1e-4)
    np.testing.assert_allclose(found.covariance, np.pad(covariance, (0, 1)), rtol=1e-3)


@pytest.mark.parametrize(
    ("residual", "start", "minimum"),
    [
        ("stack((10 * (z[1] - z[0] ** 2), 1 - z[0]))", [-1.2, 1], [1, 1]),
        ("stack((z[0] - 1e6, z[1] - 2e-6, z[0] * z[1] - 2))", [1, 1], [1e6, 2e-6]),
        ("stack((log(z[0]) + 9, z[1]))", [5, 1], [np.exp(-9), 0]),
        ("z", [1, 2], [0, 0]),
    ],
    ids=["Rosenbrock", "badly scaled", "near the domain's edge", "at the origin"],
)
def test_hard_problems(residual, start, minimum, fit):
    found = fit(residual=f"lambda z: {residual}", start=start)
    np.testing.assert_allclose(found.z, minimum, rtol=1e-8, atol=1e-14)
    assert bool(found.converged)


@pytest.mark.parametrize("unknowns", [3, 100])
def test_an_offset_that_the_residuals_cannot_see(unknowns, fit):
    rises = rng.normal(size=unknowns - 1)
    with pytest.warns(match="do not determine every unknown"):
        found = fit(residual="lambda z, d: tile(diff(z) - d, 2)", params={"d": rises}, start=np.zeros(unknowns))
    np.testing.assert_allclose(np.diff(found.z), rises, atol=1e-8)
    assert np.isinf(found.covariance).all()


def test_stopping_short_is_not_called_converged(fit):
    with pytest.warns(match="not converged after max_iter = 1 steps"):
        assert not bool(fit(**ONE, max_iter=1).converged)
    with pytest.warns(match="stopped short of a minimum"):
        assert not bool(fit(residual="lambda z: z + 1 if z > 0 else z + 9", start=3).converged)


def test_the_inverse_in_a_formula(device):
    roots = rng.normal(size=(5, 6, 20))
    found = kiln.eval("vmap(estimate.inverse)(a)", a=roots @ roots.mT, device=device)
    np.testing.assert_allclose(found, np.linalg.inv(roots @ roots.mT), atol=1e-14)


def test_from_the_command(compiling_device):
    inputs = "residual=lambda z, n: z * z - n", "start=1", "each={n: [4, 9]}"
    found = json.loads(kiln_command("call", "estimate.least_squares", *inputs, "--json", "--device", compiling_device))
    np.testing.assert_allclose(found["z"], [[2], [3]])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"start": [1, np.inf, 0]}, "start[1] is inf, but must be finite"),
        ({"start": np.zeros((2, 2, 3))}, "start must be a vector, or have one for each problem"),
        ({"lower": 0.5}, "lower[2] = 0.5 is above start[2] = 0"),
        ({"upper": np.array([[2, 2, 2], [2, 0, 2]])}, "start[1] = 1 is above upper[1, 1] = 0"),
        ({"lower": 2, "upper": 1}, "lower[0] = 2 is above upper[0] = 1"),
        ({"lower": [0, 0]}, "lower has shape (2,), but each problem needs (3,)"),
        ({"upper": np.nan}, "upper[0] is nan"),
        ({"params": {"t": T}}, "'y'"),
        ({"params": {"t": T}, "each": {"y": 1}}, "'y' in each must be an array"),
        ({"params": {"t": T[:0], "y": 1}}, "residual gives an empty array"),
        ({"params": {"t": T, "y": np.where(np.arange(30) == 6, np.nan, Y[0])}}, "NaN or infinite at the start"),
        ({"residual": "1 + 1"}, "must be a function of the unknowns"),
    ],
)
def test_wrong_input(inputs, message, fit):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        fit(**ONE | inputs)


def test_the_sample_finds_the_model_behind_the_quotes(compiling_device):
    printed = kiln.run(ROOT / "samples/estimate-heston.yaml", device=compiling_device)
    truth = {"v0": 0.04, "kappa": 1.5, "theta": 0.06, "xi": 0.6, "rho": -0.7}
    for (name, value), error in zip(truth.items(), np.asarray(printed.errors), strict=True):
        assert abs(float(printed[name]) - value) < 3 * error < 0.2 * abs(value)
    assert float(printed["max(abs(fit.residual))"]) < 1
    assert drawn_share("heston-smiles.png") > 0.003
