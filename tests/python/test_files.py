import json
import zipfile
from pathlib import Path

import kiln
import numpy as np
import pytest
import scipy.sparse
from reference import assert_same
from shell import kiln_command


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", ">f4", "float64", ">c16"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_both_ways(dtype, order):
    array = np.arange(1, 7).reshape(3, 2, order=order).astype(dtype, order=order)
    np.save("in.npy", array)
    kiln.save("out.npy", kiln.load("in.npy"))
    assert_same(np.load("out.npy"), array.astype(array.dtype.newbyteorder("=")), ulps=0)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_npz_is_a_record(save):
    save("in.npz", a=np.arange(3), b=np.eye(2))
    assert_same(kiln.load("in.npz"), {"a": np.arange(3), "b": np.eye(2)})


def test_any_value_comes_back_from_an_npz():
    matrix = scipy.sparse.csr_array(np.eye(2))
    value = {"n": 3, "é/": {"text": "a\nb", "none": None}, "pair": (0.5, np.ones(2)), "m": matrix}
    kiln.save("v.npz", {**value, "f": kiln.Function("lambda x: x + 1")})
    back = kiln.load("v.npz")
    assert (back.n, back["é/"], back.pair[0], back.f(1)) == (3, value["é/"], 0.5, 2)
    assert_same(back.m.toarray(), np.eye(2))
    assert json.loads(np.load("v.npz")["__kiln__"].item())["version"] == 1


def test_a_newer_npz_is_refused():
    np.savez("v.npz", __kiln__='{"version": 2}')
    with pytest.raises(kiln.Error, match=r"v\.npz: has format version 2"):
        kiln.load("v.npz")


@pytest.mark.parametrize("array", [np.float32(2), np.zeros((0, 3)), np.array(["a", "bé"]), np.array([b"a", b"bc"])])
def test_npy_of_one_number_of_none_and_of_text(array):
    np.save("t.npy", array)
    np.testing.assert_array_equal(
        np.asarray(kiln.load("t.npy")), array.astype(str) if array.dtype.kind == "S" else array
    )


def test_a_zip64_npz():
    with zipfile.ZipFile("t.npz", "w") as archive, archive.open("a.npy", "w", force_zip64=True) as member:
        np.save(member, np.arange(3))
    assert_same(kiln.load("t.npz"), {"a": np.arange(3)})


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_scipys_sparse_npz_both_ways(form):
    matrix = scipy.sparse.random_array((7, 5), density=0.3, format=form, rng=0)
    scipy.sparse.save_npz("in.npz", matrix)
    kiln.save("out.npz", kiln.load("in.npz"))
    assert_same(scipy.sparse.load_npz("out.npz").toarray(), matrix.toarray(), ulps=0)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_command_maps_a_large_npy(order):
    array = np.arange(5e6).reshape(-1, 5).copy(order)
    np.save("t.npy", array)
    printed = json.loads(kiln_command("eval", "x[-1]", "x=t.npy", "--json", "--device", "cpu", "--stats", "s.json"))
    assert printed == list(array[-1]) and json.loads(Path("s.json").read_text())["peak_bytes"] < 1e6


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.npy", b"1,2", "is not a .npy file"),
        ("t.npz", b"PK\3\4", "t.npz: "),
    ],
)
def test_a_bad_file_is_refused_with_its_place(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(kiln.Error) as caught:
        kiln.load(name)
    assert message in str(caught.value)


def test_a_cut_or_pickled_npy_is_refused():
    np.save("t.npy", np.ones(100))
    Path("t.npy").write_bytes(Path("t.npy").read_bytes()[:-1])
    with pytest.raises(OSError, match="cut off"):
        kiln.load("t.npy")
    np.save("t.npy", np.array([{}]))
    with pytest.raises(OSError, match="pickled"):
        kiln.load("t.npy")
