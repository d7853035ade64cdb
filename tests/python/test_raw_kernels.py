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
        ({"cpu": {"units": 1}}, "give either a 'source' or a 'file'"),
    ],
)
def test_a_wrong_declaration(change, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.kernel("mapped", {**DECLARATION, **change})
