import re

import kiln
import numpy as np
import pytest
import scipy.sparse
from shell import ROOT
from sklearn.linear_model import orthogonal_mp

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(8)


def unit_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


UNIT, SIGNALS = unit_rows(rng.normal(size=(150, 40))), rng.normal(size=(37, 40))
LENGTHS = rng.uniform(0.01, 100, (150, 1))


@pytest.fixture
def code(compiling_device):
    def call(op, dictionary, signals, **options):
        found = kiln.call(f"pursuit.{op}", dictionary=dictionary, signals=signals, device=compiling_device, **options)
        codes = found.codes if scipy.sparse.issparse(found.codes) else np.asarray(found.codes)
        return codes, np.asarray(found.residual), np.asarray(found.iterations)

    return call


def plain_mp(unit, signal, k, tol=-1, min_abs=-1, reselect=True):
    codes, residual, steps = np.zeros(len(unit)), signal, 0
    while steps < k and np.linalg.norm(residual) > tol and np.abs(residual).mean() > min_abs:
        correlations = unit @ residual * (reselect | (codes == 0))
        best = np.abs(correlations).argmax()
        codes[best] += correlations[best]
        residual, steps = residual - correlations[best] * unit[best], steps + 1
    return codes, np.linalg.norm(residual), steps


def assert_as_plain_mp(found, unit, signals, **options):
    expected = zip(*(plain_mp(unit, signal, **options) for signal in signals), strict=True)
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-10)


@pytest.mark.parametrize(
    "options", [{"k": 60}, {"k": 60, "reselect": False}, {"k": 60, "tol": 0.4}, {"k": 60, "min_abs": 0.05}]
)
def test_mp_is_the_plain_algorithm(options, code):
    codes, *rest = code("mp", UNIT * LENGTHS, SIGNALS, **options)
    assert_as_plain_mp((codes * LENGTHS.T, *rest), UNIT, SIGNALS, **options)


@pytest.mark.parametrize("options", [{"n_nonzero_coefs": 16}, {"tol": 0.5}, {"tol": 0.5, "n_nonzero_coefs": 2}, {}])
def test_omp_is_scikit_learns(options, code):
    expected, steps = orthogonal_mp(UNIT.T, SIGNALS.T, return_n_iter=True, **options)
    codes, residual, iterations = code("omp", UNIT, SIGNALS, k=options.get("n_nonzero_coefs"), tol=options.get("tol"))
    np.testing.assert_array_equal(codes != 0, expected.T != 0)
    np.testing.assert_allclose(codes, expected.T, atol=1e-10)
    np.testing.assert_allclose(residual, np.linalg.norm(SIGNALS - codes @ UNIT, axis=1), rtol=1e-10)
    np.testing.assert_array_equal(iterations, steps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_omp_on_digits(dtype, code):
    digits = np.loadtxt(ROOT / "samples/data/digits.csv", delimiter=",", skiprows=1)[:, :64]
    codes, residual, _ = code("omp", unit_rows(digits[:256]), digits[256:], k=8, dtype=dtype)
    assert codes.dtype == dtype
    assert residual.mean() == pytest.approx(11.924803, abs=1e-6 if dtype == "float64" else 1e-3)


@pytest.mark.parametrize("op", ["mp", "omp"])
def test_a_large_batch_of_planted_codes(op, code):
    """Large enough for several batches on a CPU, and for float16 parts on a GPU."""
    unit, planted = unit_rows(rng.normal(size=(1001, 255))), np.zeros((2203, 1001))
    for row in planted:
        row[rng.choice(1001, 5, replace=False)] = rng.choice([-1, 1], 5) * rng.uniform(1, 2, 5)
    signals = (planted @ unit).astype(np.float32)
    codes, residual, _ = code(op, unit.astype(np.float32), signals, tol=1e-4 if op == "mp" else 1e-8, format="csr")
    np.testing.assert_allclose(codes.toarray(), planted, atol=2e-4 if op == "mp" else 2e-5)
    assert op == "mp" or np.array_equal(codes.toarray() != 0, planted != 0)
    # Far below what is left of the signal's energy after subtracting each step's.
    np.testing.assert_allclose(residual, np.linalg.norm(signals - codes @ unit, axis=1), atol=2e-6)


@pytest.mark.parametrize(("op", "k"), [("omp", 16), ("mp", 60), ("mp", 130)])
def test_csr_holds_the_same_codes(op, k, code):
    dense, sparse = (code(op, UNIT, SIGNALS, k=k, format=form)[0] for form in ("dense", "csr"))
    assert sparse.has_canonical_format and sparse.nnz == np.count_nonzero(dense)
    np.testing.assert_allclose(sparse.toarray(), dense, atol=1e-14)


def test_a_dictionary_too_large_for_its_gram_matrix(code):
    unit = unit_rows(rng.normal(size=(4100, 40)))
    options = {"k": 12, "min_abs": 0.15, "reselect": False}
    assert_as_plain_mp(code("mp", unit, SIGNALS, **options), unit, SIGNALS, **options)
    np.testing.assert_allclose(
        code("omp", unit, SIGNALS, tol=1)[0], orthogonal_mp(unit.T, SIGNALS.T, tol=1).T, atol=1e-10
    )


@pytest.mark.parametrize(
    ("name", "options", "tuning"),
    [("matching_pursuit", "50, 0.2, 0.06, True", ""), ("orthogonal_pursuit", "34, 0.001", "9")],
)
def test_a_kernel_agrees_with_its_definition(name, options, tuning, compiling_device):
    unit, signals = np.vstack((UNIT, UNIT[:9], np.zeros(40))), np.vstack((SIGNALS[:35], UNIT[3], np.zeros(40)))
    arguments = f"y, sum(y * y, 1), u, 4 * y @ u.T, full(len(y), 0.25), u @ u.T, {options}, {tuning}"
    tuned = kiln.Function(f"lambda y, u: pursuit._{name}_by_gram({arguments})")
    plain = kiln.Function(f"lambda y, u: pursuit._{name}(y, sum(y * y, 1), u, {options})")
    assert "raw kernel" in str(tuned.explain(signals, unit, device=compiling_device).steps)
    (support, *rest), (wanted_support, *wanted) = (f(signals, unit, device=compiling_device) for f in (tuned, plain))
    # Rounding decides between an atom and its duplicate.
    np.testing.assert_array_equal(np.asarray(support) % 150, np.asarray(wanted_support) % 150)
    for actual, expected in zip(rest, wanted, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize(("atoms", "k"), [(32, 3), (288, 7), (544, 8), (1024, 16), (2080, 20), (4096, 14)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_omp_recovers_codes_wherever_its_basis_is_kept(atoms, k, dtype, code):
    unit, planted = unit_rows(rng.normal(size=(atoms, 700))), np.zeros((9, atoms))
    for row in planted:
        row[rng.choice(atoms, k, replace=False)] = rng.choice([-1, 1], k) * rng.uniform(1, 2, k)
    codes, _, _ = code("omp", unit.astype(dtype), (planted @ unit).astype(dtype), k=k)
    np.testing.assert_allclose(codes, planted, atol=1e-5 if dtype == "float32" else 1e-12)


def test_correlations_by_halves_keep_float32s_accuracy_at_any_scale(compiling_device):
    sizes = np.append(10.0 ** rng.uniform(-20, 17, 2202), 0)[:, None]
    signals, unit = np.float32(rng.normal(size=(2203, 255)) * sizes), np.float32(unit_rows(rng.normal(size=(992, 255))))
    correlate = kiln.Function.from_file(ROOT / "plugins/pursuit/greedy.kiln", "correlate_by_halves")
    scaled, scales = map(np.float64, correlate(signals, (signals**2).sum(1), unit, device=compiling_device))
    assert np.all(abs(scaled * scales[:, None] - np.float64(signals) @ np.float64(unit.T)) <= 16 * 3e-7 * sizes)


def test_atoms_need_not_have_unit_length(code):
    codes, residual, iterations = code("omp", np.diag([1, 10]), np.array([6, 1]), k=1)
    assert (codes.tolist(), residual, iterations) == ([6, 0], 1, 1)


@pytest.mark.parametrize("op", ["mp", "omp"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_degenerate_input_ends_early(op, dtype, code):
    dictionary = np.zeros((150, 40))
    dictionary[:3] = np.linalg.qr(UNIT[:3].T)[0].T if op == "mp" else UNIT[:3]
    dictionary[3] = -2 * dictionary[0]
    signals = np.vstack((SIGNALS[:36], np.zeros(40)))
    with pytest.warns(Warning) as caught:
        codes, residual, iterations = code(op, dictionary, signals, k=16, dtype=dtype)
    for text in ("146 zero atoms", "1 duplicate atom", "1 zero signal", "37 signals ended early"):
        assert any(text in str(warning.message) for warning in caught)
    assert iterations.tolist() == [3] * 36 + [0]
    projected = signals @ np.linalg.pinv(dictionary[:3]) @ dictionary[:3]
    np.testing.assert_allclose(codes @ dictionary, projected, atol=1e-5)
    np.testing.assert_allclose(residual, np.linalg.norm(signals - projected, axis=1), atol=1e-5)


def test_k_beyond_the_signals_length(code):
    with pytest.warns(Warning, match="k is 99, but .* allows only 40 steps"):
        codes = code("omp", UNIT, SIGNALS, k=99)[0]
    np.testing.assert_allclose(codes @ UNIT, SIGNALS, atol=1e-10)


def test_no_signals(code):
    assert [part.shape for part in code("omp", UNIT, SIGNALS[:0], k=16)] == [(0, 150), (0,), (0,)]


def with_nan(rows):
    return np.where(np.arange(len(rows))[:, None] == 5, np.nan, rows)


@pytest.mark.parametrize("op", ["mp", "omp", "fista", "lca", "learn"])
@pytest.mark.parametrize(
    ("dictionary", "signals", "message"),
    [
        (UNIT.T, SIGNALS, "(40, 150) and signals (37, 40), but their rows need the same length; the dictionary's tr"),
        (UNIT, SIGNALS.T, "the signals' transpose would fit"),
        (UNIT, with_nan(SIGNALS), "row 5 of signals has NaN"),
        (with_nan(UNIT), SIGNALS, "row 5 of dictionary has NaN"),
        (UNIT, SIGNALS[None], "signals must be a matrix or one row, but has shape (1, 37, 40)"),
        (UNIT, SIGNALS * 1j, "signals must be real"),
        (UNIT[:0], SIGNALS, "the dictionary has no atoms"),
    ],
)
def test_wrong_input(op, dictionary, signals, message, code):
    with pytest.raises(ValueError, match=re.escape(message)):
        code(op, dictionary, signals)
