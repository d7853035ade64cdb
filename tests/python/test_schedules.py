"""Shapes large and odd enough to reach every schedule, and what fusion promises about them."""

import ctypes
import mmap

import kiln
import numpy as np
import pytest
from reference import assert_as_numpy, assert_same, numpy_value

rng = np.random.default_rng(2)
SHAPES = [(1, 300_007), (3, 70_001), (40, 4096), (301, 1000), (5003, 33), (70_001, 3), (9001, 64), (2, 20_000, 5)]


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    "formula",
    [
        "sum(x, -1), max(x, axis=-1), argmin(x, -1)",
        "sum(x, 0), min(x, axis=0), argmax(x, 0)",
        "mean(x), var(x), argmax(x)",
        "softmax(x, -1), (x - x.mean(1, keepdims=True)) / (1 + x.std(1, keepdims=True))",
        "cumsum(x * x, -1) + 1, cumsum(x > 0, 0), cumsum(x > 0)",
        "x[..., 1:] * x[..., :-1] + x[0, ..., 1:], x.T * 2",
    ],
)
def test_float32_is_near_float64(formula, shape, compiling_device):
    x = normal(*shape) + 1
    expected = numpy_value(formula, x=x.astype(np.float64))
    expected = [part.astype(np.float32) if part.dtype == np.float64 else part for part in expected]
    assert_same(kiln.eval(formula, x=x, device=compiling_device), expected, ulps=8)


@pytest.mark.parametrize("length", [18, 20, 255])
def test_a_short_reduction_beside_a_long_row(length, compiling_device):
    x, y = normal(100, 512), normal(length, 100)
    for formula in ("y.sum(0) + x.sum(1)", "y.max(0)[:, None] * softmax(x, 1)"):
        assert_as_numpy(formula, compiling_device, x=x, y=y)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64", "complex128"])
def test_long_reductions_and_scans_of_each_width(dtype, compiling_device):
    x = (rng.random((3, 50_001)) < 0.01).astype(dtype)
    assert_as_numpy("sum(x), sum(x, 1), sum(x.T[:, :2], 0), cumsum(x, 1), x[::-1] * x", compiling_device, x=x)


@pytest.mark.parametrize(
    ("formula", "shapes", "steps"),
    [
        ("lambda x, y: (x + y, x - y) if x > y else (x * y, x / y)", [(2000, 512), (512,)], 1),
        ("lambda x: softmax(x, 1)", [(2000, 512)], 1),
        ("lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)", [(2000, 512)], 1),
        ("lambda x: (sqrt(sum(x * x, 1)), x.max(1), x.argmin(1))", [(2000, 512)], 1),
        ("lambda x: exp(cumsum(x * 2)) + 1", [(100_000,)], 1),
        ("lambda x: x[2:] + x[:-2] - 2 * x[1:-1]", [(100_000,)], 1),
        ("lambda x: (mean(exp(x)), max(x))", [(4_000_000,)], 2),
        ("lambda a, b: tanh(a.T @ b[:, 3:] + 1)", [(300, 200), (300, 100)], 2),
        ("lambda a, b, c: c + a @ b", [(300, 200), (200, 100), (300, 100)], 2),
    ],
)
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_step_count(formula, shapes, steps, target):
    report = kiln.Function(formula).explain(*[normal(*shape) for shape in shapes], device=target)
    assert len(report.steps) == steps, report.steps


def test_products_go_to_the_library_as_they_lie():
    a, c = normal(300, 200), normal(200, 200)
    steps = kiln.Function("lambda a, c: c + a[:, :200].T @ a[::-1].T.T").explain(a, c, device="cpu").steps
    assert steps[-1].startswith("library: matmul") and steps[-1].count("(") == 3
    for h in (a, np.asfortranarray(a), a[::2, 8:]):
        steps = kiln.Function("lambda h: h.T @ h").explain(h, device="cpu").steps
        assert len(steps) == 2 and steps[0].startswith("library: one triangle")


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_accumulated_and_symmetric_products(dtype, compiling_device):
    h, c = normal(100, 1100).astype(dtype), normal(1100, 1100).astype(dtype)
    formula = "h.T @ h, c + h.T @ h, c + h.T @ c[:100] + c[:, :100] @ h, c[:1050, ::11] @ c[:1050, ::11].T"
    assert_as_numpy(formula, compiling_device, h=h, c=c)


def peak_of(formula, *arrays, device):
    resident = [kiln.eval("lambda x: x", array, device=device) for array in arrays]
    kiln.synchronize()
    kiln.stats(reset=True)
    result = kiln.eval(formula, *resident, device=device)
    return result, kiln.stats().peak_bytes


def test_a_generator_is_not_stored(compiling_device):
    total, peak = peak_of("sum(sqrt(linspace(0.0, 100.0, 10e6)))", device=compiling_device)
    assert float(total) == pytest.approx(2e8 / 3, rel=1e-6)
    assert peak < 100_000


def test_pairwise_sums_store_no_pairs(compiling_device):
    x, y = normal(5001, 3), normal(6000, 3)
    formula = "lambda x, y: sum(exp(-sum((x[:, None] - y[None, :]) ** 2, -1)), axis=1)"
    sums, peak = peak_of(formula, x, y, device=compiling_device)
    assert_same(np.asarray(sums)[::100], numpy_value(formula)(x[::100], y))
    assert peak < 5001 * 6000


@pytest.mark.parametrize("count", [801, 6001])
def test_forces_store_no_pairs(count, compiling_device):
    source = """
def forces(p, m):
    d = p[None] - p[:, None]
    return sum(d * (m * rsqrt(sum(d * d, -1) + 0.1) ** 3)[..., None], 1)
"""
    p, m = normal(count, 3), normal(count)
    forces, peak = peak_of(source, p, m, device=compiling_device)
    d = p[None].astype(np.float64) - p[::100, None]
    expected = np.sum(d * (m * (np.sum(d * d, -1) + 0.1) ** -1.5)[..., None], 1)
    assert_same(np.asarray(forces)[::100], expected.astype(np.float32))
    # A GPU may store a small table, to have more threads.
    assert peak < (count if compiling_device == "cpu" else 6001) ** 2


@pytest.mark.parametrize(
    "body",
    [
        "(v / (w @ h)) @ h.T",
        "w.T @ (v / (w @ h))",
        "(v / (w @ h)).T @ w, sum(w @ h, 1)",
        "sum((v - w @ h) ** 2), max(w @ h, axis=0)",
        "min(v[0] - w @ h, axis=1)",
        "softmax(w @ h, 1) @ h.T",
        "((w @ h) * (w @ sqrt(h))) @ h.T",
    ],
)
def test_a_chain_of_products_stores_no_middle(body, compiling_device):
    rows = 8003 if compiling_device == "cpu" else 60_003
    v, w, h = (rng.random(shape, np.float32) + 0.1 for shape in [(rows, 3001), (rows, 8), (8, 3001)])
    result, peak = peak_of(f"lambda v, w, h: ({body})", v, w, h, device=compiling_device)
    assert_same(result, numpy_value(body, v=v, w=w, h=h), ulps=200)
    assert peak < 0.6 * v.nbytes


@pytest.mark.parametrize("body", ["(w @ h - max(w @ h)) @ h.T", "w @ h, sum(w @ h)", "argmax(w @ h)"])
def test_a_chain_that_needs_its_whole_middle(body, compiling_device):
    w, h = (rng.integers(0, 3, shape).astype(np.float64) for shape in [(2500, 8), (8, 2001)])
    assert_as_numpy(body, compiling_device, w=w, h=h)


@pytest.mark.parametrize("shape", [(4096, 1024), (5003, 1301), (270_001, 1025)])
def test_a_large_gram_matrix_keeps_float32s_accuracy_at_any_scale(shape, gpu):
    h = kiln.eval(
        "(uniform(-0.2, 1, (n, m)) * 10.0 ** (arange(m) % 29 - 14) * (arange(m) != 7)).astype(float32)",
        n=shape[0],
        m=shape[1],
        device=gpu,
    )
    found, exact = map(np.asarray, kiln.eval("h.T @ h, float64(h).T @ float64(h)", h=h))
    np.testing.assert_allclose(found, exact, rtol=7e-6)
    np.testing.assert_array_equal(found, found.T)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_products_of_16_bit_floats_add_in_float32(dtype, compiling_device):
    a, b = (
        kiln.eval(f"normal(size={shape}).astype({dtype})", device=compiling_device)
        for shape in [(3, 301, 67), (301, 45)]
    )
    narrow, wide = kiln.eval("float32(a.mT @ b), float32(a).mT @ float32(b)", a=a, b=b)
    exact = np.asarray(a, float).mT @ np.asarray(b, float)
    np.testing.assert_allclose(np.asarray(wide), exact, atol=1e-4)
    np.testing.assert_allclose(np.asarray(narrow), exact, rtol=2**-8, atol=1e-4)
    np.testing.assert_allclose(np.asarray(kiln.eval("a.mT @ b", a=a, b=b), float), exact, rtol=2**-8, atol=1e-4)


def test_a_wide_product_keeps_float32s_accuracy_and_its_infinities(gpu):
    scales = 10.0 ** (np.arange(201) % 61 - 30)
    a, b = (
        (rng.uniform(-0.2, 1, (3001, 201)) * scales).astype("f"),
        (rng.uniform(-0.2, 1, (2003, 201)) / scales).astype("f").T,
    )
    a[5, 7], a[9, 60], a[11, 3], b[7, :9] = np.inf, 3e38, np.nan, 0.5
    with np.errstate(invalid="ignore"):
        exact = a.astype(float) @ b + 1
    found = np.asarray(kiln.eval("c + a @ b", a=a, b=b, c=np.ones((3001, 2003), "f"), device=gpu))
    np.testing.assert_allclose(found, exact, rtol=4e-6)
    tall = rng.random((250, 8001), np.float32)
    found = kiln.eval("a.T @ b", a=tall, b=tall[:, 3:], device=gpu)
    np.testing.assert_allclose(found, tall.T.astype(float) @ tall[:, 3:], rtol=5e-6)


@pytest.mark.parametrize(
    "body",
    ["clip(i, 0, 2)", "where(i < 0, 0, minimum(i, 2))", "maximum(minimum(int64(i), 2), 0)", "minimum(relu(i), 2)"],
)
def test_a_clamped_integer_compares_as_its_value(body, compiling_device):
    i = np.arange(-5, 6, dtype=np.int32)
    found = kiln.eval(f"(lambda v: 3.5 if v == 2 else 2.5 if v == 1 else 1.5)({body})", i=i, device=compiling_device)
    np.testing.assert_array_equal(found, np.clip(i, 0, 2) + 1.5)
    joined = kiln.eval("concatenate((zeros((10, 999)), [[1.0], [2.0], [3.0]] + zeros(999)))", device=compiling_device)
    assert np.asarray(joined)[9:, 5].tolist() == [0, 1, 2, 3]


def test_sums_do_not_drift(compiling_device):
    x = np.full(3_000_000, 0.1, np.float32)
    total, running = kiln.eval("sum(x), cumsum(x)", x=x, device=compiling_device)
    assert_same((total, running), (x.sum(dtype=np.float64).astype("f"), np.cumsum(x, dtype=np.float64).astype("f")), 4)


def test_bits_do_not_depend_on_the_run(compiling_device):
    x, i = normal(2_000_003), rng.integers(0, 9, 2_000_003)
    function = kiln.Function("lambda x, i: (sum(x), cumsum(x), scatter_add(x[:9], i, x))")
    first = function(x, i, device=compiling_device)
    for threads in (None, None, 1, 3) if compiling_device == "cpu" else (None,) * 4:
        assert_same(function(x, i, device=compiling_device, threads=threads), first, ulps=0)


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
@pytest.mark.parametrize("offset", [0, 16, 48])
def test_a_result_too_large_for_the_cache_is_written_wherever_it_starts(dtype, offset):
    x = np.resize(np.arange(101, dtype=dtype), (32 << 20) // np.dtype(dtype).itemsize + 3)
    memory = np.zeros(x.nbytes + 256, np.uint8)
    start = -memory.ctypes.data % 64 + offset
    out = memory[start : start + x.nbytes].view(dtype)
    kiln.Function("lambda x: x + 1")(x, out=out, device="cpu")
    assert (out == x + 1).all()
    assert not memory[:start].any()
    assert not memory[start + x.nbytes :].any()


@pytest.mark.parametrize("width", [8193, 16_388, 32_767, 32_768, 32_772, 50_257])
def test_long_rows_that_are_written_back(width, compiling_device):
    x = normal(600, width)
    for formula in ("softmax(x, -1)", "(x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)"):
        expected = numpy_value(formula, x=x.astype(float))
        if compiling_device != "cpu":
            assert "team = 1024" in kiln.Function("lambda x: " + formula).explain(x, device="cuda").kernels[0]
        np.testing.assert_allclose(
            kiln.eval(formula, x=x, device=compiling_device), expected, 2e-6, 2e-7 * expected.max()
        )


@pytest.mark.parametrize("threads", [2, 3, 7, 40])
def test_workers_reach_every_run_either_way(threads):
    x, y = normal(1_500_001), rng.integers(-9, 9, (700, 40)).astype(np.float32)
    out = np.empty_like(x)
    for step in range(4):
        kiln.Function("lambda x, step: x + step")(x, step, out=out, device="cpu", threads=threads)
        assert_same(out, x + step, ulps=0)
    for _ in range(2):
        found = kiln.eval("lambda y: y[:, :1] + y @ y[::-1].T", y, device="cpu", threads=threads)
        assert_same(found, y[:, :1] + y @ y[::-1].T, ulps=0)


def test_a_check_that_fails_all_through_names_an_early_element():
    for _ in range(4):
        with pytest.raises(IndexError, match=r"index \d{1,5} is out of range"):
            kiln.eval("x[i]", x=normal(9), i=np.arange(2_000_000), device="cpu", threads=2)


def test_more_than_two_to_the_32_elements(compiling_device):
    ones = np.broadcast_to(np.int8(1), 2**32 + 5)
    assert int(kiln.eval("sum(x)", x=ones, device=compiling_device)) == 4294967301
    assert int(kiln.eval("argmax(arange(2**32 + 5) % (2**32 + 3) > 2**32)", device=compiling_device)) == 2**32 + 1


def test_a_stored_array_of_more_than_two_to_the_32_elements(gpu):
    x = kiln.eval("(arange(2**32 + 8) % 7).astype(int8)", device=gpu)
    expected = (np.arange(2**32 + 4, 2**32 + 8) % 7).astype(np.int8), np.int64(3 * (2**32 + 8) - 5)
    assert_same(kiln.eval("x[-4:], sum(x)", x=x), expected)


def test_a_long_chain_is_cut_into_kernels(compiling_device):
    source = "def f(x):\n" + "    x = x + 1\n" * 3000 + "    return x"
    assert_same(kiln.eval(source, np.zeros(5), device=compiling_device), np.full(5, 3000.0))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "body",
    [
        "where(arange(len(z)) % 5 == 0, z.real, z)",
        "concatenate((z[:, None] * 2, z[:, None]), 1).T * 3",
        "sum(z[:, None] * z[:67], 1), cumsum(z * z), prod(z[:, None] / abs(z[:, None]) * ones(3, z.dtype), 1)",
        "stack((z, z * 1j, -z), 1)[arange(len(z)), arange(len(z)) % 3], sign(z), sqrt(z), z / z[::-1], tanh(z)",
    ],
)
def test_lanes_do_not_share_a_complex_temporary(body, dtype, compiling_device):
    z = (rng.normal(size=1031) + 1j * rng.normal(size=1031)).astype(dtype)
    assert_as_numpy(body, compiling_device, ulps=200, z=z)


@pytest.mark.parametrize(
    "index", ["u", "minimum(u, 200)", "u + uint8(250) & 255", "int16(u) - 201", "u % 201", "arange(201)", "u & 200"]
)
def test_an_index_is_checked_unless_it_cannot_be_out_of_range(index, compiling_device):
    u = np.arange(256, dtype=np.uint8)
    with pytest.raises(IndexError, match="out of range"):
        kiln.eval(f"lambda x, u: x[{index}]", np.ones(200), u, device=compiling_device)
    inside = kiln.Function("lambda x, u: x[minimum(u, 199)]").explain(np.ones(200), u, device=compiling_device)
    assert "report" not in inside.kernels[0]


def test_a_pairwise_sum_in_a_loop_stores_no_pairs(compiling_device):
    formula = """def f(x, n):
    for _ in range(n):
        d = x[None] - x[:, None]
        x += sum(d * (rsqrt(sum(d * d, -1) + 0.1) ** 3)[..., None], 1) / 1e4
    return x"""
    x = expected = np.random.default_rng(0).uniform(size=(1500, 3))
    for _ in range(20):
        d = expected[None] - expected[:, None]
        expected = expected + np.einsum("ijk,ij->ik", d, (np.einsum("ijk,ijk->ij", d, d) + 0.1) ** -1.5) / 1e4
    kiln.stats(reset=True)
    np.testing.assert_allclose(kiln.eval(formula, x, 20, device=compiling_device), expected, rtol=1e-9)
    assert kiln.stats().peak_bytes < 1500 * 1500 * 8 / 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "columns"), [(16, 256), (19, 301), (130, 1027)])
def test_a_matrix_of_pairwise_sums_reaches_its_last_row_and_column(rows, columns, dtype, compiling_device):
    x, y = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(rows, 37), (37, columns)])
    assert_as_numpy("sum(abs(x[:, :, None] - y), 1)", compiling_device, ulps=0, x=x, y=y)


@pytest.mark.parametrize("shape", [(257, 259), (33, 2050), (2050, 35), (3, 130, 191)], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex64"])
def test_a_transposition_reaches_its_last_row_and_column(shape, dtype, compiling_device):
    x, y = (rng.integers(-9, 9, own).astype(dtype) for own in (shape, (*shape[:-2], shape[-1], shape[-2])))
    formula = "swapaxes(x, -1, -2) * 2, x - swapaxes(y, -1, -2)[..., ::-1, :]"
    assert_as_numpy(formula, compiling_device, ulps=0, x=x, y=y)


@pytest.mark.parametrize("shape", [(4001, 4099), (20_002, 601)])
def test_overlapping_stacks_and_runs_have_the_same_bits_on_every_run(shape, compiling_device):
    function = kiln.Function("def f(a):\n    t = a * 0.1\n    return t[1:, 1:] + t[:-1, 1:]")
    a = normal(*shape)
    first = np.asarray(function(a, device=compiling_device))
    np.testing.assert_allclose(first, a[1:, 1:] * 0.1 + a[:-1, 1:] * 0.1, atol=1e-6)
    for _ in range(3):
        assert_same(function(a, device=compiling_device), first, ulps=0)


def test_rows_that_two_stacks_cover_have_the_same_bits_on_every_run():
    function, a = kiln.Function("def f(a):\n    t = a.T * 0.1\n    return t[1:] + t[:-1]"), normal(200_000, 42)
    alone = np.asarray(function(a, device="cpu", threads=1))
    for threads in (2, 2, 3, 3):
        assert_same(function(a, device="cpu", threads=threads), alone, ulps=0)


@pytest.mark.parametrize("width", [257, 1031])
@pytest.mark.parametrize(
    "formula",
    [
        "roll(x, 70, 1) - roll(x, -1, 1)",
        "pad(x, 5, mode='edge'), pad(x, 3, mode='wrap'), pad(x, 66, mode='reflect')",
        "x[:, clip(arange(x.shape[1]) - 100, 0, 200)]",
        "x[0][starts[:, None] + arange(130)], x[:, starts[1] + arange(140)]",
        "x[0][starts[:, None] - 60 + arange(130)]",
    ],
)
def test_shifted_indices_pick_the_right_elements(formula, width, compiling_device):
    starts = np.array([0, 1, 63, 117])
    source, x = f"lambda x, starts: ({formula})", normal(7, width)
    assert_same(kiln.eval(source, x, starts, device=compiling_device), numpy_value(source)(x, starts), ulps=0)


def before_a_closed_page(array):
    """A copy, past whose end any read is a crash."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE), mmap.PAGESIZE, 0) == 0
    copy = pages[mmap.PAGESIZE - array.nbytes : mmap.PAGESIZE].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("length", [2, 5, 8, 9])
@pytest.mark.parametrize("dtype", ["float32", "int32", "complex64"])
def test_a_short_table_is_read_only_inside(dtype, length, compiling_device):
    source = """lambda table, few, i, x: (
        table[1][i], table[:, i], table.T[i], table[1][-1 - i], table[0][i] * x, table[1][i % 2] + few[i % 2],
        sum(table[1][i[:, None] * arange(20) % len(table[1])], 1),
        table[1][(i % (len(table[1]) - 1))[:, None] + arange(2)])"""
    whole = rng.integers(-99, 99, (2, length)) + (1j * np.arange(length) if dtype == "complex64" else 0)
    table, few = (before_a_closed_page(values.astype(dtype)) for values in (whole, whole[0, :2]))
    arrays = table, few, rng.integers(0, length, 1003), np.arange(1003.0)
    assert_same(kiln.eval(source, *arrays, device=compiling_device), numpy_value(source)(*arrays), ulps=0)


def test_a_run_of_indices_that_passes_the_end_is_refused(compiling_device):
    with pytest.raises(IndexError, match="out of range"):
        kiln.eval("x[s[:, None] + arange(130)]", x=normal(257), s=np.array([0, 128]), device=compiling_device)


@pytest.mark.parametrize(
    ("index", "span", "fits"),
    [
        ("i", "len(x)", True),
        ("len(x) - 1 - i", "len(x)", True),
        ("i", "2, len(x), 3", True),
        ("i", "len(x) + 1", False),
        ("i + 1", "len(x)", False),
        ("2 * i", "6", False),
    ],
)
def test_a_loops_counter_is_checked_unless_it_cannot_be_out_of_range(index, span, fits, compiling_device):
    source = f"def f(x):\n    t = x[0]\n    for i in range({span}):\n        t = 2 * t + x[{index}]\n    return t"
    x, names = normal(10, 40), {}
    assert ("report" not in kiln.Function(source).explain(x, device=compiling_device).kernels[0]) == fits
    if fits:
        exec(source, names)
        assert_same(kiln.eval(source, x, device=compiling_device), names["f"](x))
    else:
        with pytest.raises(IndexError, match="index 10 is out of range"):
            kiln.eval(source, x, device=compiling_device)
