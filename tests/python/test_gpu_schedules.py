"""What is planned differently for a GPU. The plans are checked anywhere, and the results on each device."""

import kiln
import numpy as np
import pytest
from reference import assert_as_numpy, assert_same

rng = np.random.default_rng(5)


def whole_numbers(*shape, dtype="float32"):
    return rng.integers(-3, 4, shape).astype(dtype)


def gpu_steps(formula, *arrays):
    return kiln.Function(formula).explain(*arrays, device="cuda").steps


def gpu_kernels(formula, *arrays):
    return kiln.Function(formula).explain(*arrays, device="cuda").kernels


def test_a_large_kernel_gives_the_same_in_both_directions(compiling_device):
    x = whole_numbers(3001, 3003)
    for formula, expected in (("x * 2", x * 2), ("sum(x, 1)", x.sum(1)), ("x[1:] - x[:-1]", x[1:] - x[:-1])):
        assert "backwards" in gpu_kernels(f"lambda x: {formula}", x)[0]
        for _ in range(2):
            np.testing.assert_array_equal(kiln.eval(formula, x=x, device=compiling_device), expected)


@pytest.mark.parametrize("dtype", ["float64", "int64", "complex64"])
@pytest.mark.parametrize("shape", [(100_003,), (300_000,), (1001, 36), (3000, 12), (70, 1000), (3, 70_004)])
def test_threads_that_store_in_pairs_write_each_element_in_its_place(compiling_device, shape, dtype):
    x = rng.integers(-99, 99, shape).astype(dtype)
    assert "IN_PAIRS" in gpu_kernels("lambda x: x * 2", x)[0]
    for formula, expected in (
        ("x * 2", x * 2),
        ("cumsum(x, -1)", x.cumsum(-1)),
        ("x - sum(x, -1)[..., None]", x - x.sum(-1)[..., None]),
    ):
        for threads in (0, 48):
            np.testing.assert_array_equal(kiln.eval(formula, x=x, device=compiling_device, threads=threads), expected)


def test_a_kernel_that_starts_early_sees_all_that_the_one_before_it_wrote(compiling_device):
    step = kiln.Function("lambda x: x[::-1] + x[0]")
    for size in (1000, 3_000_001):
        expected = whole_numbers(size, dtype="int32")
        found = kiln.eval("x + 0", x=expected, device=compiling_device)
        for _ in range(50):
            found = step(found)
        for _ in range(50):
            expected = expected[::-1] + expected[0]
        np.testing.assert_array_equal(found, expected)


def test_a_small_kernel_divides_exactly(compiling_device):
    ends = np.array([0, 1, 2, 3, 2.0**-149, 3 * 2.0**-149, 2.0**-126, 3.4e38, np.inf, np.nan], np.float32)
    ends = np.concatenate((ends, -ends))
    divide = kiln.Function("lambda a, b: a / b")
    for _ in range(20):
        a, b = rng.integers(0, 2**32, (2, 30_000), np.uint32).view(np.float32)
        a[:400], b[:400] = np.repeat(ends, 20), np.tile(ends, 20)
        with np.errstate(all="ignore"):
            expected = a / b
        found, is_number = np.asarray(divide(a, b, device=compiling_device)), ~np.isnan(expected)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(np.signbit(found[is_number]), np.signbit(expected[is_number]))
    assert "brief_quotient(" in gpu_kernels("lambda a, b: a / b", a, b)[0]


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("float32", [0.1, -0.0, 1e-45, -1e-40, 3.4028235e38, 1e20, 16777217.0, np.inf]),
        ("float64", [0.1, -0.0, 5e-324, -1e-310, 1.7976931348623157e308, 1e22, -np.inf]),
        ("int64", [7, -7, 2**31 - 1, -(2**31), 2**31, 2**63 - 1]),
        ("int8", [127, -128]),
    ],
)
def test_a_stitched_kernel_keeps_the_bits_of_its_literals(compiling_device, dtype, numbers):
    formula, x = f"lambda x: ({', '.join(f'x * {number}' for number in numbers)})", np.ones(5, dtype)
    assert "STITCHED" in gpu_kernels(formula, x)[0]
    found = [np.asarray(part)[0] for part in kiln.eval(formula, x, device=compiling_device)]
    assert np.array(found).tobytes() == np.array(numbers, dtype).tobytes()


def test_a_root_of_a_bounded_number_is_the_same_root(compiling_device):
    x = np.concatenate((rng.integers(0, 2**32, 50_000, np.uint32).view(np.float32), np.float32([0, 1e-40, np.inf])))
    assert "of_normal(" in gpu_kernels("lambda x: rsqrt(max(x, 1e-30))", x)[0]
    for bound in (1e-30, 1e-42):
        given = kiln.eval("rsqrt(max(x, bound))", x=x, bound=bound, device=compiling_device)
        np.testing.assert_array_equal(kiln.eval(f"rsqrt(max(x, {bound}))", x=x, device=compiling_device), given)


def test_gpu_facts(device):
    facts = kiln.eval("gpu_facts()", device=device)
    assert list(facts) == ["capability", "multiprocessors", "shared_bytes", "cache_bytes"]
    assert all((facts[name] > 0) == (device == "cuda") for name in facts)


def test_small_kernels_share_a_launch(compiling_device):
    formula = "lambda a, b, c, i: (a + 1, sum(b, 0), c[i], cumsum(b, 0))"
    a, b, c, i = whole_numbers(129), whole_numbers(20, 300), whole_numbers(7, 5), np.array([6, -1, 2])
    assert len(gpu_steps(formula, a, b, c, i)) == 1
    assert_same(kiln.eval(formula, a, b, c, i, device=compiling_device), (a + 1, b.sum(0), c[i], b.cumsum(0)), ulps=0)
    with pytest.raises(IndexError, match="index 7 is out of range"):
        kiln.eval(formula, a, b, c, i + 1, device=compiling_device)


def test_more_small_kernels_than_one_launch_has_parameters_for(compiling_device):
    formula = "lambda x: (" + ", ".join(f"x[:{n}] * 2" for n in range(1, 201)) + ")"
    x = whole_numbers(200)
    assert 1 < len(gpu_steps(formula, x)) < 10
    assert_same(kiln.eval(formula, x, device=compiling_device), tuple(x[:n] * 2 for n in range(1, 201)), ulps=0)


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(32, 1100), (1025, 33), (3, 131, 257)], ids=str)
def test_a_transposition_reaches_every_edge(shape, dtype, compiling_device):
    x = whole_numbers(*shape, dtype=dtype)
    assert_as_numpy("x.mT + x.mT[..., ::-1, :], x.mT * x[..., :1, :1]", compiling_device, ulps=0, x=x)


@pytest.mark.parametrize(
    ("shape", "axis"), [((512, 2), 0), ((100_003, 3), 0), ((3, 4160, 5), 1), ((600, 7, 9), 0), ((999, 25), 1)], ids=str
)
@pytest.mark.parametrize("dtype", ["int32", "float32", "complex64"])
def test_a_scan_down_a_few_long_columns(shape, axis, dtype, compiling_device):
    x = whole_numbers(*shape, dtype=dtype)
    assert_as_numpy(f"cumsum(x, {axis}), cumprod(where(x == 1, -x, x * 0 + 1), {axis})", compiling_device, ulps=0, x=x)


def test_a_long_column_is_scanned_in_runs():
    scans = [step for step in gpu_steps("lambda x: cumsum(x, 0)", whole_numbers(100_000, 3)) if "cumsum" in step]
    assert scans and not any("over (100000, 3): cumsum" in step for step in scans)


@pytest.mark.parametrize("bins", [1, 256, 4000])
@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_many_items_for_few_totals(bins, dtype, compiling_device):
    start, places = np.arange(bins, dtype=dtype), rng.integers(-bins, bins, 300_007)
    amounts, expected = rng.integers(0, 3, len(places)).astype(dtype), start.copy()
    np.add.at(expected, places, amounts)
    assert_same(kiln.eval("scatter_add(s, p, a)", s=start, p=places, a=amounts, device=compiling_device), expected)


def test_one_value_for_places_that_repeat_needs_no_sorting(compiling_device):
    formula, x, places = "def f(x, i):\n    x[i] = 9\n    return x", whole_numbers(50), rng.integers(0, 30, 999)
    assert not any("library" in step for step in gpu_steps(formula, x, places))
    expected = np.where(np.isin(np.arange(50), places), 9, x)
    assert_same(kiln.eval(formula, x, places, device=compiling_device), expected, ulps=0)


@pytest.mark.parametrize(("batch", "steps", "width"), [(8, 16, 16), (9, 130, 48), (70_000, 3, 20)])
def test_products_of_attention_heads(batch, steps, width, compiling_device):
    x = whole_numbers(batch, steps, 3, width)
    assert_as_numpy("swapaxes(x, 1, 2) @ moveaxis(x, 1, 3)", compiling_device, ulps=0, x=x)


@pytest.mark.parametrize(("count", "size"), [(3, 11), (5000, 8), (5000, 11), (5000, 12)])
def test_a_loop_whose_state_may_outgrow_the_registers(count, size, compiling_device):
    a = rng.normal(size=(count, size, size))
    a = a @ a.mT + np.eye(size)
    found = kiln.eval("vmap(estimate.inverse)(a)", a=a, device=compiling_device)
    np.testing.assert_allclose(found, np.linalg.inv(a), atol=1e-12)


def test_square_roots_are_rounded_correctly(compiling_device):
    x = np.arange(0, 2**32, 1021, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(kiln.eval("sqrt(x)", x=x, device=compiling_device), np.sqrt(x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint64"])
@pytest.mark.parametrize("shape", [(700, 1), (301, 2), (77, 20), (9, 64), (5, 65), (3, 1000), (4096,), (2, 4097)])
def test_rows_are_sorted_stably_at_any_length(shape, dtype, compiling_device):
    ends = [np.nan, -np.nan, np.inf, -np.inf, -0.0] if "float" in dtype else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    x = rng.choice(np.concatenate((np.arange(-20, 20).astype(dtype), np.array(ends, dtype))), shape)
    values, order = kiln.eval("sort(x), argsort(x)", x=x, device=compiling_device)
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(values, np.sort(x))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("float32", (2, 2**24 + 70_001)), ("int32", (1, 2**24)), ("float32", (1, 2**24 + 4)), ("float64", (3, 2**23 + 1))],
)
def test_a_long_scan_totals_its_tiles_ahead(dtype, shape, compiling_device):
    x = rng.integers(-9, 10, shape).astype(dtype)
    assert "total_ahead<" in gpu_kernels(f"lambda x: cumsum(x, 1, dtype={dtype})", x)[0]
    found = kiln.eval(f"cumsum(x, 1, dtype={dtype})", x=x, device=compiling_device)
    np.testing.assert_array_equal(found, np.cumsum(x, 1, dtype))


@pytest.mark.parametrize("shape", [(67, 4098), (101, 5001), (2, 70, 4610)])
@pytest.mark.parametrize("threads", [0, 96, 1024])
def test_a_wide_stencil_reaches_every_edge(shape, threads, compiling_device):
    u = rng.integers(-99, 99, shape).astype(np.float32)
    formula = "u[..., :-2, 1:-1] + u[..., 2:, 1:-1] + u[..., 1:-1, :-2] + u[..., 1:-1, 2:] - 4 * u[..., 1:-1, 1:-1]"
    np.testing.assert_array_equal(kiln.eval(formula, u=u, device=compiling_device, threads=threads), eval(formula))
