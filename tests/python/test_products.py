"""Matrix products at sizes on both sides of each way to compute them."""

import kiln
import numpy as np
import pytest
import scipy.sparse

rng = np.random.default_rng(4)


def whole_numbers(shape, dtype, order="C"):
    """Their products are exact in any order of adding, so one wrong term shows."""
    return np.asarray(rng.integers(-3, 4, shape), dtype, order)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(
    "sizes",
    [
        (33, 35, 37),
        (301, 131, 67),
        (67, 1031, 259),
        (5003, 129, 101),
        (19, 3001, 1201),
        (13, 1031, 1201),
        (1201, 1031, 7),
        (521, 515, 523),
    ],
    ids=str,
)
def test_every_term_is_added_once(sizes, orders, dtype, compiling_device):
    rows, inner, columns = sizes
    a = whole_numbers((rows + 2, inner + 3), dtype, orders[0])[2:, 3:]
    b = whole_numbers((inner + 1, columns + 5), dtype, orders[1])[1:, :-5]
    c = whole_numbers((rows, columns), dtype)
    np.testing.assert_array_equal(kiln.eval("a @ b", a=a, b=b, device=compiling_device), a @ b)
    np.testing.assert_array_equal(kiln.eval("c + a @ b", a=a, b=b, c=c, device=compiling_device), c + a @ b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
def test_a_tile_may_end_at_any_row_and_column(order, dtype):
    for extra in range(16):
        a, b = whole_numbers((48 + extra, 257 + extra), dtype), whole_numbers((257 + extra, 48 + extra), dtype, order)
        # Work past a tile's edge turns this into NaNs, which must not be stored.
        a[[0, -1], -1], b[-1] = np.inf, 1
        np.testing.assert_array_equal(kiln.eval("a @ b", a=a, b=b, device="cpu"), np.einsum("ik,kj", a, b))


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


def uneven_rows(dtype):
    """Its rows have every length from 0 to 40."""
    return scipy.sparse.csr_array(np.tril(rng.integers(1, 3, (41, 41)), -1)[rng.permutation(41)].astype(dtype))


def repeated(step):
    return f"def f(a, x, n):\n    for _ in range(n):\n        x = {step}\n    return x"


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float32", "float64", "complex128"])
@pytest.mark.parametrize("step", ["a @ x", "x @ a"])
def test_a_loop_multiplies_by_a_csr_matrix(step, dtype, device):
    a, x = uneven_rows(dtype), (rng.random(41) < 0.1).astype(dtype)
    python = {}
    exec(repeated(step), python)
    for n in (0, 1, 3):
        found = np.asarray(kiln.eval(repeated(step), a, x, n, device=device))
        np.testing.assert_array_equal(found, python["f"](a.toarray(), x, n), strict=True)


def test_an_infinity_reaches_only_the_rows_that_have_its_column(device):
    a, x = uneven_rows("float64"), np.ones(41)
    x[0] = np.inf
    np.testing.assert_array_equal(kiln.eval(repeated("a @ x"), a, x, 1, device=device), a @ x)


def test_a_loop_of_csr_products_has_derivatives(device):
    a, x = uneven_rows("float64") / 30, rng.normal(size=41)
    source = """def loss(data, x, a):
    a = csr(data, a.indices, a.indptr, a.shape){}
    for _ in range(5):
        x = tanh(a @ x + 0.1)
    return sum(x * x)
def f(a, x):
    return jvp(lambda data, x: loss(data, x, a), (a.data, x), (cos(a.data), sin(x)))"""
    sparse, dense = (kiln.eval(source.format(form), a, x, device=device) for form in ("", ".toarray()"))
    for found, expected in zip(sparse, dense, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("step", ["a @ x", "x @ a"])
@pytest.mark.parametrize(
    ("part", "wrong", "message"), [("indices", 41, "has the column 41"), ("indptr", 10**6, "not inside its data")]
)
def test_a_damaged_csr_matrix_is_refused_only_if_the_loop_reaches_it(step, part, wrong, message, device):
    a, x = uneven_rows("float64"), np.ones(41)
    getattr(a, part)[7] = wrong
    guarded = f"def f(a, x, n):\n    for i in range(n):\n        if i == 2:\n            x = {step}\n    return x"
    for source, harmless in ((repeated(step), 0), (guarded, 2)):
        np.testing.assert_array_equal(kiln.eval(source, a, x, harmless, device=device), x)
        with pytest.raises(IndexError, match=message):
            kiln.eval(source, a, x, harmless + 1, device=device)


@pytest.mark.parametrize("step", ["a @ x", "x @ a"])
def test_a_loop_prepares_its_csr_matrix_once(step, compiling_device):
    plan = kiln.Function(repeated(step)).explain(uneven_rows("float64"), np.ones(41), 100, device=compiling_device)
    assert len([step for step in plan["steps"] if step.startswith(" ")]) <= 2
