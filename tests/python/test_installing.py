"""An installed tree, moved elsewhere, as a stranger uses it."""

import os
import re
import subprocess

import pytest
from conftest import is_found
from shell import BIN, BUILD, ROOT, refused


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
    return (folder / "first").rename(folder / "moved")


def shell(script, prefix):
    variables = {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
    }
    variables.pop("LD_LIBRARY_PATH", None)
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not is_found("CPU compiler"), reason="the LLVM part is not built")
def test_the_digits_pipeline(prefix):
    assert float(shell(f"kiln run {prefix}/share/kiln/samples/digits.yaml", prefix).split()[-1]) >= 0.95


def test_only_the_c_interface_is_exported(prefix):
    symbols = shell(f"nm -D --defined-only -j {prefix}/lib/libkiln.so", prefix).split()
    declared = re.findall(r"KILN_API [^(;]*\b(kiln_\w+)\(", (ROOT / "include/kiln/kiln.h").read_text())
    assert sorted(symbols) == sorted(declared)


def test_pkg_config(prefix):
    build = f"c++ -std=c++20 {ROOT}/samples/host.cpp $(pkg-config --cflags --libs kiln) -Wl,-rpath,{prefix}/lib"
    assert shell(f"{build} && echo square | ./a.out", prefix).split() == ["4", "0", "4", "16"]


def test_the_plugin_guide_to_the_letter(prefix):
    steps = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    printed = shell("".join(steps), prefix)
    assert "100% tests passed" in printed and "[2. 3. 4.]" in printed and "0.567143" in printed


@pytest.mark.parametrize("name", ["../up", "elm", "random", "sum", "for", "here"])
def test_a_new_plugin_needs_a_free_name(name, tmp_path):
    (tmp_path / "here").mkdir()
    assert refused("new-plugin", name)
    assert [path.name for path in tmp_path.rglob("*")] == ["here"]


def test_the_sample_on_its_own_stream(gpu):
    assert subprocess.check_output([BIN / "own_stream"], text=True).split() == ["1", "3", "6", "10"]
