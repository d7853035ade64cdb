"""Defs, conditions and loops, against Python running the same text."""

import kiln
import numpy as np
import pytest
from reference import assert_same, numpy_function

rng = np.random.default_rng(1)
VECTOR = rng.normal(size=301)
MATRIX = rng.normal(size=(24, 24))

# Python gives their meaning one element at a time.
PER_ELEMENT = {
    "branches": """
def f(x):
    if x > 1:
        y = x * 2
    elif -1 < x < 0:
        return -x
    else:
        y = x * x
    y += 1
    return y if not (x > 2 or x < -2) and x != 0.5 else 0.0
""",
    "newton": """
def f(x):
    target = abs(x) + 1
    root = target
    while abs(root * root - target) > 1e-9:
        root = (root + target / root) / 2
    return root
""",
    "mandelbrot": """
def f(x):
    c = x * (0.5 + 0.3j)
    z = c
    for count in range(50):
        if abs(z) > 2:
            return count
        z = z * z + c
    return -1
""",
    "break and continue": """
def f(x):
    total = 0.0
    for i in range(2, 40, 3):
        if (i + int(x * 10)) % 3 == 0:
            continue
        total = total + i * x
        if total > 50:
            break
    return total
""",
    "nested loops": """
def f(x):
    n = int(abs(x) * 20) + 1
    longest = 0
    for start in range(n, n + 3):
        steps = 0
        while start != 1:
            start = start // 2 if start % 2 == 0 else 3 * start + 1
            steps += 1
        longest = max(longest, steps)
    return longest
""",
    "swap": """
def f(x):
    a, b = x, 1.0
    for i in range(11):
        a, b = b, a + b
    return a - b
""",
}

# NumPy gives their meaning as written.
WHOLE = {
    "power iteration": """
def f(a, v):
    x = v[:24]
    for i in range(20):
        x = a @ x
        x = x / norm(x)
    return x
""",
    "heat": """
def f(a, v):
    u = a.copy()
    for i in range(7):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u
""",
    "products in nested loops": """
def f(a, v):
    x, scale = eye(24), exp(a / 9)
    for i in range(3):
        for j in range(i + 1):
            x = x @ scale / (20 + j)
        x = x + i
    return x
""",
    "until it converges": """
def f(a, v):
    x, steps = v, 0
    while max(abs(x)) > 1e-3:
        x = (x + roll(x, 1)) / 3
        steps += 1
    return x, steps
""",
    "counter as an index": """
def f(a, v):
    out, total = zeros(24), zeros(24)
    for i in range(24):
        total = total + a[i] * v[i]
        out[i] = total.sum()
    return out, total
""",
    "assignment into parts": """
def f(a, v):
    b, w = a.copy(), v.copy()
    b[0] = 1
    b[:, 2] += v[:24]
    b[::2, ::-3] = b[1::2, :8]
    b[b > 1.5] = 0
    w[[3, 5, 3]] = [7, 8, 9]
    w[w < -2] *= 2
    return b, w
""",
    "a scalar condition on data": """
def f(a, v):
    if v.sum() > 1e9:
        return a
    if a.ndim == 2 and any(v > 2):
        return v[v > 2]
    return v
""",
    "functions, tuples and records": """
RATE = 0.5
def twice(g, x, *, shift=1):
    "A docstring."
    return g(g(x)) + shift
def f(a, v):
    def damp(x):
        return x * RATE - v[0]  # a comment
    pair = {"first": twice(damp, v), "second": twice(lambda z: z * z, a, shift=2)}
    total = 0
    for part in (pair["first"], pair["second"]):
        total = total + part.sum()
    return pair, total
""",
    "a count from data": """
def f(a, v):
    x = a
    for i in range(sum(v > 2)):
        x = x.T + x[0]
    return x
""",
}


@pytest.mark.parametrize("name", PER_ELEMENT)
def test_per_element(name, device):
    function = numpy_function(PER_ELEMENT[name])
    expected = np.array([function(x) for x in VECTOR.tolist()])
    assert_same(kiln.eval(PER_ELEMENT[name], VECTOR, device=device), expected)
    assert_same(kiln.eval(PER_ELEMENT[name], VECTOR, device="interpreter"), expected)
    assert len(kiln.Function(PER_ELEMENT[name]).explain(VECTOR, device=device).steps) == 1


@pytest.mark.parametrize("name", WHOLE)
def test_whole_arrays(name, device):
    expected = numpy_function(WHOLE[name])(MATRIX, VECTOR)
    for where in (device, "interpreter"):
        assert_same(kiln.eval(WHOLE[name], MATRIX, VECTOR, device=where), expected, ulps=200)


def test_the_side_not_taken_does_no_harm(device):
    result = kiln.eval("lambda x, i: x[i] if i < len(x) else -1.0", np.arange(3.0), np.array([1, 7]), device=device)
    assert_same(result, np.array([1.0, -1.0]))


def test_prefixes_and_imports(device):
    source = (
        "import numpy as np\nfrom math import sqrt\ndef f(x):\n    return np.linalg.norm(x) / sqrt(4) + np.max(x, 0)"
    )
    assert float(kiln.eval(source, np.array([3.0, 4.0]), device=device)) == 6.5


def test_a_record_binds_the_names_that_a_function_declares(device):
    source = "def g(a, b=5):\n    return a * b\ndef f(r):\n    return g(**r)"
    assert kiln.eval(source, {"a": 2, "unused": 1}, device=device) == 10


def test_the_examples_of_the_manual(device):
    total = kiln.eval("sum(sqrt(linspace(0.0, 100.0, 10e6)))", device=device)
    assert_same(total, np.sum(np.sqrt(np.linspace(0.0, 100.0, 10**7))))
    x, y = MATRIX, VECTOR[:24]
    pair = kiln.eval("lambda x, y : (x + y, x - y) if x > y else (x * y, x / y)", x, y, device=device)
    assert_same(pair, (np.where(x > y, x + y, x * y), np.where(x > y, x - y, x / y)))
    source = "def random_walk(n):\n    steps = random.choice([-1, +1], n)\n    return cumsum(steps)"
    steps = np.diff(np.asarray(kiln.eval(source, 10**5, device=device, seed=1)), prepend=0)
    assert set(steps) == {-1, 1}
    assert abs(steps.mean()) < 0.02


def test_records_can_be_walked_and_searched(device):
    source = """def f(r):
    assert isinstance(r, dict) and not isinstance(r.a, tuple), "a record, please"
    total = 0
    for name, value in r.items():
        total += value if name not in ("skipped", "other") else 0
    return total, "a" in r, "z" in r, r.a in [2, 5]"""
    total, has_a, has_z, is_listed = kiln.eval(source, {"a": np.arange(3), "skipped": 9, "b": 1}, device=device)
    assert (np.asarray(total).tolist(), has_a, has_z) == ([1, 2, 3], True, False)
    assert np.asarray(is_listed).tolist() == [False, False, True]
    with pytest.raises(ValueError, match="a record, please"):
        kiln.eval(source, 3, device=device)


def test_a_column_of_text_can_be_indexed_and_compared(device):
    names = np.array(["oak", "élm", "", "oak"])
    picked, one, is_oak, differ, count = kiln.eval(
        "t[x > 1], t[1], t == 'oak', t[:2] != t[2:], len(t)", t=names, x=np.array([2, 3, 0, 0]), device=device
    )
    assert (list(picked), one, count) == (["oak", "élm"], "élm", 4)
    assert (np.asarray(is_oak).tolist(), np.asarray(differ).tolist()) == ([True, False, False, True], [True, True])
    with pytest.raises(TypeError, match="a column of text"):
        kiln.eval("t + 1", t=names, device=device)


def test_a_function_that_is_called_under_a_condition_sees_whole_arrays(device):
    x = np.array([[1.0, -2, 3], [-4, 5, 6]])
    found = kiln.eval("x > 0 and sum(clip(x, 0, 4), 0) > var(x, 1, keepdims=True) / 4", x=x, device=device)
    np.testing.assert_array_equal(found, (x > 0) & (np.clip(x, 0, 4).sum(0) > x.var(1, keepdims=True) / 4))


def test_text_is_joined_and_spelled(device):
    source = """def f(x, n):
    r = {}
    r["block." + str(n)] = isinstance("a", str), isinstance(x, str)
    assert len(x) == n, "it takes " + str(n) + " of " + str(x.dtype) + ", not " + str(x.shape)
    return r"""
    for n in (2, 3):
        assert tuple(kiln.eval(source, np.ones(n), n, device=device)[f"block.{n}"]) == (True, False)
    with pytest.raises(ValueError, match=r"it takes 4 of float64, not \(3,\)"):
        kiln.eval(source, np.ones(3), 4, device=device)
    with pytest.raises(kiln.Error, match="at most 4096 bytes"):
        kiln.eval('def f():\n    s = "ab"\n' + "    s = s + s\n" * 60 + "    return s")


def test_a_check_in_the_kernel_names_its_numbers(device):
    pick = kiln.Function('lambda x, i: x[checked(i, (i >= 0) & (i < len(x)), "{no} row {} of {}", i, len(x))]')
    assert_same(pick(np.arange(5.0), np.array([4, 0]), device=device), np.array([4.0, 0]))
    with pytest.raises(ValueError, match=r"\{no\} row -1 of 5"):
        pick(np.arange(5.0), np.array([4, -1]), device=device)
