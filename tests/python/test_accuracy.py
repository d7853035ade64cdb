"""The float32 functions that kiln computes itself, over their whole range."""

import kiln
import numpy as np
import pytest
from reference import numpy_value


def ulps(actual, exact):
    return np.abs(np.asarray(actual) - exact) / np.spacing(np.abs(exact).astype(np.float32))


@pytest.mark.parametrize(
    ("formula", "low", "high", "bound"),
    [
        ("exp(x)", -110, 88.7, 2),
        ("exp(x)", -1, 1, 2),
        ("erfc(x)", -5, 11, 6),
        ("erfc(x)", -0.1, 1, 6),
        ("expit(x)", -88.7, 30, 4),
    ],
)
def test_error_in_ulps(formula, low, high, bound, device):
    x = np.random.default_rng(0).uniform(low, high, 1_000_000).astype(np.float32)
    assert ulps(kiln.eval(formula, x=x, device=device), numpy_value(formula, x=x.astype(float))).max() <= bound


def test_the_logistic_function_divides_exactly(device):
    x = np.random.default_rng(0).uniform(-87, 20, 1_000_000).astype(np.float32)
    found, divisor = map(np.asarray, kiln.eval("sigmoid(x), 1 + exp(-x)", x=x, device=device))
    np.testing.assert_array_equal(found, 1 / divisor)
    ends = kiln.eval("sigmoid(x)", x=np.array([-np.inf, -200, 0, 200, np.inf, np.nan], np.float32), device=device)
    np.testing.assert_array_equal(ends, [0, 0, 0.5, 1, 1, np.nan])


def test_the_logarithm_of_every_size_of_number(device):
    x = np.random.default_rng(0).integers(1, 0x7F800000, 1_000_000, np.uint32).view(np.float32)
    x = np.concatenate((x, np.linspace(0.5, 2, 100_000, dtype=np.float32)))
    assert ulps(kiln.eval("log(x)", x=x, device=device), np.log(x.astype(float))).max() <= 2
    ends = kiln.eval("log(x)", x=np.array([-1, -0.0, 0, 1, np.inf, np.nan], np.float32), device=device)
    np.testing.assert_array_equal(ends, [np.nan, -np.inf, -np.inf, 0, np.inf, np.nan])


@pytest.mark.parametrize(("dtype", "bits"), [(np.float32, np.uint32), (np.float64, np.uint64)])
def test_the_reciprocal_root_of_every_size_of_number(dtype, bits, device):
    ends = np.array([np.finfo(dtype).tiny, np.inf], dtype).view(bits)
    x = np.random.default_rng(0).integers(1, ends, (300_000, 2), bits).view(dtype)
    exact = 1 / np.sqrt(x.astype(np.longdouble))
    errors = np.abs(np.asarray(kiln.eval("rsqrt(x)", x=x, device=device)) - exact) / np.spacing(exact.astype(dtype))
    assert errors.max() <= (1.5 if device == "cpu" else 2.5)
    unusual = np.array([-np.inf, -1, -0.0, 0, 4, np.inf, np.nan], dtype)
    expected = [np.nan, np.nan, -np.inf, np.inf, 0.5, 0, np.nan]
    np.testing.assert_array_equal(kiln.eval("rsqrt(x)", x=unusual, device=device), expected)
    one_at_a_time = [float(kiln.eval("rsqrt(x[0])", x=np.array([one]), device=device)) for one in unusual]
    np.testing.assert_array_equal(one_at_a_time, expected)


def test_the_ends_of_the_range(device):
    x = np.array([-np.inf, -3e38, -200, -0.0, 200, 3e38, np.inf, np.nan, -np.nan], np.float32)
    exponentials, tails = kiln.eval("exp(x), erfc(x)", x=x, device=device)
    np.testing.assert_array_equal(exponentials, [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan, np.nan])
    np.testing.assert_array_equal(tails, [2, 2, 2, 1, 0, 0, 0, np.nan, np.nan])


@pytest.mark.parametrize(("start", "stop"), [(0, 100), (0.1, 7), (-1, 1), (5, 0), (-3, -1e9)])
def test_a_long_float32_linspace(start, stop, device):
    ramp = np.asarray(kiln.eval("linspace(a, b, 300_001)", a=start, b=stop, dtype="float32", device=device))
    assert ulps(ramp, np.linspace(start, stop, 300_001)).max() <= 1.5
    assert (ramp[0], ramp[-1]) == (np.float32(start), np.float32(stop))


def test_exponentials_that_are_summed(device):
    x = np.append(np.linspace(-110, 85, 20_000), [-np.inf, -3e38, 0, 89, 1e10, 3e38, np.inf, np.nan]).astype(np.float32)
    offsets = np.where(np.arange(20) == 7, 0, -np.inf).astype(np.float32)
    sums = kiln.eval("sum(exp(where(offsets[:, None] == 0, x, -inf)), 0)", x=x, offsets=offsets, device=device)
    expected = numpy_value("exp(x).astype(float32)", x=x.astype(float))
    np.testing.assert_allclose(sums, expected, rtol=7e-7, atol=3e-45)


@pytest.mark.parametrize("rows", [1, 11])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 4e-15)])
def test_fourier_transforms_of_any_length(device, rows, dtype, tolerance):
    transforms = kiln.Function("lambda x, z, n: (fft(z), ifft(z), rfft(x), irfft(z, n))")
    for n in [1, 2, 3, 4, 6, 30, 37, 74, 77, 512, 1000, 1922, 40_009]:
        x = np.random.default_rng(n).normal(size=(rows, n)).astype(dtype)
        z = x + 1j * x[::-1, ::-1] ** 2
        wide = z.astype(complex)
        exact = np.fft.fft(wide), np.fft.ifft(wide), np.fft.rfft(wide.real), np.fft.irfft(wide, n)
        for found, wanted in zip(transforms(x, z, n, device=device), exact, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
