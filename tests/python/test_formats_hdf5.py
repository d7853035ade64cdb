from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import kiln
import ml_dtypes
import numpy as np
import pytest
import tables
from reference import assert_same

X = np.random.default_rng(0).random((50, 6))


def write(path="a.h5", **members):
    with h5py.File(path, "w") as file:
        for name, member in members.items():
            if isinstance(member, dict):
                file.create_dataset(name, **member)
            else:
                file[name] = member


def load(**options):
    return kiln.call("formats.load_hdf5", path="a.h5", **options).value


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefdFD", ">i2", ">u8", ">f2", ">f4", ">c16"])
def test_each_dtype_both_ways(dtype):
    array = (100 * X * (X < 0.7) * (1 - 2j if np.dtype(dtype).kind == "c" else 1)).astype(dtype)
    native = array.astype(array.dtype.newbyteorder("="))
    write(x={"data": array, "chunks": (7, 4), "compression": "gzip", "shuffle": True, "fletcher32": True})
    assert_same(kiln.load("a.h5"), native, ulps=0)
    kiln.save("b.hdf5", native.T)
    with h5py.File("b.hdf5") as file:
        assert_same(file["data"][()], native.T, ulps=0)


def test_bfloat16_is_written_as_float32():
    kiln.save("a.h5", X.astype(ml_dtypes.bfloat16))
    assert_same(load(), X.astype(ml_dtypes.bfloat16).astype(np.float32), ulps=0)


@pytest.mark.parametrize("array", [X, X < 0.5, np.float16(X), X * 1j])
def test_what_pytables_writes(array):
    with tables.open_file("a.h5", "w") as file:
        file.create_carray("/", "data", obj=array, filters=tables.Filters(complevel=1))
    assert_same(load(), array, ulps=0)


def test_groups_are_records():
    colours = np.array([2, 7], h5py.enum_dtype({"red": 2, "blue": 7}, "i2"))
    write(**{"g/x": X, "g/h/one": 2.5, "empty": np.ones((0, 3)), "enum": colours, "link": h5py.SoftLink("/g/x")})
    group = {"h": {"one": 2.5}, "x": X}
    assert_same(load(), {"empty": np.ones((0, 3)), "enum": np.int16([2, 7]), "g": group, "link": X})
    assert_same((load(dataset="g/x"), load(dataset="/g/")), (X, group))
    with pytest.raises(OSError, match="has no 'g/y'; '/g' has h, x"):
        load(dataset="g/y")
    write(**{"deep/down": X})
    assert_same(load(), X)


def test_a_block_before_the_data_as_matlab_writes():
    with h5py.File("a.h5", "w", userblock_size=8192) as file:
        file["x"] = X
    assert_same(load(), X)


def test_text():
    column = {"data": ["é", "", "a b"], "dtype": h5py.string_dtype()}
    write(fixed=np.array([b"cat", b"ox", b""]), variable=column, word="naïve", short=np.bytes_("abc"))
    assert load() == {"fixed": ("cat", "ox", ""), "variable": ("é", "", "a b"), "word": "naïve", "short": "abc"}
    kiln.save("b.h5", np.array(["é", "b"]))
    with h5py.File("b.h5") as file:
        assert list(file["data"].asstr()) == ["é", "b"]


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (np.zeros(2, "i4,f4"), "is neither numbers nor text"),
        (np.array([[b"a"]]), "is text of several axes"),
        (np.array([b"caf\xe9"]), "has text that is not UTF-8"),
        ({"data": X, "compression": "lzf"}, r"needs the filter 32000 \(lzf\)"),
        ({"shape": (2**20, 2**20), "dtype": "f4", "chunks": (8, 8)}, "claims 4398046511104 bytes"),
        (h5py.SoftLink("/"), "is a link to a group that holds it"),
        (h5py.SoftLink("/nowhere"), "cannot be opened"),
    ],
)
def test_a_member_that_cannot_be_loaded(member, message, capfd):
    write(odd=member, x=X)
    with pytest.raises(OSError, match=rf"a\.h5: '/odd' {message}"):
        kiln.load("a.h5")
    assert_same(load(dataset="x"), X)
    assert capfd.readouterr() == ("", "")


def test_what_was_never_written():
    write(a={"shape": (9,), "dtype": "f8", "fillvalue": 3}, b={"shape": (9,), "dtype": "f8", "fill_time": "never"})
    assert_same(load(), {"a": np.full(9, 3.0), "b": np.zeros(9)})


def test_a_shape_that_passes_the_files_end():
    write(x=np.ones(1234))
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(np.int64(1234).tobytes(), np.int64(10**7).tobytes()))
    with pytest.raises(OSError, match=r"claims 80000000 bytes at offset|cannot be opened"):
        load()


@pytest.mark.parametrize("way", ["link", "soft link", "storage", "virtual"])
def test_other_files_are_read_only_if_asked(way, tmp_path, monkeypatch):
    write("other.h5", x=X)
    X.tofile("other.bin")
    with h5py.File("a.h5", "w") as file:
        if way == "storage":
            file.create_dataset("x", X.shape, X.dtype, external="other.bin")
        elif way == "virtual":
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[:] = h5py.VirtualSource("other.h5", "x", X.shape)
            file.create_virtual_dataset("x", layout)
        else:
            file["y"] = h5py.ExternalLink("other.h5", "/")
            file["x"] = h5py.SoftLink("/y/x") if way == "soft link" else h5py.ExternalLink("other.h5", "x")
    for options in {}, {"dataset": "x"}, {"rows": True}:
        with pytest.raises(OSError, match="the option `external`"):
            load(**options)
    monkeypatch.chdir(tmp_path.parent)
    assert_same(kiln.call("formats.load_hdf5", path=tmp_path / "a.h5", dataset="x", external=True).value, X)


def fit_on_rows():
    """Sources of rows have no form in Python, so a pipeline passes them."""
    steps = "  a: {load: a.h5, rows: true}\n  model: {elm.fit: {x: a.x, y: a.y, neurons: 10, batch: 25}}\n"
    Path("p.yaml").write_text(f"kiln: 1\nsteps:\n{steps}print: model\n")
    return kiln.run("p.yaml").model


def test_elm_fits_on_rows():
    write(x={"data": X, "chunks": (7, 4), "compression": "gzip"}, y=X.sum(1))
    model = fit_on_rows()
    whole = kiln.call("elm.fit", x=X, y=X.sum(1), like=model, batch=25)
    assert_same((model.hh, model.ht), (whole.hh, whole.ht))


def test_a_damaged_chunk_in_a_source_names_its_file():
    write(x={"data": X, "chunks": (10, 6), "fletcher32": True}, y=X.sum(1))
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(X[25].tobytes(), bytes(48)))
    with pytest.raises(OSError, match=r"a\.h5: from row 0: '/x' cannot be read"):
        fit_on_rows()


def test_many_threads():
    def there_and_back(number):
        kiln.save(f"{number}.h5", X + number)
        return kiln.load(f"{number}.h5")

    with ThreadPoolExecutor(8) as pool:
        assert_same(tuple(pool.map(there_and_back, range(64))), [X + number for number in range(64)], ulps=0)


def test_saving_a_record():
    value = {"z": X, "é": {"names": ("a", "b"), "kind": "k", "none": None, "n": 3, "pair": (1.5, 2)}, "a": {}}
    kiln.save("a.h5", value)
    with h5py.File("a.h5") as file:
        assert list(file) == ["z", "é", "a"] and file["é/n"][()] == 3 and list(file["é/pair"]) == [1.5, 2]
        assert_same(file["z"][()], X, ulps=0)
    back = load()
    assert list(back) == list(value) and (back.é.names, back.é.kind, back.é.none, back.a) == (("a", "b"), "k", None, {})
    kiln.save("a.h5", {"only": X})
    assert_same(load(), {"only": X})


def test_a_record_that_hdf5_cannot_hold():
    with pytest.raises(ValueError, match="'a/b' cannot be a name"):
        kiln.save("a.h5", {"a/b": X})
    with pytest.raises(TypeError, match=r"/g/f must be a dense array .* \.npz"):
        kiln.save("a.h5", {"x": X, "g": {"f": kiln.Function("lambda x: x")}})
    assert not list(Path().iterdir())
