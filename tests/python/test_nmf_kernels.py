"""The tuned forms of nmf's products against their definitions, at sizes that reach them."""

import kiln
import numpy as np
import pytest
import scipy.sparse
from shell import ROOT


def definition(name):
    return kiln.Function.from_file(ROOT / "plugins/nmf/products.kiln", name)


def uniform(*shapes):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.1, 1, shape).astype(np.float32) for shape in shapes]


def wide(arrays):
    return [array.astype(float) for array in arrays]


def by_a_raw_kernel(formula, device, *arguments):
    function = kiln.Function(formula)
    assert "raw kernel" in str(function.explain(*arguments, device=device))
    return function(*arguments, device=device)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(
    ("rows", "columns", "rank", "f"),
    [
        (384, 1024, 32, "v"),
        (1001, 259, 32, "v / e"),
        (260, 900, 32, "v / e"),
        (131, 1703, 11, "v / e"),
        (50, 1400, 3, "v / e"),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_weighted_product(compiling_device, rows, columns, rank, f, transposed, dtype, tolerance):
    v, w, ht = (array.astype(dtype) for array in uniform((rows, columns), (rows, rank), (columns, rank)))
    arrays = (v, ht, w) if transposed else (v, w, ht)
    formula = f"lambda v, a, b: nmf.weighted_product(v, a, b, lambda v, e: {f}, {transposed})"
    weigh = kiln.Function(f"lambda v, e: {f}")
    expected = definition("weighted_product")(*wide(arrays), weigh, transposed, device=compiling_device)
    np.testing.assert_allclose(by_a_raw_kernel(formula, compiling_device, *arrays), expected, rtol=tolerance)


LARGE = [(2400, 1920, 32), (2053, 2111, 32), (30_002, 150, 12), (37, 120_002, 7), (1, 2**22, 1), (4099, 1027, 31)]


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("rows", "columns", "rank"), LARGE)
@pytest.mark.parametrize("f", ["v", "v / e"])
def test_a_large_product_and_its_moments(gpu, rows, columns, rank, f, transposed):
    v, w, ht = uniform((rows, columns), (rows, rank), (columns, rank))
    a, b = (ht, w) if transposed else (w, ht)
    formula = f"lambda v, a, b: nmf._product_and_moments(v, a, b, lambda v, e: {f}, {transposed})"
    found = by_a_raw_kernel(formula, gpu, v, a, b)
    v, a, b = wide((v.T if transposed else v, a, b))
    for part, expected in zip(found, ((v if f == "v" else v / (a @ b.T)) @ b, b.T @ b, b.sum(0)), strict=True):
        np.testing.assert_allclose(part, expected, rtol=3e-6)


@pytest.mark.parametrize(("rows", "columns", "rank"), LARGE[:4])
def test_a_sum_over_the_estimate(compiling_device, rows, columns, rank):
    v, a, b = uniform((rows, columns), (rows, rank), (columns, rank))
    found = kiln.eval("nmf._summed(v, a, b, lambda v, e: v * log(e + 1) + 1)", v=v, a=a, b=b, device=compiling_device)
    v, a, b = wide((v, a, b))
    assert float(found) == pytest.approx((v * np.log(a @ b.T + 1) + 1).sum(), rel=1e-6)


@pytest.mark.parametrize(("rows", "columns", "rank"), LARGE[:4])
def test_a_large_frobenius_iteration(compiling_device, rows, columns, rank):
    v, w, h = uniform((rows, columns), (rows, rank), (rank, columns))
    options = {"solver": "mu", "alpha_w": 0.5, "alpha_h": 0, "l1_ratio": 0.25, "max_iter": 1, "tol": 0}
    found = kiln.call("nmf.fit", v=v, w=w, h=h, device=compiling_device, **options)
    v, w, h = wide((v, w, h))
    w = w * (v @ h.T) / (w @ (h @ h.T) + 0.5 * columns * (0.25 + 0.75 * w))
    h = h * (w.T @ v) / (w.T @ w @ h)
    np.testing.assert_allclose(found.w, w, rtol=3e-6)
    np.testing.assert_allclose(found.h, h, rtol=3e-6)
    assert found.error == pytest.approx(np.linalg.norm(v - w @ h), rel=1e-6)


def test_sparse_weighted_product(compiling_device):
    v = scipy.sparse.random_array((50, 900), density=0.4, format="csr", rng=0)
    entries = {"values": v.data, "rows": v.tocoo().row, "columns": v.indices, "starts": v.indptr.astype(np.int64)}
    a, b = wide(uniform((50, 11), (900, 11)))
    for function in (
        kiln.Function("lambda *all: nmf._sparse_weighted_product(*all)"),
        definition("_sparse_weighted_product"),
    ):
        found = function(entries, a, b, kiln.Function("lambda v, e: v / e"), device=compiling_device)
        np.testing.assert_allclose(found, v.toarray() / (a @ b.T) @ b)


def test_sweep(compiling_device):
    a, gradient, b = wide(uniform((203, 11), (203, 11), (30, 11)))
    a[a < 0.3], b[:, 4] = 0, 0
    arrays = a, 9 * gradient - 5, b.T @ b
    found = by_a_raw_kernel("lambda a, g, h: nmf._sweep(a, g, h)", compiling_device, *arrays)
    for part, expected in zip(found, definition("_sweep")(*arrays, device=compiling_device), strict=True):
        np.testing.assert_allclose(part, expected, atol=1e-12)


def test_a_large_kl_fit_keeps_float32s_accuracy_and_stores_no_estimate(compiling_device):
    # On a GPU, a product is cut into blocks only from 200 MB up.
    rows = 3_000 if compiling_device == "cpu" else 20_000
    v, w, h = uniform((rows, 4000), (rows, 32), (32, 4000))
    resident = kiln.eval("v + 0", v=v, device=compiling_device)
    kiln.stats(reset=True)
    before = kiln.stats().peak_bytes
    found = kiln.call("nmf.fit", v=resident, w=w, h=h, loss="kl", max_iter=1, tol=0)
    assert kiln.stats().peak_bytes - before < 0.75 * v.nbytes
    w, h = wide((w, h))
    w = w * (v / (w @ h) @ h.T) / h.sum(1)
    np.testing.assert_allclose(found.w, w, rtol=3e-6)
    np.testing.assert_allclose(found.h, h * (w.T @ (v / (w @ h))) / w.sum(0)[:, None], rtol=3e-6)
