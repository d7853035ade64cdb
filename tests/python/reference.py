"""NumPy and SciPy as the meaning of a formula."""

import builtins
import functools

import kiln
import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse
import scipy.special


def extreme(elementwise, reducing):
    return lambda *xs, **options: functools.reduce(elementwise, xs) if len(xs) > 1 else reducing(xs[0], **options)


def scatter_add(x, indices, values):
    x = np.array(x)
    np.add.at(x, indices, values)
    return x


def topk(x, k, axis=-1):
    # NaN is the largest, and the first of equal values comes first.
    indices = np.take(np.lexsort((-x.astype(float), ~np.isnan(x)), axis), range(k), axis)
    return np.take_along_axis(x, indices, axis), indices


SPECIAL = ["erf", "erfc", "erfinv", "ndtr", "ndtri", "gammaln", "expit", "logsumexp", "softmax"]
NAMES = {
    **{name: getattr(module, name) for module in (np.linalg, np.fft, np) for name in module.__all__ if name[0] != "_"},
    **{name: getattr(np.linalg, name) for name in ("norm", "solve")},
    **{name: getattr(scipy.special, name) for name in SPECIAL},
    **{name: getattr(builtins, name) for name in ("int", "float", "bool", "complex", "range", "len")},
    "np": np,
    "fft": np.fft.fft,
    "max": extreme(np.maximum, np.max),
    "min": extreme(np.minimum, np.min),
    "argsort": functools.partial(np.argsort, kind="stable"),
    "lgamma": scipy.special.gammaln,
    "sigmoid": scipy.special.expit,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.logaddexp(x, 0),
    "gelu": lambda x: x * scipy.special.ndtr(x),
    "scatter_add": scatter_add,
    "topk": topk,
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "solve_triangular": scipy.linalg.solve_triangular,
    "stft": scipy.signal.stft,
    "istft": scipy.signal.istft,
    "csr": lambda data, indices, indptr, shape: scipy.sparse.csr_array((data, indices, indptr), shape),
}


def numpy_value(formula, **names):
    with np.errstate(all="ignore"):
        return eval(formula, {**NAMES, **names})


def numpy_function(source):
    """The last def of `source`, as Python runs it."""
    defined = {}
    exec(source, dict(NAMES), defined)
    function = list(defined.values())[-1]
    function.__globals__.update(defined)
    return function


def assert_same(actual, expected, ulps=16):
    """The same structure, shape and dtype; integers exactly, and floats within `ulps` of the largest value."""
    if isinstance(expected, tuple | list):
        assert isinstance(actual, tuple)
        for part, expected_part in zip(actual, expected, strict=True):
            assert_same(part, expected_part, ulps)
        return
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        return assert_same(tuple(actual.values()), tuple(expected.values()), ulps)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(actual, expected)
    tolerance = float(np.finfo(expected.dtype).eps) * (min(ulps, 4) if expected.dtype == np.float16 else ulps)
    scale = float(np.max(np.abs(expected[np.isfinite(expected)]), initial=0))
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


def used_by(formula, arrays):
    code = compile(formula, "formula", "eval")
    return {name: array for name, array in arrays.items() if name in code.co_names and f".{name}" not in formula}


def assert_as_numpy(formula, device, ulps=16, **arrays):
    assert_same(kiln.eval(formula, device=device, **arrays), numpy_value(formula, **arrays), ulps)
