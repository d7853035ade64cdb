"""C++ lambdas, against the same text compiled ahead by the system's compiler."""

import ctypes
import re
import subprocess

import kiln
import numpy as np
import pytest
import scipy.stats
from conftest import is_found
from reference import assert_same

pytestmark = pytest.mark.skipif(not is_found("CPU compiler"), reason="the LLVM part is not built")

X = np.array([-7.5, -2.5, -0.25, 0.5, 1, 2.5, 3, 100], np.float32)
N = np.array([-7, 7, 2, -3, 1, 9, 27, 4], np.int32)
LAMBDAS = [
    "[](float x, auto n) { return x > n ? x : std::exp(x); }",
    "[](float, int n) { return n / 2 * 100 + n % 3 + 7 / 2; }",
    "[](int x, unsigned n) { return (n >> 28) + (x < n) + (unsigned char)(x * 37) + (~x & 5) + !x + (1u << 31); }",
    "[](auto x, auto n) { short s = n; s *= 9000; s /= 2.5; s++; char c = --s; return s + c + long(x) + sizeof(x); }",
    "[](const auto& x, int n) { decltype(x + n) t{}; for (int i = 0; i <= n; ++i) t += x * i; return t; }",
    "[](float x, int n) { int s = 0; for (int i = 9; i > n; i -= 2) { if (i == 5) continue; s += i; } return s; }",
    "[](float x, int n) { for (int i = 0; i < n; i++) { n--; int x = i; if (x > 3) return x; } return -n; }",
    "[](float x, int n) { int k = 0; while (n > 1) k++, n = n % 2 ? 3 * n + 1 : n / 2; return k; }",
    "[](double x, int n) { do { x /= 2; if (x < 0) continue; x -= 1; } while (n-- > 0 & x > -3); return x + n; }",
    "[](float x, int n) { while (true) { if (x > 50 || x <= 0) break; x *= 3; } return x; }",
    "[](float x, int n) { return round(x) + std::lround(x) + fmodf(x, 2) + std::remainder(x, 2) + std::abs(n); }",
    "[](float x, int n) { return std::pow(n, 2) + std::max(x, 1.f) + std::clamp(n, 0, 5) + std::fma(x, x, x) + M_PI; }",
    "[](float x, int n) { return std::tgamma(x / 16) + std::fdim(x, 1) + std::ldexp(x, 3) + std::isnan(sqrtf(x)); }",
    "[](float x, int n) { return std::ldexp(x, n) / 3; }",
    "[]<class T>(T x, int n) -> T { if constexpr (sizeof(T) == 4) return std::numeric_limits<T>::epsilon(); }",
    "[](float x, int n) { auto p = std::pair{x, n}; p = std::make_pair(p.second, 2.9); return p.first * p.second; }",
    "[](float x, int n) {  // a brace in a comment }\n using namespace std; /* { */ return erf(x) * 1'000; }",
]


@pytest.fixture(scope="module")
def compiled_ahead(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ahead")
    headers = "".join(f"#include <{name}>\n" for name in ("algorithm", "cmath", "limits", "utility"))
    functions = (
        f'extern "C" double f{i}(float x, int n) {{ return {text}(x, n); }}\n' for i, text in enumerate(LAMBDAS)
    )
    (folder / "all.cpp").write_text(headers + "".join(functions))
    subprocess.run(["c++", "-std=c++20", "-w", "-shared", "-fPIC", "all.cpp", "-o", "all.so"], cwd=folder, check=True)
    return ctypes.CDLL(folder / "all.so")


@pytest.mark.parametrize("number", range(len(LAMBDAS)))
def test_the_meaning_is_that_of_cpp(number, compiled_ahead, device):
    reference = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_float, ctypes.c_int)((f"f{number}", compiled_ahead))
    found = np.asarray(kiln.eval(LAMBDAS[number], X, N, device=device))
    np.testing.assert_allclose(found, list(map(reference, X, N)), rtol=2e-6 if found.dtype.kind == "f" else 0)


def test_types_and_several_results(device):
    def call(text, *arguments, **named):
        return kiln.eval(text, *arguments, device=device, **named)

    assert_same(call("[](auto x, auto k) { return x * k; }", X, 0.5), X / 2)
    assert_same(call("// halves\n[](float x, double k = 0.5) { return x * k; };", x=X), X.astype(float) / 2)
    assert_same(call("[](auto x) { return std::make_tuple(x > 0, 1, x); }", X), (X > 0, np.ones_like(N), X))
    pair = "[](float x) -> std::pair<int, double> { if (x > 0) return {int(x), 1}; return std::pair{0, x}; }"
    assert_same(call(pair, X), (np.maximum(X, 0).astype(np.int32), np.where(X > 0, 1, X).astype(float)))
    assert_same(call("sum([](int a, int b) { return a / b; }(n, 2))", n=N), np.trunc(N / 2).astype(int).sum())


IN_CPP = """[](auto s, auto k, auto t, auto r, auto v) {
    const auto spread = v * std::sqrt(t), d1 = (std::log(s / k) + (r + v * v / 2) * t) / spread;
    return s * normcdf(d1) - k * std::exp(-r * t) * normcdf(d1 - spread);
}"""
IN_PYTHON = """def call(s, k, t, r, v):
    spread = v * sqrt(t)
    d1 = (log(s / k) + (r + v * v / 2) * t) / spread
    return s * ndtr(d1) - k * exp(-r * t) * ndtr(d1 - spread)"""


@pytest.mark.parametrize("text", [IN_CPP, IN_PYTHON], ids=["C++", "Python"])
def test_black_scholes_and_its_greeks(text, device):
    s, function = np.linspace(60, 150, 50), kiln.Function(text)
    assert_same(function(s, 100.0, 2.0, 0.05, 0.2, device=device), kiln.eval(IN_PYTHON, s, 100, 2, 0.05, 0.2))
    assert len(function.explain(s, 100.0, 2.0, 0.05, 0.2, device=device).steps) == 1
    greeks = "vmap(grad(f, (0, 4)), (0, None, None, None, None))(s, 100.0, 2.0, 0.05, 0.2)"
    d1 = (np.log(s / 100) + 0.14) / (0.2 * 2**0.5)
    expected = scipy.stats.norm.cdf(d1), s * scipy.stats.norm.pdf(d1) * 2**0.5
    assert_same(kiln.eval(greeks, f=function, s=s, device=device), expected, ulps=100)


def test_a_counted_loop_is_differentiated_in_each_lane(device):
    power = "[](double x) { double y = 1; for (int i = 0; i < 5; ++i) y *= x; return y; }"
    assert_same(kiln.eval(f"vmap(grad({power}))(x)", x=X.astype(float), device=device), 5 * X.astype(float) ** 4)


def test_a_model_keeps_its_cpp_activation(device):
    activation = "[](auto z) { return z / (1 + std::exp(-z)); }"
    kiln.save("m.npz", kiln.call("elm.fit", x=X, y=X, neurons=20, activation=activation, ridge=0, device=device))
    np.testing.assert_allclose(kiln.call("elm.predict", model=kiln.load("m.npz"), x=X).y, X, atol=0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[](float x) {\n  return y;\n}", "formula:2:10: use of undeclared identifier 'y'"),
        ("[](float x) { return x }", "formula:1:23: expected ';' after return statement"),
        ("[](auto x) { return x % 2; }", "formula:1:23: invalid operands to binary expression ('float' and 'int')"),
        ("[](float x) { if (x) return 1; }", "formula:1:32: non-void lambda does not return a value in all control"),
        ("[](float x) { return x;", "formula:1:1: this C++ lambda's body is never closed"),
        ("[](float* x) { return *x; }", "formula:1:4: pointers are not supported"),
        ("[](auto x) { return *&x; }", "formula:1:22: pointers are not supported"),
        ("[](float x) { float& r = x; return r; }", "formula:1:15: local references are not supported"),
        ("[k](float x) { return x; }", "formula:1:1: captures are not supported"),
        ("[=](float x) { return x; }", "formula:1:1: captures are not supported"),
        ("[](float x) {\n#include <cmath>\nreturn x; }", "formula:2:1: preprocessor directives are not supported"),
        ("[](float x) { float a[2]; return x; }", "formula:1:22: arrays and nested lambdas are not supported"),
        ("[](float x) { static int n; return x; }", "formula:1:15: 'static' is not supported"),
        ("[](float x) { return x * 1.0L; }", "the type 'long double' is not supported"),
        ("[](float x) { return x > 0 && x++; }", "formula:1:31: an assignment inside"),
        ("[](float x) { float f(float); return f(x); }", "formula:1:15: this kind of declaration is not supported"),
        ("[](float x) { }", "returns nothing"),
        pytest.param("[](float x) { return " + "!" * 1900 + "x; }", "200 deep", id="deep"),
        pytest.param("[](float x) { return " + "!" * 60_000 + "x; }", "2,000 operators", id="long"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.eval(text, X)
