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
    "an array that a loop makes a number": """
def f(a, v):
    x, y = v, v
    for i in range(2, 8, 3):
        x = sum(x * x) / i
    for i in range(3):
        y = sum(v) * i
    return x, y
""",
    "a number that a loop sums and makes an array": """
def f(a, v):
    s, t, error, steps = 1.0, 2.0, inf, 0
    for i in range(100_000):
        s = sum(s) / 400 + v
    for i in range(9):
        t = dot(t, v) * v / 300 + 1
        if i == 4:
            break
    while mean(error) > 1e-3:
        steps += 1
        error = abs(v) / 2.0**steps
    return s, t, error, steps
""",
    "guards against an empty selection": """
def f(a, v):
    large = v[v > 50]
    if any(v > 50):
        return median(large), large[0]
    return max(large) if any(v > 50) else v[0], large[0] if any(v > 50) else v[1]
""",
    "an assert that a loop never reaches": """
def f(a, v):
    for i in range(3):
        if v[i] > 50:
            assert False, "too large"
    return v
""",
    "repeated tuples": """
def f(a, v):
    return zeros(2 * a.shape[:1]), round((1.26, 2.51), 1), dot((1, 2), 3)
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


def test_the_side_that_is_taken_still_fails(device):
    with pytest.raises(IndexError, match="out of range"):
        kiln.eval("x[x > 5][0] if any(x > 0) else 0.0", x=np.ones(3), device=device)
    source = (
        "def f(x):\n    for i in range(3):\n        if x[i] < 0:\n            assert False, 'negative'\n    return x"
    )
    with pytest.raises(ValueError, match="negative"):
        kiln.eval(source, np.array([1.0, -1, 1]), device=device)
    with pytest.raises(ValueError, match="use checked"):
        kiln.eval("def g(x):\n    assert x > 0\n    return x\nvmap(g)(ones(3))", device=device)


@pytest.mark.parametrize(
    "source",
    [
        "from math import remainder\ndef f(a):\n    return remainder(5, 3), remainder(-7.5, 2)",
        "import math\nf = lambda a: (math.pow(2, 70), math.isclose(1, 1 + 1e-7), math.isclose(0, 1e-9, abs_tol=1))",
        "from scipy.linalg import cholesky\nf = lambda a: (cholesky(a @ a.T + 9 * eye(24)), cholesky(eye(2), True))",
        "from scipy import linalg\ndef f(a):\n    return linalg.qr(a[:, :3])[1], linalg.qr(a[:, :3], mode='economic')",
        "f = lambda a: (np.linalg.trace(a.reshape(4, 12, 12)), np.linalg.diagonal(a.reshape(4, 9, 16), offset=1))",
        "from math import e\nf = lambda e: e + 1",
        "from math import e, pi\ndef f(a):\n    e = a - 1\n    for pi in range(2):\n        e += pi\n    return e",
        "from numpy import sum\ndef sum(a):\n    return -a\ndef f(a):\n    return sum(a)",
    ],
)
def test_a_name_means_what_python_takes_it_for(source, device):
    names = {"np": np, "eye": np.eye}
    exec(source, names)
    assert_same(kiln.eval(source, MATRIX, device=device), names["f"](MATRIX))


def test_a_target_draws_its_index_once(device):
    source = """def f():
    counts, rows = zeros(4), arange(8).reshape(4, 2)
    for i in range(1000):
        counts[integers(0, 4)] += 1
    rows[integers(0, 4)][0] = -1
    return sum(counts), rows[:, 1]"""
    for seed in range(4):
        assert_same(kiln.eval(source, seed=seed, device=device), (1000.0, np.array([1, 3, 5, 7])))


@pytest.mark.parametrize("step", ["a = 2**i", "a = 1 << i", "a *= i + 1", "a, b = b, a + b"])
def test_an_integer_that_outgrows_64_bits_in_a_loop_is_refused(step, device):
    source = f"""def f(n):
    a, b, total = 1, 1, 0.0
    for i in range(n):
        {step}
        total += 1 / a
    return total"""
    assert_same(kiln.eval(source, 20, device=device), numpy_function(source)(20))
    with pytest.raises(ValueError, match="does not fit int64"):
        kiln.eval(source, 100, device=device)


def test_einsum_promotes_all_its_operands_first(device):
    u = np.uint8([200])
    assert_same(kiln.eval("einsum('i,i,i', u, u, ones(1))", u=u, device=device), np.einsum("i,i,i", u, u, np.ones(1)))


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


def test_a_power_of_the_counter_stays_weak_under_a_condition(device):
    source = "def f(x, n):\n    for i in range(1, n):\n        if x > 1:\n            x = x / 2**i\n    return x"
    x = np.float32([0.5, 3, 100])
    assert_same(kiln.eval(source, x, 5, device=device), np.float32([0.5, 0.375, 100 / 1024]))


@pytest.mark.parametrize("trips", ["n", "int(sum(x * 0)) + n"])
def test_a_check_that_no_iteration_changes_holds_only_if_one_runs(trips, device):
    source = f"""def f(x, at, n, m):
    for i in range({trips}):
        for j in range(m):
            x = x[::-1] + arange(3)[at]
    return x"""
    x, at = np.ones(3), np.array([0, 1, 3])
    for n, m in ((0, 2), (2, 0)):
        assert_same(kiln.eval(source, x, at, n, m, device=device), x)
    with pytest.raises(IndexError, match="3"):
        kiln.eval(source, x, at, 1, 1, device=device)
