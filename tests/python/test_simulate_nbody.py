import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.integrate import solve_ivp
from shell import BIN, ROOT, kiln_command

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(20)
COUNT = 27
# A loose lattice, so that no pair comes close.
X = 1.3 * np.indices((3, 3, 3)).reshape(3, -1).T + rng.uniform(-0.1, 0.1, (COUNT, 3))
V, MASSES, CHARGES = rng.normal(0, 0.2, (COUNT, 3)), rng.uniform(0.5, 2, COUNT), rng.normal(size=COUNT)


@pytest.fixture
def nbody(compiling_device):
    usual = {"positions": X, "velocities": V, "masses": MASSES, "dt": 1e-3, "steps": 100}
    return lambda **inputs: kiln.call("simulate.nbody", device=compiling_device, **usual | inputs)


def integrated(repulsion, softening, time):
    def slope(_, state):
        x, v = state.reshape(2, COUNT, 3)
        away = x[:, None] - x
        r = np.sqrt((away**2).sum(2) + softening**2 + np.eye(COUNT))
        return np.stack((v, (away * (repulsion(r) / r)[..., None]).sum(1) / MASSES[:, None])).ravel()

    solution = solve_ivp(slope, (0, time), np.stack((X, V)).ravel(), "DOP853", rtol=1e-11, atol=1e-11)
    return solution.y[:, -1].reshape(2, COUNT, 3)


@pytest.mark.parametrize(
    ("inputs", "repulsion"),
    [
        ({"params": {"G": 2}, "softening": 0.3}, lambda r: -2 * np.outer(MASSES, MASSES) / r**2),
        ({"potential": "simulate.coulomb", "charges": CHARGES}, lambda r: np.outer(CHARGES, CHARGES) / r**2),
        ({"potential": "simulate.lennard_jones"}, lambda r: 48 / r**13 - 24 / r**7),
        ({"force": "lambda r, m2, k: k * m2 * (2 - r)", "params": {"k": 0.5}}, lambda r: 0.5 * MASSES * (2 - r)),
    ],
    ids=["gravity", "coulomb", "lennard_jones", "own force"],
)
def test_each_law_against_runge_kutta(inputs, repulsion, nbody):
    run = nbody(**inputs)
    x, v = integrated(repulsion, inputs.get("softening", 0), 0.1)
    np.testing.assert_allclose(run.positions, x, atol=2e-6)
    np.testing.assert_allclose(run.velocities, v, atol=3e-5)
    assert ("energy" in run) == ("force" not in inputs)


def test_a_param_may_be_a_formula(nbody):
    typed, given = nbody(params={"G": "pi / 2"}), nbody(params={"G": np.pi / 2})
    np.testing.assert_allclose(typed.positions, given.positions, rtol=1e-12)
    with pytest.raises(SyntaxError, match="in the value of G"):
        nbody(params={"G": "2 *"})


def test_an_ellipse_closes_with_an_error_of_second_order(nbody):
    pair = {"positions": [[-0.75, 0], [0.75, 0]], "velocities": np.array([[0, -0.5], [0, 0.5]]) / 3**0.5, "masses": 0.5}
    errors = [
        np.abs(np.asarray(nbody(**pair, dt=2 * np.pi / steps, steps=steps).positions) - pair["positions"]).max()
        for steps in (1000, 2000)
    ]
    assert errors[0] < 1e-3
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(("dtype", "rounding"), [("float64", 1e-12), ("float32", 1e-4)])
def test_energy_and_momentum_are_kept_through_a_collapse(dtype, rounding, nbody):
    run = nbody(softening=0.3, steps=3000, every=500, dtype=dtype)
    first, second = np.triu_indices(COUNT, 1)
    potential = -np.sum(MASSES[first] * MASSES[second] / np.hypot(np.linalg.norm(X[first] - X[second], axis=1), 0.3))
    np.testing.assert_allclose(run.energy, np.full(7, potential + MASSES @ (V**2).sum(1) / 2), rtol=1e-4)
    np.testing.assert_allclose(run.momentum, np.tile(MASSES @ V, (7, 1)), atol=rounding)
    assert np.asarray(run.positions).dtype == dtype
    assert np.asarray(run.velocities).std() > 5 * V.std()


def test_a_negative_dt_goes_back(nbody):
    there = nbody(softening=0.3)
    back = nbody(positions=there.positions, velocities=there.velocities, softening=0.3, dt=-1e-3)
    np.testing.assert_allclose(back.positions, X, atol=1e-13)


@pytest.mark.parametrize("law", [{"softening": 0.1}, {"force": "lambda r: exp(-r)", "masses": 2}])
def test_no_array_of_all_pairs_is_stored(law, compiling_device):
    x = rng.normal(size=(4000, 3))
    kiln.stats(reset=True)
    before = kiln.stats().peak_bytes
    kiln.call("simulate.nbody", positions=x, dt=1e-3, steps=3, device=compiling_device, **law)
    assert kiln.stats().peak_bytes - before < 8 * 4000**2 / 2


def test_a_pipeline_names_its_own_law_and_streams_to_its_out_folder(compiling_device):
    Path("spring.yaml").write_text("""kiln: 1
functions:
  spring: "lambda r2, k: k * r2 / 2"
steps:
  run:
    simulate.nbody:
      {positions: [[-1.0], [1.0]], potential: spring, params: {k: 2}, dt: 0.001, steps: 1000, every: 100, file: x.npy}
print: [run.t]
""")
    kiln_command("run", "spring.yaml", "--out", "results", "--device", compiling_device)
    np.testing.assert_allclose(np.load("results/x.npy")[:, 1, 0], np.cos(2 * np.linspace(0, 1, 11)), atol=1e-6)


def test_snapshots_are_the_states_on_the_way(nbody):
    both = {"softening": 0.3, "every": 3, "snapshot": "lambda x, v: stack((x, v))", "measure": False}
    kept, streamed = nbody(**both), nbody(**both, file="orbits.npy")
    np.testing.assert_allclose(kept.t, 1e-3 * np.append(np.arange(0, 100, 3), 100))
    for row, steps in ((0, 0), (5, 15), (-1, 100)):
        shorter = nbody(softening=0.3, steps=steps)
        np.testing.assert_array_equal(np.asarray(kept.snapshots)[row], (shorter.positions, shorter.velocities))
    np.testing.assert_array_equal(np.load("orbits.npy"), kept.snapshots)
    assert set(streamed) == {"positions", "velocities", "t"}


def test_a_run_that_fails_leaves_an_older_file_as_it_was(nbody):
    np.save("orbits.npy", [7])
    with pytest.raises(ValueError, match=r"no longer finite by step \d+; try a smaller dt"):
        nbody(force="lambda r: -r ** 9", dt=0.1, every=1, file="orbits.npy")
    assert (os.listdir(), np.load("orbits.npy")) == (["orbits.npy"], [7])


def test_a_write_that_fails_ends_the_run(nbody, compiling_device):
    def with_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    inputs = ["positions=eye(3)", "dt=1e-9", "steps=1e6", "every=1", "file=o.npy", "snapshot=lambda x, v: ones(10000)"]
    command = [BIN / "kiln", "call", "simulate.nbody", *inputs, "--device", compiling_device]
    done = subprocess.run(command, preexec_fn=with_small_files, capture_output=True, text=True)
    assert done.returncode == 1
    assert "o.npy: cannot be written: File too large" in done.stderr
    assert not os.listdir()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"positions": X.T}, "a row of 1 to 8 coordinates for each body, but has shape (3, 27)"),
        ({"positions": X + 0j}, "positions must be real"),
        ({"velocities": V[:, :2]}, "velocities has shape (27, 2), but positions (27, 3)"),
        ({"velocities": np.where(V[4, 1] == V, np.nan, V)}, "velocities[4, 1] is nan"),
        ({"masses": MASSES[1:]}, "one for each of the 27 bodies, but has shape (26,)"),
        ({"masses": np.arange(COUNT)}, "masses must be above 0, but masses[0] is 0"),
        ({"positions": X[[*range(26), 5]]}, "the force on body 5 is not finite at the start"),
        ({"params": {"g": 2}}, "the law does not read 'g' of params"),
        ({"potential": "lambda d: 1 / d"}, "the law must take the distance"),
        ({"potential": "simulate.coulomb"}, "the law needs charges"),
        ({"charges": CHARGES}, "the law reads neither q1 nor q2"),
        ({"potential": "lambda r: r", "force": "lambda r: -1"}, "a potential or a force, not both"),
        ({"dt": 0}, "dt must be finite and not 0"),
        ({"file": "orbits.npy"}, "a file needs every"),
        ({"steps": 10**9, "every": 1}, "past the limit of 10000000"),
    ],
)
def test_wrong_input_is_named(inputs, message, nbody):
    with pytest.raises(ValueError, match=re.escape(message)):
        nbody(**inputs)


def test_the_galaxies_sample(compiling_device):
    printed = kiln.run(ROOT / "samples/simulate-galaxies.yaml", {"stars": 150}, device=compiling_device)
    assert float(printed.energy_drift) < 1e-3
    assert float(printed.momentum_drift) < 1e-5
    assert np.load("orbits.npy").shape == (9, 302, 3)
    assert drawn_share(Path("galaxies.png")) > 0.002
