import re

import kiln
import numpy as np
import pytest
from reference import assert_same
from shell import ROOT

X = np.random.default_rng(3).uniform(1, 9, (7, 33)).astype(np.float32)
SIGNATURE = "void mapped(T a, const T* x, T* y, int* count, long long rows"
DECLARATION = {
    "arguments": {"a": "T", "x": "T[rows, width]", "f": "T(T, int32)"},
    "results": {"y": "T[rows, width]", "count": "int32[1]"},
    "constants": ["width"],
    "zeroed": ["count"],
    "cuda": {
        "grid": "(1, rows)",
        "block": "width",
        "shared": "width * 2000",
        "when": "width < 100",
        "source": f"""__global__ {SIGNATURE}) {{
            extern __shared__ T row[];
            row[width * 200 - threadIdx.x] = x[blockIdx.y * width + threadIdx.x];
            y[blockIdx.y * width + threadIdx.x] = a * f(row[width * 200 - threadIdx.x], threadIdx.x);
            atomicAdd(count, 1);
        }}""",
    },
    "cpu": {
        "units": "rows",
        "when": "width < 100",
        "source": f"""{SIGNATURE}, long long first, long long last) {{
            for (long long i = first * width; i < last * width; ++i) y[i] = a * f(x[i], i % width) * exp(T(0));
            __sync_fetch_and_add(count, (last - first) * width);
        }}""",
    },
}
DEFINITION = "lambda a, x, f: (a * f(x, arange(x.shape[-1], dtype=int32)).astype(x.dtype), full(1, x.size, int32))"
HALVING = "def f(x, j):\n    while x > 2:\n        x = x / 2\n    return x + j"


def uses_kernel(function, *arguments, device):
    return "raw kernel" in str(function.explain(*arguments, device=device).steps)


@pytest.mark.parametrize("slot", ["lambda x, j: exp(-x) * j", HALVING, "lambda x, j: j"])
@pytest.mark.parametrize("x", [X, X.astype(float), X.T, X[:0]], ids=["float32", "float64", "strided", "empty"])
def test_a_kernel_agrees_with_its_definition(slot, x, compiling_device):
    if slot.endswith(": j"):
        slot += " + 0 * x"
    tuned, f = kiln.kernel("mapped", {**DECLARATION, "definition": DEFINITION}), kiln.Function(slot)
    assert uses_kernel(tuned, 3, x, f, device=compiling_device)
    assert_same(tuned(3, x, f, device=compiling_device), kiln.eval(DEFINITION, 3, x, f, device="cpu"))


def test_the_definition_serves_the_rest(device):
    tuned, f = kiln.kernel("mapped", {**DECLARATION, "definition": DEFINITION}), kiln.Function("lambda x, j: x * j")
    assert tuned.parameters == ("a", "x", "f")
    for x in (X[0], np.tile(X, 4), X.astype(np.float16)):
        assert not uses_kernel(tuned, 2, x, f, device=device)
        assert_same(tuned(2, x, f, device=device), kiln.eval(DEFINITION, 2, x, f, device="cpu"))
    slope = kiln.eval("grad(lambda x: sum(k(2, x, f)[0]))(x)", k=tuned, f=f, x=X, device=device)
    assert_same(slope, np.broadcast_to(2 * np.arange(33, dtype=np.float32), X.shape))
    kiln.save("k.npz", {"k": tuned})
    assert kiln.load("k.npz").k.source == DEFINITION


def test_a_source_knows_what_its_slot_reads(compiling_device):
    code = DECLARATION[compiling_device]
    source = code["source"].replace("a * f(", "(f_reads[0] + 2 * f_reads[1]) + 0 * f(")
    kernel = kiln.kernel("mapped", {**DECLARATION, compiling_device: {**code, "source": source}})
    for reads, slot in enumerate(("1", "x", "j", "x + j")):
        found, _ = kernel(1, X, kiln.Function(f"lambda x, j: {slot}"), device=compiling_device)
        np.testing.assert_array_equal(found, np.full(X.shape, reads))


def test_more_shared_memory_than_a_block_has(gpu):
    greedy = {**DECLARATION, "cuda": {**DECLARATION["cuda"], "shared": "gpu_facts().shared_bytes + 1"}}
    with pytest.raises(kiln.Error, match=r"mapped asks for \d+ bytes of shared memory"):
        kiln.kernel("mapped", greedy)(1, X, kiln.Function("add"), device=gpu)


FIRST_TILE = {
    "arguments": {"x": "float32[rows, columns]", "width": "int32"},
    "results": {"tile": "float32[2, width]"},
    "cuda": {
        "grid": 1,
        "block": 1,
        "early": True,
        "tiles": {"x": "2, width"},
        "source": """__global__ void first_tile(const float*, int width, float* tile, long long, long long,
                                                const __grid_constant__ TensorMaps maps) {
            __shared__ __align__(128) float held[512];
            __shared__ unsigned long long barrier;
            if (!await_earlier_work()) return;
            asm volatile("{ .reg .pred over; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
                "mbarrier.arrive.expect_tx.shared.b64 _, [%1], %3;"
                "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {0, 0}], [%1];"
                "again: mbarrier.try_wait.parity.shared.b64 over, [%1], 0; @!over bra again; }"
                :: "r"(unsigned(__cvta_generic_to_shared(held))), "r"(unsigned(__cvta_generic_to_shared(&barrier))),
                   "l"(maps.of_rows[3]), "r"(8 * width) : "memory");
            for (int i = 0; i < 2 * width; ++i) tile[i] = held[i];
        }""",
    },
}


def test_a_tensor_map_has_every_fourth_row(hopper):
    # Row 3 starts three elements past a multiple of 16 bytes, and there is no row 7.
    expected = [[*X[2, -3:], *X[3], 0, 0, 0, 0], [0] * 40]
    np.testing.assert_array_equal(kiln.kernel("first_tile", FIRST_TILE)(X, 40, device=hopper), expected)


@pytest.mark.parametrize(("x", "width", "message"), [(X, 6, "4, 8, ... or 256 columns"), (X[:3], 8, "4 rows or more")])
def test_tiles_that_cannot_be(x, width, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.kernel("first_tile", FIRST_TILE).explain(x, width, device="cuda")


def test_a_kernel_is_a_word_and_is_compiled_once(compiling_device):
    kiln.define("mapped", kiln.kernel("mapped", DECLARATION))
    function = kiln.Function("lambda a, x, k: mapped(a, x, lambda v, j: v + k)")
    out = (np.zeros_like(X), np.ones(1, np.int32))
    assert_same(function(1.0, X, 5, device=compiling_device), (X + 5, np.array([X.size], np.int32)))
    kiln.stats(reset=True)
    assert_same(function(2.0, X[:3], 5, device=compiling_device)[0], 2 * (X[:3] + 5))
    assert kiln.stats().compiled == 0
    assert_same(function(1.0, X, 6, device=compiling_device)[0], X + 6)
    if compiling_device == "cpu":
        assert function(1.0, X, 6, out=out)[1] == X.size
    kiln.define("mapped", None)


def test_the_sample(device):
    assert_same(kiln.run(ROOT / "samples/kernel.yaml", device=device).squares, np.array([14.0, 126, 366]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("k(1, x[0], add)", "mapped() has no definition to fall back on, and 'x' has shape (33,), and needs 2 axes"),
        ("k(1.5, x.astype(int32), add)", "'a' is float64, not int32"),
        ("k(1, x, lambda v, j: v * x[0, j])", "'f' must work on numbers alone"),
        ("grad(lambda x: sum(k(1, x, add)[0]))(x)", "a raw kernel has no derivative"),
    ],
)
def test_a_call_that_does_not_fit(call, message, compiling_device):
    with pytest.raises(TypeError, match=re.escape(message)):
        kiln.eval(call, k=kiln.kernel("mapped", DECLARATION), x=X, device=compiling_device)


@pytest.mark.parametrize(("old", "new"), [("a * f(", "b * f("), ("int* count", "float* count")])
def test_a_source_that_does_not_compile(old, new, compiling_device):
    code = DECLARATION[compiling_device]
    broken = {**DECLARATION, compiling_device: {**code, "source": code["source"].replace(old, new)}}
    with pytest.raises(SyntaxError, match=r"refused a raw kernel:\s.*mapped"):
        kiln.kernel("mapped", broken)(1, X, kiln.Function("add"), device=compiling_device)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"result": {}}, "unknown key 'result'; did you mean 'results'?"),
        ({"arguments": {"x": "flaot32[rows]"}}, "unknown dtype 'flaot32'"),
        ({"results": {"count": "T[row]"}}, "unknown size 'row'; did you mean 'rows'?"),
        (
            {"cuda": {**DECLARATION["cuda"], "tiles": {"a": "8, 8"}}},
            "'a' has tiles, so it must be an argument with two",
        ),
        ({"cpu": {"units": 1}}, "give either a 'source' or a 'file'"),
    ],
)
def test_a_wrong_declaration(change, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.kernel("mapped", {**DECLARATION, **change})
