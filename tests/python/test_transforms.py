"""Derivatives against finite differences, and vmap against a Python loop."""

import re

import kiln
import numpy as np
import pytest
from reference import assert_same
from shell import ROOT

rng = np.random.default_rng(5)
X = rng.uniform(0.2, 0.9, (5, 5))

# Rows of the op table that have partial derivatives, by their first name.
TABLE = re.findall(r'KILN_OP\(\w+, "(\w+)[^"]*", (\d), \w+, \w+, \d+, "[^"]', (ROOT / "expr/ops.def").read_text())
THROUGH = {
    "arccosh": "arccosh(x + 1)",
    "_scale": "grad(lambda x: sum(sin(x) ** 2))(x)",
    "_rounded_product": "uniform(x, 2 * x.T + 1, stream=1)",
    "_real": "real(x * (1 + 2j))",
    "_imag": "imag(x * (1 + 2j))",
    "_complex": "abs(complex(x, x.T))",
}
ELEMENTWISE = [
    THROUGH.get(name, f"{name.lstrip('_')}({'x' if arity == '1' else 'x, x[::-1, ::-1] * 0.77'})")
    for name, arity in TABLE
]
ARRAYS = [
    "lgamma(-3 * x), ndtri(x), erfinv(x - 0.5), gelu(x), softplus(x - 0.5), logaddexp(x, x.T), 2 ** x",
    "sqrt(x - 0.5) if x > 0.5 else log(0.5 - x) * x",
    "x[0] * x[:, 1:2] + x[3, 3], x.astype(complex128).real",
    "sum(x), x.mean(0), x.max(1), x.min(), x.var(1), norm(x), logsumexp(x, 0), softmax(x, 1)",
    "prod(x, 0), prod(x - X[2, 3]), cumprod(x - X[1, 1], 1), cumsum(x * x, 0)",
    "x[1:4:2, ::-1], x.T.reshape(25)[3:], diag(x), broadcast_to(x[2], (3, 5)), sliding_window_view(x[0], 3)",
    "x[[0, 0, 3], [1, 1, 2]], x[x > 0.5], take(x, [4, 4], 1), pad(x, 1), roll(x, 2, 0), tile(x[0], 2), tril(x)",
    "sliding_window_view(pad(x, ((2, 0), (1, 3))), (3, 2))[::2, ::-1], sliding_window_view(x, 4, 0)",
    "vmap(lambda r: pad(r, 1))(x), sliding_window_view(x, (2, 2), (1, 1)), rfft2(x).imag, irfft2(x * (1 + 2j), (5, 7))",
    "concatenate((x, x * x, ones((1, 5)))), stack((x[0], x[1]), 1), scatter_add(x[0], [1, 1, 2], x[1, :3])",
    "sort(x, 0), median(x, 1), topk(x, 2)[0], interp(x[0], linspace(0, 1, 5), x[1])",
    "x @ x, x[0] @ x, tile(x, (2, 2)) @ tile(x.T, (2, 3)), einsum('ij,kj,k->i', x, x, x[0])",
    "csr(x[0, :3], [0, 2, 1], [0, 2, 3], (2, 5)) @ x",
    "solve(x + eye(5), x[0]), inv(x + eye(5)), det(x), solve_triangular(x + eye(5), x, lower=True)",
    "solve_triangular(x, x.T, unit_diagonal=True), cholesky(x @ x.T + eye(5)), cholesky(x + 4 * eye(5))",
    "eigh(x + x.T)[0], eigh(x)[1] ** 2",
    "abs(fft(x * 1j + x.T)), rfft(x).imag, rfft(x, 4).real, irfft(x + x.T * 1j), irfft(x * (1 + 1j), 7), ifft2(x).imag",
    "abs(solve(x * 1j + eye(5), x)), angle(exp(x * 1j) / (x + 2j)), abs(cholesky(x + 1j * tril(x, -1) + 6 * eye(5)))",
]
STATEMENTS = [
    "y = x * 1\n    y[1:3, ::2] = x[0, :3] ** 2\n    y[[0, 0], 1] = x[4, :2]\n    y[argmax(x[0]), 4] = x[2, 2]",
    "y, a = x, 0.0\n    for i in range(4):\n        y, a = sin(y * x) + a, a + y[i, 0] * i",
    "y = x[0]\n    for i in range(3):\n        for j in range(2):\n            y = tanh(x @ y + j)",
    "y = x\n    for i in range(9):\n        if sum(y) > 40:\n            break\n        y = y * (1 + x)",
    "y = zeros(4)\n    for i in range(4):\n        y[i] = x[i, i] * normal(stream=2)",
    "y = x\n    for i in range(20):\n        if y < 3:\n            y = y * (1.3 + x)",
]
WHILE = "y = x\n    while y < 3:\n        y = y * (1.3 + x)"
WEIGHED = """
def f(x):
    total = 0
    for part in parts(x):
        total = total + sum(part * cos(arange(part.size)).reshape(part.shape))
    return total
"""


def program(body):
    return f"def parts(x):\n    {body}\n    return y,\n" if "\n" in body else f"def parts(x):\n    return {body},\n"


def run(body, expression, device, **names):
    constants = f"X = array({X.tolist()})\n"
    return kiln.eval(constants + program(body) + WEIGHED + expression, device=device, seed=1, **names)


@pytest.mark.parametrize("body", ELEMENTWISE + ARRAYS + STATEMENTS + [WHILE])
def test_derivatives_match_finite_differences(body, device):
    v, h = rng.normal(size=X.shape), 1e-6
    slope = "(f(x + h * v) - f(x - h * v)) / (2 * h)"
    expected = float(run(body, slope, "interpreter", x=X, v=v, h=h))
    found = run(body, "jvp(f, (x,), (v,))[1], sum(grad(f)(x) * v)", device, x=X, v=v)
    assert [float(part) for part in found] == pytest.approx([expected] * 2, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("body", ELEMENTWISE + ARRAYS + STATEMENTS + [WHILE])
def test_second_derivatives(body):
    v, h = rng.normal(size=X.shape), 1e-6
    orders = "jvp(grad(f), (x,), (v,))[1], grad(lambda x: sum(grad(f)(x) * v))(x)"
    expected = np.asarray(
        run(body, "(grad(f)(x + h * v) - grad(f)(x - h * v)) / (2 * h)", "interpreter", x=X, v=v, h=h)
    )
    for found in run(body, orders, "interpreter", x=X, v=v):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5 * (1 + np.abs(expected).max()))


@pytest.mark.parametrize("body", ARRAYS + STATEMENTS + [WHILE])
def test_vmap_matches_a_loop(body, device):
    body = body.replace("x[x > 0.5], ", "").replace("normal(stream=2)", "2")
    mapped = "f" if "while" in body or "csr" in body else "value_and_grad(f)"
    xs = rng.uniform(0.2, 0.9, (19, 5, 5))
    found = run(body, f"vmap({mapped})(x)", device, x=xs)
    for lane in (0, 7, 18):
        one = tuple(np.asarray(part)[lane] for part in found) if mapped != "f" else np.asarray(found)[lane]
        assert_same(one, run(body, f"{mapped}(x)", "interpreter", x=xs[lane]), ulps=1e5)


def test_axes_records_and_nesting(device):
    a, b = rng.normal(size=(20, 30)), rng.normal(size=(30, 40))
    for formula, expected in [
        ("vmap(vmap(dot, (None, 1)), (0, None))(a, b)", a @ b),
        ("vmap(lambda v: a @ v, 1, 1)(b)", a @ b),
        ("vmap(lambda r: {'y': r.u * r.k}, ({'k': None, 'u': 0},))({'u': a, 'k': b[0, 0]}).y", a * b[0, 0]),
        ("grad(lambda r: sum(r.w[0] @ r.w[1]))({'w': (a, b)}).w[1]", a.T @ np.ones((20, 40))),
        ("grad(lambda a, b: sum(vmap(lambda v: v @ b)(a)), (0, 1))(a, b)[0]", np.ones((20, 40)) @ b.T),
        ("jacobian(lambda v: a @ v)(b[:, 0])", a),
        ("jacobian(lambda v: v @ b)(a[:2])[1, :, 1]", b.T),
        ("jacobian(lambda v: (a @ b) @ v)(b[0])", a @ b),
        ("jacobian(grad(lambda v: sum((a @ v) ** 2) / 2))(b[:, 0])", a.T @ a),
        ("grad(lambda a: sum(a * stop_gradient(a)) + b[0, 0])(a)", a),
    ]:
        assert_same(kiln.eval(formula, a=a, b=b, device=device), expected, ulps=100)


def test_plain_numbers_and_names():
    assert kiln.eval("grad(lambda x, k: k * x ** 3)", k=2, x=2) == 24
    assert kiln.eval("grad(grad(grad(sin)))(0.0), grad(lambda x: x * grad(lambda y: x * y)(x))(3)") == (-1, 6)
    assert kiln.eval("value_and_grad(lambda x: (x * x, 'note'), has_aux=True)(3.0)") == ((9, "note"), 6)
    assert kiln.eval("grad(sigmoid)(-1000.0), jvp(sigmoid, (-1000.0,), (1,))[1], grad(softplus)(0.0)") == (0, 0, 0.5)


def test_jumps_are_found():
    assert kiln.eval("is_continuous(lambda s, k: max(s - k, 0) * (k > 1))(1.0, 2.0)")
    assert not kiln.eval("is_continuous(lambda s, k: max(s - k, 0) * (k > 1), 1)(1.0, 2.0)")
    assert not kiln.eval(program(WHILE) + "is_continuous(parts)(ones(2))")


SPRING = """
def path(state, k):
    for i in range(50):
        state[1] = state[1] - 0.1 * k * state[0]
        state = state + 0.1 * array([[0, 1.0], [0, 0]]) @ state
        state[i % 2] = state[i % 2] * 0.99
        if norm(state) < 0.3:
            break
    return state
"""


@pytest.mark.parametrize("mapped", ["path", "jacobian(path, 1)", "jacobian(path)"])
def test_a_small_state_stays_in_one_kernel(mapped, compiling_device):
    function, states = (
        kiln.Function(f"{SPRING}lambda s, k: vmap({mapped}, (0, None))(s, k)"),
        rng.normal(size=(1000, 2)),
    )
    assert len(function.explain(states, 2.0, device=compiling_device).steps) == 1
    expected = np.stack([kiln.eval(f"{SPRING}{mapped}(s, 2.0)", s=s, device="interpreter") for s in states[:9]])
    assert_same(np.asarray(function(states, 2.0, device=compiling_device))[:9], expected, ulps=1000)


def test_each_lane_draws_its_own(device):
    def drawn(formula):
        return np.asarray(kiln.eval(formula, seed=3, device=device))

    assert np.unique(drawn("vmap(vmap(lambda x: normal() + x))(zeros((30, 20)))")).size == 600
    whole = drawn("uniform(size=(50, 3), stream=7)")
    assert_same(drawn("vmap(lambda i: uniform(size=3, stream=7))(arange(50))"), whole, ulps=0)
    assert_same(drawn("vmap(lambda i: uniform(size=3, stream=7, offset=3 * i))(arange(50)[::-1])"), whole[::-1], ulps=0)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("grad(lambda x: sum(svd(x)[1]))(eye(2))", "svd has no derivative"),
        ("jvp(qr, (eye(2),), (eye(2),))", "qr has no derivative"),
        ("grad(sin)(ones(2))", "one real number, not an array of shape (2,)"),
        ("grad(sum)(arange(2))", "with respect to floats, not int64"),
        ("grad(sin, 1)(1.0)", "argnums has 1, but there is 1 argument"),
        ("grad(lambda x: x[arange(2) + 1].sum())(ones(2))", "index 2 is out of range"),
        ("vmap(add)(ones(2), ones(3))", "2 and 3 lanes"),
        ("vmap(lambda n: zeros(n))(arange(3))", "cannot differ between the lanes"),
        (program(WHILE) + "vmap(grad(lambda x: parts(x)[0]))(ones(2))", "use jvp"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        kiln.eval(formula)


def test_each_lane_picks_its_row_of_a_nested_list(device):
    picked = kiln.eval("vmap(lambda i: [[1, 2], [3, 4]][i])(array([1, 0, 1]))", device=device)
    np.testing.assert_array_equal(picked, [[3, 4], [1, 2], [3, 4]])


def test_a_value_shares_its_loop_with_its_gradient(compiling_device):
    source = """def f(w):
    h = ones((40, 40))
    for _ in range(100):
        h = tanh(h @ w)
    return sum(h * h)
"""
    w = rng.normal(size=(40, 40)) / 6
    value, gradient, both = (
        kiln.Function(f"{source}lambda w: {call}(w)") for call in ("f", "grad(f)", "value_and_grad(f)")
    )
    expected = [np.asarray(part(w, device=compiling_device)) for part in (value, gradient)]
    assert_same(both(w, device=compiling_device), expected, ulps=1000)
    products = [sum("matmul" in step for step in part.explain(w, device="cpu").steps) for part in (gradient, both)]
    assert products[0] == products[1] > 0
