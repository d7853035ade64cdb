import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.linalg import toeplitz
from scipy.optimize import minimize_scalar
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(34)
ABSORPTION, PRIOR = rng.uniform(0, 0.4, (9, 4)), np.array([0.1, -0.2, 0, 0.3])
SE, SA = 1e-4 * toeplitz(0.4 ** np.arange(9)), toeplitz(0.6 ** np.arange(4)) * np.outer(*[[0.2, 0.3, 0.4, 0.3]] * 2)
Y = np.exp(-np.exp(rng.multivariate_normal(PRIOR, SA, 200)) @ ABSORPTION.T) + rng.normal(0, 0.01, (200, 9))
USUAL = {
    "forward": "lambda z, a: exp(-a @ exp(z))",
    "params": {"a": ABSORPTION},
    "y": Y[0],
    "noise_covariance": SE,
    "prior": PRIOR,
    "prior_covariance": SA,
    "tol": 1e-13,
}


@pytest.fixture
def optimal(compiling_device):
    return lambda **inputs: kiln.call("estimate.optimal", device=compiling_device, **inputs)


def rodgers(y, se=SE, prior=PRIOR, sa=SA, a=ABSORPTION, steps=60):
    """The textbook's iteration, with the Jacobian worked out by hand."""
    after, inv = prior, np.linalg.inv
    for _ in range(steps + 1):
        z, fitted = after, np.exp(-a @ np.exp(after))
        k = -fitted[:, None] * a * np.exp(z)
        covariance = inv(k.T @ inv(se) @ k + inv(sa))
        gain = covariance @ k.T @ inv(se)
        after = prior + gain @ (y - fitted + k @ (z - prior))
    return {
        "z": z,
        "covariance": covariance,
        "averaging_kernel": gain @ k,
        "degrees_of_freedom": np.trace(gain @ k),
        "fitted": fitted,
        "cost": (y - fitted) @ inv(se) @ (y - fitted) + (z - prior) @ inv(sa) @ (z - prior),
    }


def assert_matches(found, expected, row=(), tolerance=1e-6):
    for name, value in expected.items():
        np.testing.assert_allclose(
            np.asarray(found[name])[row], value, atol=tolerance * np.abs(value).max(), err_msg=name
        )


def test_each_step_is_the_textbooks(optimal):
    for steps in (0, 1, 2):
        with pytest.warns(match=f"not converged after max_iter = {steps} steps"):
            found = optimal(**USUAL, max_iter=steps)
        assert_matches(found, rodgers(Y[0], steps=steps), tolerance=1e-11)
        assert (int(found.iterations), bool(found.converged)) == (steps, False)


def test_it_stops_after_the_first_step_that_is_small_in_the_posteriors_metric(optimal):
    path = [rodgers(Y[0], steps=steps) for steps in range(8)]
    moves = np.diff([at["z"] for at in path], axis=0)
    squares = np.array([move @ np.linalg.solve(at["covariance"], move) for at, move in zip(path, moves, strict=False)])
    for tol in (0.26 * squares[1], 0.24 * squares[1]):
        found = optimal(**USUAL | {"tol": tol})
        assert (int(found.iterations), bool(found.converged)) == (1 + np.argmax(squares <= 4 * tol), True)


def test_a_batch(optimal):
    found = optimal(**USUAL | {"y": Y})
    assert np.all(found.converged)
    for row in range(0, 200, 9):
        assert_matches(found, rodgers(Y[row]), row)


def test_each_problem_with_inputs_of_its_own(optimal):
    scale = rng.uniform(0.8, 1.2, (5, 1, 1))
    a, priors, variances = scale * ABSORPTION, scale[:, 0] * PRIOR, rng.uniform(1e-4, 1e-3, (5, 9))
    own = {"y": Y[:5], "each": {"a": a}, "prior": priors, "noise_variance": variances, "prior_covariance": scale * SA}
    found = optimal(forward=USUAL["forward"], start=priors + 0.1, tol=1e-13, **own)
    for row in range(5):
        assert_matches(found, rodgers(Y[row], np.diag(variances[row]), priors[row], scale[row] * SA, a[row]), row)


def test_an_infinite_variance_leaves_an_observation_out_in_float32(optimal):
    spreads = {"noise_variance": np.append(np.inf, np.full(8, 1e-4)), "prior_variance": 0.1}
    found = optimal(
        **USUAL | dict.fromkeys(("noise_covariance", "prior_covariance")) | spreads | {"tol": 1e-7}, dtype="float32"
    )
    expected = rodgers(Y[0, 1:], 1e-4 * np.eye(8), PRIOR, 0.1 * np.eye(4), ABSORPTION[1:])
    del expected["fitted"]
    assert_matches(found, expected, tolerance=1e-3)
    assert found.z.dtype == "float32"


def test_more_unknowns_than_observations_and_a_prior_that_is_nearly_singular(optimal):
    k, height = rng.normal(size=(9, 70)), np.linspace(0, 1, 70)
    sa = np.exp(-np.square(height[:, None] - height) / 0.1) + 1e-12 * np.eye(70)
    linear = {"forward": "lambda z, a: a @ z", "params": {"a": k}, "prior": np.zeros(70), "prior_covariance": sa}
    gain = sa @ k.T @ np.linalg.inv(k @ sa @ k.T + SE)
    assert_matches(optimal(**USUAL | linear | {"tol": 1e-6}), {"z": gain @ Y[0], "covariance": sa - gain @ k @ sa})


def test_a_step_out_of_the_domain_is_shortened_and_a_bad_start_spoils_only_its_problem(optimal):
    inputs = {"forward": "lambda z: log(z)", "y": -4, "noise_variance": 0.01, "prior_variance": 4, "tol": 1e-12}
    with pytest.warns(match="1 of 2 problems, of which the first is number 1: forward or its derivative is NaN"):
        found = optimal(prior=np.array([[1.0], [-1]]), **inputs)
    best = minimize_scalar(lambda u: (u + 4) ** 2 / 0.01 + (np.exp(u) - 1) ** 2 / 4, (-5, -3))
    np.testing.assert_allclose(found.z, [[np.exp(best.x)], [np.nan]], rtol=1e-6)
    np.testing.assert_array_equal(found.converged, [True, False])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"y": np.where(np.arange(9) == 4, np.nan, Y)}, "y[0, 4] is nan, but must be finite"),
        ({"y": Y[:0]}, "y is empty"),
        ({"y": Y[0] * 1j}, "y must be a dense array of real numbers"),
        ({"y": Y.T, "noise_covariance": None, "noise_variance": 1}, "its transpose would fit"),
        ({"y": Y, "prior": np.zeros((3, 4))}, "prior is for 3 problems, but y is for 200"),
        ({"noise_variance": 1}, "give either noise_variance or noise_covariance"),
        ({"noise_covariance": None, "noise_variance": 0}, "noise_variance[0] is 0, but must be above 0"),
        ({"noise_covariance": SA}, "noise_covariance has shape (4, 4), but each problem needs (9, 9)"),
        ({"prior_covariance": np.tril(SA)}, "prior_covariance[0, 1] is 0, but its mirror image differs"),
        ({"prior_covariance": np.ones((4, 4))}, "prior_covariance is not positive definite"),
        ({"params": {"b": 1}}, "forward has no argument 'b'"),
        ({"each": {"a": Y}}, "'a' is in both params and each"),
        ({"forward": "lambda z, a: (z, z)"}, "must give one array"),
        ({"forward": "lambda z, a: 1j * a @ z"}, "must be real"),
        ({"start": np.full(4, 1e3)}, "forward or its derivative is NaN or infinite at the start"),
    ],
)
def test_wrong_input(inputs, message, optimal):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        optimal(**USUAL | inputs)


def test_the_samples_errors_are_as_large_as_it_says(compiling_device):
    printed = kiln.run(ROOT / "samples/estimate-retrieval.yaml", device=compiling_device)
    assert printed.prior_error == pytest.approx(8, rel=0.05)
    assert float(printed.error) < 3
    assert printed.within_one_sigma == pytest.approx(0.683, abs=0.02)
    assert min(drawn_share("retrieval-profile.png"), drawn_share("retrieval-kernel.png")) > 0.003
