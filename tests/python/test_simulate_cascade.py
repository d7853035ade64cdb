import re

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from scipy.linalg import expm
from scipy.sparse import csr_array
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(21)
SIZE = 30
A, B = (np.tril(rng.uniform(size=(SIZE, SIZE)) * (rng.uniform(size=(SIZE, SIZE)) < 0.2), -1) for _ in range(2))
A, B = A - np.eye(SIZE), B - np.diag(rng.uniform(0, 2, SIZE))
PHI = rng.uniform(size=SIZE)
DX, DENSITY = rng.uniform(0.001, 0.02, 150), rng.uniform(0.5, 3, 150)


@pytest.fixture
def cascade(compiling_device):
    usual = {"phi": PHI, "a": A, "b": B, "dx": DX, "density": DENSITY}
    return lambda **inputs: kiln.call("simulate.cascade", device=compiling_device, **usual | inputs)


@pytest.mark.parametrize("phi", [PHI, rng.uniform(size=(SIZE, 9))], ids=["one", "several"])
@pytest.mark.parametrize(("a", "b"), [(A, B), (csr_array(A), csr_array(B)), (A, csr_array(B))], ids=["dd", "ss", "ds"])
def test_each_step_has_its_own_size_and_density(phi, a, b, cascade):
    run, expected = cascade(phi=phi, a=a, b=b, every=50), [phi]
    for dx, density in zip(DX, DENSITY, strict=True):
        expected.append((np.eye(SIZE) + dx * (A + B / density)) @ expected[-1])
    np.testing.assert_allclose(run.snapshots, expected[::50], rtol=1e-12)
    np.testing.assert_allclose(run.phi, expected[-1], rtol=1e-12)
    np.testing.assert_allclose(run.x, np.append(0, DX.cumsum())[::50])


def test_it_tends_to_the_matrix_exponential_at_first_order(cascade):
    exact = expm(0.5 * (A + B / 4)) @ expm(0.5 * (A + B / 0.5)) @ PHI
    coarse, fine = (np.asarray(cascade(dx=0.5 / n, density=np.repeat([0.5, 4], n)).phi) for n in (500, 1000))
    assert np.abs(coarse - exact).max() / np.abs(fine - exact).max() == pytest.approx(2, rel=0.01)
    np.testing.assert_allclose(2 * fine - coarse, exact, rtol=1e-5)


def test_float32_without_b(cascade):
    run = cascade(phi=np.float32(PHI), a=csr_array(np.float32(A)), b=None, density=None, dx=1e-3, steps=1000)
    np.testing.assert_allclose(run.phi, expm(A) @ PHI, rtol=2e-3)
    assert np.asarray(run.phi).dtype == np.float32
    np.testing.assert_allclose(run.x, [0, 1])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_an_unstable_step_is_a_warning(form, cascade):
    with pytest.warns(match="step 7 takes .* unstable"):
        cascade(a=form(A), b=form(B), density=np.where(np.arange(150) == 7, 1e-4, DENSITY))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": csr_array(A[1:])}, "phi has 30 rows, so a must have shape (30, 30), not (29, 30)"),
        ({"b": csr_array(np.diag(np.full(SIZE, np.inf)))}, "b.data[0] is inf"),
        ({"density": DENSITY[1:]}, "density has 149 entries, but there are 150 steps"),
        ({"density": 0}, "density must be above 0"),
        ({"density": None}, "b and density come together"),
        ({"dx": 0.1, "density": 1}, "give steps"),
        ({"dx": -DX}, "dx must be above 0, but dx[0] is -"),
        ({"a": 1e100 * np.eye(SIZE)}, "no longer finite"),
    ],
)
def test_wrong_input_is_named(inputs, message, cascade):
    with pytest.raises(ValueError, match=re.escape(message)):
        cascade(**inputs)


def test_the_shower_sample(compiling_device):
    protons, pions, muons = np.asarray(kiln.run(ROOT / "samples/simulate-shower.yaml", device=compiling_device).ground)
    assert protons == pytest.approx(0.98, abs=0.01)
    assert muons > pions > 0
    assert drawn_share("shower.png") > 0.002
