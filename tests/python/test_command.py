"""The kiln command, as a shell runs it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from shell import BIN, ROOT, kiln_command, refused

BRANCH = "lambda x, y : (x + y, x - y) if x > y else (x * y, x / y)"


def test_the_branching_lambda(compiling_device, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    values = ["x=linspace(-1.0, 1.0, 4).reshape(2, 2)", "y=random.uniform(-1.0, 1.0, 2)"]
    options = ["--dtype", "float16", "--threads", 32, "--seed", 3, "--device", compiling_device]
    text = kiln_command("eval", BRANCH, *values, *options, "--stats", "first.json")
    kiln_command("eval", BRANCH, *values, *options, "--stats", "second.json", "-o", "a.npy", "-o", "b.npy")
    kiln_command("eval", "x, y", *values, *options, "-o", "x.npy", "-o", "y.npy")
    x, y, a, b = (np.load(f"{name}.npy") for name in "xyab")
    np.testing.assert_array_equal(a, np.where(x > y, x + y, x * y), strict=True)
    np.testing.assert_array_equal(b, np.where(x > y, x - y, x / y), strict=True)
    assert str(a) in text and str(b) in text
    first, second = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("first", "second"))
    assert first["device"].startswith(compiling_device)
    assert (first["compiled"], first["launches"], second["compiled"]) == (3, 3, 0)


@pytest.mark.parametrize(
    "formula",
    [
        "np.arange(12).reshape(3, 4) - 5",
        "np.linspace(0, 1, 7)",
        "np.array([1e-9, 1.0, np.nan, -np.inf])",
        "np.arange(24.0).reshape(2, 3, 4) / 8",
        "np.arange(2000).reshape(40, 50) * 0.5",
        "np.arange(40) > 3",
        "np.array([1 + 2j, -0.5j])",
        "np.linspace(0, 1, 4).astype(np.float32)",
        "np.zeros((0, 3))",
        "np.float32(0.1) * 3",
    ],
)
def test_results_print_as_numpy_prints_them(formula):
    assert kiln_command("eval", formula) == f"{eval(formula)!s}\n"


def test_a_file_of_defs_and_json(tmp_path):
    (tmp_path / "f.kiln").write_text(
        "def half(x):\n    return x / 2\n\ndef f(x, k=1):\n    return {'y': half(x) + k}\n"
    )
    assert json.loads(kiln_command("eval", "f.kiln", "x=[2, 4]", "--json")) == {"y": [2, 3]}


def test_an_op_is_called_and_its_model_used():
    np.save("x.npy", np.arange(20.0))
    kiln_command("call", "elm.fit", "x=x.npy", "y=arange(20) // 10", "task=classify", "neurons=50", "-o", "m.npz")
    guess = json.loads(kiln_command("call", "elm.predict", "model=m.npz", "x=[1, 18]", "--json"))
    assert guess["y"] == [0, 1]
    assert np.load("m.npz")["weights"].shape == (1, 50)


def test_reports():
    text = kiln_command("explain", "lambda x: sum(exp(x), 1)", "x=ones((500, 500))", "--device", "cuda", "--source")
    assert "kernel 1: reduce" in text and "__global__" in text
    assert "neurons" in kiln_command("plugins", "elm.fit")
    assert "plugin elm" in kiln_command("doctor")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "1 +"], "formula:1:4: "),
        (["eval", "sqr(2)"], "formula:1:1: unknown name 'sqr'"),
        (["eval", "x + y", "x=ones(2)", "y=ones(3)"], "shapes (2,) and (3,) do not broadcast"),
        (["eval", "x", "x=absent.npy"], "absent.npy: cannot be read"),
        (["eval", "x", "x=1", "z=2"], "does not use 'z'"),
        (["eval", "ones(2), ones((2, 2, 2))", "-o", "b.csv"], "b.csv: holds a table"),
        (["eval", "1", "--device", "tpu"], "unknown device 'tpu'"),
        (["call", "nmff.fit"], "there is no plugin 'nmff'"),
        (["call", "elm.fit", "x=[1]"], "elm.fit needs the input 'y'"),
    ],
)
def test_bad_input_leaves_nothing(arguments, message, tmp_path):
    assert message in refused(arguments[0], "-o", "a.npy", *arguments[1:])
    assert not list(tmp_path.iterdir())


def test_processes_race_on_one_cache_and_survive_its_damage(compiling_device, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))

    def total(_):
        return kiln_command("eval", "sum(arange(100) ** 2)", "--device", compiling_device)

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(total, range(16))) == {"328350\n"}
    (entry,) = (path for path in tmp_path.rglob("*") if path.is_file())
    entry.write_bytes(entry.read_bytes()[: entry.stat().st_size // 2])
    assert total(0) == "328350\n"


def test_the_sample_host(device, monkeypatch):
    monkeypatch.setenv("KILN_DEVICE", device)
    printed = subprocess.check_output([BIN / "host"], input="lambda z: max(z, 0)", text=True)
    assert printed.split() == ["0", "0", "2", "4"]
    assert len((ROOT / "samples/host.cpp").read_text().splitlines()) < 30
