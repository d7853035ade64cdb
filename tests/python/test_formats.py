"""What all of the plugin's formats share, and safetensors and Matrix Market."""

import json
import resource
import struct
import subprocess
from pathlib import Path

import kiln
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import scipy.io
import scipy.sparse
from reference import assert_same
from shell import BIN

NOISE = np.random.default_rng(0).random((64, 48))
VALUES = {
    "h5": NOISE,
    "safetensors": {"x": NOISE},
    "mtx": NOISE,
    "png": NOISE,
    "jpg": NOISE,
    "wav": {"samples": NOISE, "rate": 8000},
}


@pytest.mark.parametrize("extension", VALUES)
def test_a_file_cut_anywhere_is_refused_quietly(extension, capfd):
    path = Path(f"cut.{extension}")
    kiln.save(path, VALUES[extension])
    whole = path.read_bytes()
    for length in [*range(0, 100, 3), len(whole) // 2, len(whole) - 25]:
        path.write_bytes(whole[:length])
        with pytest.raises(OSError, match=rf"^cut\.{extension}: .*(offset|line|HDF5 says)"):
            kiln.load(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("extension", VALUES)
def test_a_disk_that_fills_leaves_no_file(extension):
    kiln.save("in.npz", VALUES[extension])
    steps = {"value": {"load": "in.npz"}}
    Path("p.yaml").write_text(json.dumps({"kiln": 1, "steps": steps, "save": {f"out/a.{extension}": "value"}}))
    done = subprocess.run(
        [BIN / "kiln", "run", "p.yaml", "--device", "cpu"],
        capture_output=True,
        text=True,
        restore_signals=False,  # So that a write past the limit fails, and does not kill.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert done.returncode == 1 and f"a.{extension}: cannot be written" in done.stderr
    assert len(done.stderr.splitlines()) == 1 and not list(Path().glob("out/*"))


@pytest.mark.parametrize("extension", VALUES)
def test_an_array_on_a_gpu_gives_the_same_file(extension, gpu):
    value, there = VALUES[extension], kiln.eval("x.T", x=NOISE.T.copy(), device=gpu)
    moved = {k: there if v is NOISE else v for k, v in value.items()} if isinstance(value, dict) else there
    kiln.save(f"a.{extension}", value)
    kiln.save(f"b.{extension}", moved)
    assert Path(f"a.{extension}").read_bytes() == Path(f"b.{extension}").read_bytes()


def test_safetensors_both_ways():
    dtypes = [*"?bhiqBHIQefdF", ml_dtypes.bfloat16]
    arrays = {np.dtype(dtype).name: np.arange(15).reshape(3, 5).astype(dtype) for dtype in dtypes}
    arrays |= {"one.é": np.array(2.5), "empty": np.zeros((0, 3), np.float32)}
    safetensors.numpy.save_file(arrays, "in.safetensors", metadata={"format": "np"})
    loaded = kiln.load("in.safetensors")
    assert loaded.bfloat16.dtype == "bfloat16"
    kiln.save("out.safetensors", loaded)
    with safetensors.safe_open("out.safetensors", "np") as saved:
        assert saved.metadata() == {"format": "np"} and sorted(saved.keys()) == sorted(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(loaded[name], array)
            np.testing.assert_array_equal(saved.get_tensor(name), array, strict=True)
    assert_same(kiln.call("formats.load_safetensors", path="in.safetensors", tensor="int8").value, arrays["int8"])


def test_safetensors_names_nested_records_with_dots():
    kiln.save("a.safetensors", {"layer": {"w": NOISE.T, "n": 3}})
    saved = safetensors.numpy.load_file("a.safetensors")
    assert_same((saved["layer.w"], saved["layer.n"]), (NOISE.T, np.int64(3)), ulps=0)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": "text"}, "'a' must be a dense array"),
        ({"a": np.ones(2, complex)}, "only complex64"),
        ({"a.b": 1, "a": {"b": 2}}, "two arrays would be named 'a.b'"),
    ],
)
def test_what_safetensors_cannot_hold(value, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.save("a.safetensors", value)


def entry(shape, offsets, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"a": entry([2**50], [0, 2**50])}, "cut short: it needs 1125899906842624 bytes"),
        ({"a": entry([2**50], [0, 4])}, "needs 1125899906842624 bytes for shape"),
        ({"a": entry([2**32, 2**32], [0, 0])}, "no file can hold"),
        ({"a": entry([4], [0, 4]), "b": entry([4], [0, 4])}, "'b' .* should start at 4"),
        ({"a": entry([-4], [0, 4])}, "needs a dtype, a shape"),
        ({"a": 3}, "needs a dtype, a shape"),
        ({"a": entry([4], [0, 4], "F8_E4M3")}, "F8_E4M3, which kiln lacks"),
        ({"__metadata__": {"a": 1}}, "must map names to text"),
        ([], "not a JSON object"),
        ('{"a": x}', "not valid JSON at offset 14"),
    ],
)
def test_a_bad_safetensors_header(header, message):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    Path("a.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + bytes(4))
    with pytest.raises(OSError, match=message):
        kiln.load("a.safetensors")


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("dtype", [float, int, complex])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_matrix_market_both_ways(form, dtype, symmetry):
    x = (100 * NOISE[:5, :5] * (NOISE[5:10, :5] < 0.4) * (1 + 2j if dtype is complex else 1)).astype(dtype)
    x = {"general": x[:3], "symmetric": x + x.T, "skew-symmetric": x - x.T, "hermitian": x + x.conj().T}[symmetry]
    scipy.io.mmwrite("in.mtx", form(x), symmetry=symmetry)
    loaded = kiln.load("in.mtx")
    assert scipy.sparse.issparse(loaded) == (form is not np.asarray)
    assert_same(dense(loaded), x, ulps=0)
    kiln.save("out.mtx", loaded)
    assert_same(dense(scipy.io.mmread("out.mtx")), x, ulps=0)


def load_matrix(text):
    Path("a.mtx").write_bytes(f"%%MatrixMarket matrix {text}".encode())
    return kiln.load("a.mtx")


def test_coordinates_are_sorted_and_summed():
    loaded = load_matrix("Coordinate REAL general\r\n% note\r\n\r\n3 3 4\r\n3 3 +1\r\n 1\t2  2D1\n3 1 -.5\n3 3 2e0")
    assert_same(loaded.data, np.array([20, -0.5, 3]))
    assert (list(loaded.indices), list(loaded.indptr)) == ([1, 0, 2], [0, 1, 1, 3])


def test_patterns_and_the_edges_of_sizes():
    assert_same(load_matrix("coordinate pattern symmetric\n2 2 2\n1 1\n2 1").toarray(), np.array([[1.0, 1], [1, 0]]))
    assert load_matrix("coordinate real general\n2 3 0\n").shape == (2, 3)
    assert list(load_matrix(f"coordinate real general\n1 {2**40} 1\n1 {2**40} 1\n").indices) == [2**40 - 1]
    for column in np.array([2**64 - 1], np.uint64), np.array([3**39]), np.array([np.inf, np.nan, 5e-324]), np.ones(0):
        kiln.save("b.mtx", column)
        assert_same(kiln.load("b.mtx"), column[:, None], ulps=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real odd\n", "line 1: expected general or .* but found 'odd'"),
        ("array pattern general\n1 1\n", "line 1: an array cannot be a pattern"),
        ("array real symmetric\n1 2\n1\n2\n", "line 2: a symmetric matrix must be square"),
        ("array real general\n1000000 1000000\n1\n", "line 2: claims 1e.12 entries, but only 2 bytes"),
        ("coordinate real general\n2 2 99999999999\n1 1 1\n", "line 2: claims"),
        ("coordinate real general\n99999999999 2 0\n", "line 2: the number of rows"),
        ("coordinate real general\n2 2 1\n0 1 1\n", "line 3: the row is 0, but must be from 1 to 2"),
        ("coordinate real general\n2 2 1\n1 3 1\n", "line 3: the column is 3"),
        ("coordinate real general\n2 2 1\n%\n1 1 1,5\n", "line 4: .* but found '1,5'"),
        ("coordinate integer general\n2 2 1\n1 1 1.5\n", "line 3: expected a whole number"),
        ("coordinate real general\n2 2 1\n1 1 1 2\n", "line 3: expected the end of the line"),
        ("coordinate real general\n2 2 2\n1 1 1.25\n", "line 3: the file ends after 1 of its 2"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "line 4: there are more than the 1"),
    ],
)
def test_a_bad_matrix_market_file(text, message):
    with pytest.raises(OSError, match=rf"a\.mtx: {message}"):
        load_matrix(text)
