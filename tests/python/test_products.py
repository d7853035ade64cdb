"""Matrix products at sizes on both sides of each way to compute them."""

import kiln
import numpy as np
import pytest

rng = np.random.default_rng(4)


def whole_numbers(shape, dtype, order="C"):
    """Their products are exact in any order of adding, so one wrong term shows."""
    return np.asarray(rng.integers(-3, 4, shape), dtype, order)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(
    "sizes",
    [(33, 35, 37), (301, 131, 67), (67, 1031, 259), (5003, 129, 101), (19, 3001, 1201), (521, 515, 523)],
    ids=str,
)
def test_every_term_is_added_once(sizes, orders, dtype, compiling_device):
    rows, inner, columns = sizes
    a = whole_numbers((rows + 2, inner + 3), dtype, orders[0])[2:, 3:]
    b = whole_numbers((inner + 1, columns + 5), dtype, orders[1])[1:, :-5]
    c = whole_numbers((rows, columns), dtype)
    np.testing.assert_array_equal(kiln.eval("a @ b", a=a, b=b, device=compiling_device), a @ b)
    np.testing.assert_array_equal(kiln.eval("c + a @ b", a=a, b=b, c=c, device=compiling_device), c + a @ b)


@pytest.mark.parametrize("formula", ["a @ b", "a @ b[0, 0]", "a[0, 0] @ b", "b.mT @ a.mT", "a[:, :1] @ b[:1]"])
def test_batches_of_small_products(formula, compiling_device):
    a, b = whole_numbers((3, 5, 261, 45), "f"), whole_numbers((3, 5, 45, 71), "f")
    np.testing.assert_array_equal(kiln.eval(formula, a=a, b=b, device=compiling_device), eval(formula))


def test_a_products_bits_do_not_depend_on_the_threads():
    a, b = rng.normal(size=(1001, 300)), rng.normal(size=(90, 300))
    alone, shared = (np.asarray(kiln.eval("a @ b.T", a=a, b=b, device="cpu", threads=count)) for count in (1, 3))
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("step", ["x, y = x @ w, y + x", "x = x @ w; y = x", "x, y = y @ w, x @ w", "x = y + x @ w"])
def test_a_loop_carries_a_product(step, compiling_device):
    source = f"def f(x, y, w, n):\n    for _ in range(n):\n        {step}\n    return x, y"
    x, y, w = whole_numbers((70, 90), "d"), whole_numbers((70, 90), "d"), whole_numbers((90, 90), "d")
    python = {}
    exec(source, python)
    for n in (0, 1, 4, 5):
        np.testing.assert_array_equal(kiln.eval(source, x, y, w, n, device=compiling_device), python["f"](x, y, w, n))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(("column", "columns"), [(-1, 0), (0, 0), (-1, 3), (3, 3)])
def test_a_column_outside_a_csr_matrix_is_refused(column, columns, dtype, device):
    with pytest.raises(IndexError, match=f"has the column {column}, and only {columns} columns"):
        kiln.eval(f"csr([1.0], at, [0, 1], (1, {columns})).T", at=np.array([column], dtype), device=device)
