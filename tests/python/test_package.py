"""What crosses between Python and kiln."""

import concurrent.futures
import os
import sys
import weakref

import kiln
import numpy as np
import pytest
import scipy.sparse
from reference import assert_same

BRANCH = kiln.Function("lambda x, y : (x + y, x - y) if x > y else (x * y, x / y)")
DOUBLE = kiln.Function("lambda x: 2 * x")
X = np.arange(6.0).reshape(2, 3)


def test_options_go_by_name(device):
    first, second = BRANCH(X, y=np.float64(2), dtype="float16", threads=32, device=device)
    assert_same(first, np.array([[0, 2, 4], [5, 6, 7]], np.float16))
    assert (second.shape, second.dtype, second.device.split(":")[0]) == ((2, 3), "float16", device)


def test_numpy_arrays_cross_without_a_copy():
    kiln.stats(reset=True)
    large = np.ones((1000, 1000))[::-1, ::2]
    assert float(kiln.eval("x[0, 0]", x=large)) == 1
    assert kiln.stats().peak_bytes < 1000
    result = DOUBLE(X)
    assert np.shares_memory(np.asarray(result), np.from_dlpack(result))


def test_a_call_lets_go_of_its_arguments():
    x = np.ones(3)
    watcher = weakref.ref(x)
    DOUBLE(x)
    with pytest.raises(ValueError, match="reshape"):
        kiln.eval("x.reshape(2)", x=x)
    del x
    assert watcher() is None


@pytest.mark.parametrize(
    "awkward",
    [X.astype(">f8"), np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(2, 3), np.asfortranarray(X), X.tolist()],
    ids=["big-endian", "unaligned", "fortran", "lists"],
)
def test_awkward_arrays(awkward, device):
    assert_same(DOUBLE(awkward, device=device), 2 * X)


def test_python_numbers_are_weak_and_numpy_scalars_are_not():
    x, scale = X.astype(np.float32), kiln.Function("lambda x, h: x * (0.5 * h)")
    assert scale(x, 3.0).dtype == "float32"
    assert scale(x, np.float64(3)).dtype == "float64"
    assert kiln.eval("a + 1, 3 ** 39, 'text', None", a=1.5) == (2.5, 4052555153018976267, "text", None)


def test_bfloat16(device):
    x = kiln.eval("linspace(0, 1, 4)", dtype="bfloat16", device=device)
    assert x.dtype == "bfloat16"
    assert_same(kiln.eval("x + x", x=x), np.array([0, 0.66796875, 1.3359375, 2], np.float32), ulps=0)


def test_functions_records_and_sparse_matrices(device):
    matrix = scipy.sparse.csr_matrix(X)
    source = "lambda g, r: {'doubled': g(r.dense), 'product': r.sparse @ ones(3), 'same': r.sparse}"
    result = kiln.eval(source, DOUBLE, {"dense": X, "sparse": matrix}, device=device)
    assert_same((result.doubled, result["product"], result.same.toarray()), (2 * X, X.sum(1), X))


def test_out():
    out = np.zeros((2, 3)), np.zeros((2, 3))
    assert BRANCH(X, 2.0, out=out) is out
    with pytest.raises(ValueError, match="shares its memory with another"):
        BRANCH(X, 2.0, out=(out[0], out[0]))
    assert_same(out, BRANCH(X, 2.0))
    with pytest.raises(ValueError, match=r"result 0 is float64 of shape \(2, 3\), but `out` has float32"):
        DOUBLE(X, out=X.astype(np.float32))
    with pytest.raises(ValueError, match="read-only"):
        DOUBLE(X, out=np.broadcast_to(X, (2, 3)))


def test_an_output_may_overlap_an_input(device):
    x = kiln.eval("[[1, 2], [3, 4]]", device=device)
    kiln.eval("x + x.T", x=x, out=x)
    assert_same(x, np.array([[2, 5], [5, 8]]))


def test_a_result_is_not_its_input():
    x = np.ones(3)
    same = kiln.eval("x", x=x)
    x[0] = 5
    assert_same(same, np.ones(3))


def test_define_and_define_again():
    caller = kiln.Function("lambda x: bend(x) + 1")
    for power in (2, 3):
        kiln.define("bend", f"lambda z: z ** {power}")
        assert_same(caller(X), X**power + 1)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [("1 +", SyntaxError), ("sqr(2)", NameError), ("x & 1", TypeError), ("x + x.T", ValueError), ("x[9]", IndexError)],
)
def test_errors_are_fitting_exceptions(formula, kind):
    with pytest.raises(kind) as caught:
        kiln.eval(formula, x=X)
    assert isinstance(caught.value, kiln.Error)
    assert caught.value.line == 1
    assert str(caught.value).startswith(f"formula:1:{caught.value.column}: ")


@pytest.mark.parametrize(
    "argument", [object(), np.array(["a", None]), np.ma.masked_array([1, 2], [0, 1]), 2**70, print]
)
def test_what_cannot_cross_is_refused(argument):
    with pytest.raises((TypeError, ValueError), match=r"kiln|int64"):
        DOUBLE(argument)


def test_other_threads_run_during_a_call():
    spin = kiln.Function("def f(x):\n    for i in range(20_000_000):\n        x = x * 0.5 + 1\n    return x")
    order, interval = [], sys.getswitchinterval()
    # With so long an interval, the main thread runs only if the other gives up the GIL.
    sys.setswitchinterval(100)
    try:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: (spin(np.ones(1)), order.append("call")))
            order.append("main")
    finally:
        sys.setswitchinterval(interval)
    assert order == ["main", "call"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child(device):
    x = np.ones(2_000_000)
    DOUBLE(x, device=device)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.asarray(DOUBLE(x, device=device)).sum() == 4e6 else 1)
        except RuntimeError as error:
            os._exit(3 if "forked" in str(error) else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (0 if device == "cpu" else 3)


def test_a_function_that_was_never_made_is_refused():
    with pytest.raises(kiln.Error, match="__init__ has not been called"):
        kiln.Function.__new__(kiln.Function)(1)


def test_one_launch_may_give_an_array_twice_or_many_arrays(device):
    twice = kiln.eval("lambda x: (x + 1, x + 1)", X, device=device)
    many = kiln.eval("lambda x: (x, x + 1, x + 2, x + 3, x + 4, x + 5)", X, device=device)
    np.testing.assert_array_equal([*twice, *many], [X + i for i in (1, 1, *range(6))])


def test_views_of_one_shape_keep_their_own_strides():
    square = np.arange(9.0).reshape(3, 3)
    for view in (square, square.T, square[::-1], square[:, ::-1], square[::-1, ::-1], square.T, square):
        np.testing.assert_array_equal(DOUBLE(view), 2 * view)


def test_pytorch_tensors_are_only_borrowed(device):
    torch = pytest.importorskip("torch")
    x = torch.arange(6.0, device=device)
    same = kiln.eval("lambda x: x", x)
    doubled = DOUBLE(x.resize_(2, 2).t_())
    alive = weakref.ref(x.zero_())
    del x
    assert alive() is None
    assert np.asarray(same).tolist() == list(range(6)) and np.asarray(doubled).tolist() == [[0, 4], [2, 6]]
    with pytest.raises((BufferError, RuntimeError), match="conjugate"):
        DOUBLE(torch.ones(2, dtype=torch.complex64, device=device).conj())


def test_the_imaginary_part_of_a_pytorch_conjugate(device):
    torch = pytest.importorskip("torch")
    for dtype in (torch.complex64, torch.complex128):
        negated = torch.tensor([1 + 2j, 3 - 4j], dtype=dtype, device=device).conj().imag
        assert np.asarray(DOUBLE(negated)).tolist() == [-4, 8]
        assert np.asarray(DOUBLE(negated[1:])).tolist() == [8]
        assert float(kiln.eval("sum(x)", x=negated)) == 2
        with pytest.raises(kiln.Error, match="`out` is a negated view"):
            DOUBLE(negated.resolve_neg(), out=negated)


def test_pytorch_on_the_gpu(gpu):
    torch = pytest.importorskip("torch")
    x = torch.arange(6.0, device=gpu).reshape(2, 3).T
    result = DOUBLE(x)
    assert result.device == "cuda:0"
    assert torch.equal(torch.from_dlpack(result), 2 * x)
    assert torch.from_dlpack(result).data_ptr() == torch.from_dlpack(result).data_ptr()
    out = torch.empty(3, 2, device=gpu, dtype=torch.bfloat16)
    assert torch.equal(DOUBLE(x.bfloat16(), out=out), 2 * x.bfloat16())


def test_pytorch_streams_stay_in_order(gpu):
    torch = pytest.importorskip("torch")
    slow = kiln.Function("def f(x):\n    for i in range(100_000):\n        x = x + 1\n    return x")
    slow(torch.zeros(1000, device=gpu))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1000, device=gpu)
        torch.cuda._sleep(50_000_000)
        x += 1
        assert torch.from_dlpack(slow(x)).sum().item() == pytest.approx(100_001_000)


def test_cupy_on_the_gpu(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert_same(cupy.from_dlpack(DOUBLE(cupy.asarray(X)[:, ::-1])).get(), 2 * X[:, ::-1])


def test_jax_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    result = DOUBLE(jnp.asarray(X))
    assert result.device == "cuda:0"
    assert_same(jnp.from_dlpack(result) + 1, (2 * X + 1).astype(np.float32))


def test_an_output_that_came_as_a_copy_is_refused():
    class Copying:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **how):
            return np.zeros(3).__dlpack__(**how, copy=True)

    with pytest.raises(ValueError, match="came as a copy"):
        kiln.eval("ones(3)", out=Copying())
