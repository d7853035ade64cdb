import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.special import j0
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
SPEED, DENSITY, SPACING, DT = 1500.0, 1000.0, 1e-3, 2e-7
SHAPE, CENTRE, WIDTH = (39, 50), (17, 22), 2.5e-3
DISTANCE = SPACING * np.hypot(*(np.indices(SHAPE) - np.reshape(CENTRE, (2, 1, 1))))
PULSE = np.exp(-((DISTANCE / WIDTH) ** 2) / 2)
SENSORS = np.array([[17, 37], [2, 5], [38, 49]])


@pytest.fixture
def acoustics(compiling_device):
    usual = {"speed": SPEED, "spacing": SPACING, "dt": DT, "steps": 220, "pressure": PULSE, "sensors": SENSORS}
    return lambda **inputs: kiln.call("simulate.acoustics", device=compiling_device, **usual | inputs)


def spread_pulse(r, t):
    """A Gaussian pulse in the open plane, by its Hankel transform, for each time and distance."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    k = (nodes + 1) * 4 / WIDTH
    spectrum = 4 * WIDTH * weights * k * np.exp(-((k * WIDTH) ** 2) / 2)
    return np.cos(SPEED * np.outer(t, k)) * spectrum @ j0(np.outer(k, r))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_pulse_spreads_and_leaves_as_in_the_open_plane(dtype, acoustics):
    run = acoustics(every=55, dtype=dtype)
    np.testing.assert_allclose(run.traces, spread_pulse(DISTANCE[tuple(SENSORS.T)], DT * np.arange(221)), atol=1e-5)
    np.testing.assert_allclose(run.snapshots, spread_pulse(DISTANCE, np.asarray(run.t)).reshape(5, *SHAPE), atol=1e-5)
    np.testing.assert_array_equal(run.pressure, np.asarray(run.snapshots)[-1])
    assert np.asarray(run.pressure).dtype == dtype


def test_with_no_layer_a_wave_wraps_round_exactly_at_any_dt(acoustics):
    wave = np.cos(2 * np.pi * (3 * np.arange(9)[:, None] / 9 + 4 * np.arange(15) / 15))
    run = acoustics(pressure=wave, layer=0, dt=10 * DT, steps=30, sensors=None)
    frequency = 2 * np.pi * SPEED / SPACING * np.hypot(3 / 9, 4 / 15)
    np.testing.assert_allclose(run.pressure, wave * np.cos(frequency * 300 * DT), atol=1e-11)


def test_sources_against_greens_function(acoustics):
    def rate(t):
        return np.exp(-(((t - 8e-6) / 2e-6) ** 2))

    # With a delay of r / c * cosh(s), the Green's function's singularity is gone.
    t, s = DT * np.arange(221), (np.arange(1000) + 0.5) * 0.004
    sources, strengths = np.array([CENTRE, (30, 10), CENTRE]), np.array([1, -2, 0.5])
    r = SPACING * np.linalg.norm(SENSORS[:, None] - sources, axis=2)
    left = t[:, None, None, None] - r[..., None] / SPEED * np.cosh(s)
    expected = DENSITY / (2 * np.pi) * 0.004 * (-2 * (left - 8e-6) / 2e-6**2 * rate(left)).sum(3) @ strengths
    run = acoustics(pressure=None, shape=SHAPE, sources=sources, signals=rate(t[:90, None]) * strengths)
    np.testing.assert_allclose(run.traces, expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_change_of_impedance_reflects_its_share(axis, acoustics):
    place = np.arange(200)
    beyond, plane = place >= 100, np.exp(-(((place - 50) / 6) ** 2))
    fields = {"speed": 1500 + 500 * beyond, "density": 1000 + 500 * beyond, "pressure": plane}
    fields = {name: np.expand_dims(values, 1 - axis) for name, values in fields.items()}
    run = acoustics(**fields, layer=0, dt=None, steps=440, sensors=np.roll([[75, 0], [125, 0]], axis, 1))
    before, after = np.asarray(run.traces)[220:].max(0)
    assert (before, after) == pytest.approx((1 / 6, 2 / 3), rel=0.01)
    assert run.dt == pytest.approx(0.3 * SPACING / 2000)


def test_an_unstable_dt_is_refused_with_one_that_works(acoustics):
    bubble = {"density": np.where(DISTANCE < 0.008, 1.2, DENSITY), "speed": np.where(DISTANCE < 0.008, 340, SPEED)}
    with pytest.raises(ValueError, match="unstable in this medium") as refusal:
        acoustics(**bubble, dt=2 * DT)
    run = acoustics(**bubble, dt=float(re.search(r"try (\S+)", str(refusal.value))[1]), steps=1000)
    # The bubble's wall keeps focusing the pulse again, to a few times its first height.
    assert np.abs(run.pressure).max() < 3


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"speed": np.ones((50, 39))}, "speed has shape (50, 39), but the grid is (39, 50), from pressure"),
        ({"speed": 0}, "speed must be above 0"),
        ({"density": np.where(DISTANCE == 0, -1, 1)}, "density[17, 22] is -1"),
        ({"pressure": None}, "give the grid's shape"),
        ({"pressure": None, "shape": SHAPE}, "nothing makes a sound"),
        ({"pressure": None, "shape": (1e9, 1e9)}, "sides must have 1 to 65536 points"),
        ({"sensors": [[0, 0], [39, 3]]}, "point 1 of sensors is (39, 3), which is off the 39 by 50 grid"),
        ({"sensors": [[0.004, 0.01]]}, "must be rows and columns of the grid, but sensors[0, 0] is 0.004"),
        ({"sensors": SENSORS.T}, "a row and a column for each point, but has shape (2, 3)"),
        ({"sources": SENSORS}, "sources and signals come together"),
        ({"sources": SENSORS, "signals": np.ones((3, 40))}, "a column for each of the 3 sources"),
        ({"sources": SENSORS, "signals": np.ones(40), "dt": None}, "signals need dt"),
        ({"spacing": 0}, "spacing must be finite and above 0"),
    ],
)
def test_wrong_input_is_named(inputs, message, acoustics):
    with pytest.raises(ValueError, match=re.escape(message)):
        acoustics(**inputs)


def test_the_lens_sample(compiling_device):
    smaller = {"rows": 80, "columns": 120, "steps": 500}
    printed = kiln.run(ROOT / "samples/simulate-lens.yaml", smaller, device=compiling_device)
    assert float(printed.gain) > 1.5
    assert 6 < float(printed.focus_mm) < 10
    assert drawn_share("lens.png") > 0.01
