"""Input that is made to cost much: past a limit it is refused, and below one it costs in proportion to its size.

Each case runs the command under a cap on its memory and on its processor time, both far above what it needs.
"""

import io
import json
import os
import resource
import struct
import subprocess
import zipfile
from pathlib import Path

import kiln
import numpy as np
import pytest
from shell import BIN, kiln_command


def capped(*arguments, status):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        # Each worker's stack counts against the cap.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    environment = {**os.environ, "KILN_DEVICE": "interpreter", "MALLOC_ARENA_MAX": "1"}
    done = subprocess.run([BIN / "kiln", *arguments], capture_output=True, text=True, env=environment, preexec_fn=cap)
    assert done.returncode == status, done.stderr[:500]
    return done.stderr if status else done.stdout


def written(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def lines(count, pattern):
    return "".join(pattern.format(k=k, next=k + 1) for k in range(count))


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def doubling(result):
    return f"def f0(x):\n    return {result}\n" + lines(40, "def f{next}(x):\n    return f{k}(f{k}(x))\n") + "f40(x)"


VECTOR = "x = linspace(0, 1, 40)\n"
LONG_TUPLE = "t = (1,) * 256 * 256\n"
LONG_TEXT = f"s = '{'a' * 500_000}'\n"
STEPS = "5,000,000 steps"
FORMULAS = {
    "defs that add nodes": (VECTOR + doubling("sin(x)"), "200,000 nodes"),
    "defs that add none": (VECTOR + doubling("x"), STEPS),
    "defs that pass text": (VECTOR + LONG_TEXT + doubling("s"), STEPS),
    "defs that make tuples": (VECTOR + LONG_TUPLE + doubling("t + t"), STEPS),
    "defs that make arrays": (VECTOR + LONG_TUPLE + doubling("array(t)"), STEPS),
    "defs with many defaults": (VECTOR + f"g = lambda {lines(250, 'a{k}=1,')}: a0\n" + doubling("g(x)"), STEPS),
    "a repeated tuple": (LONG_TUPLE + "t * 256", "2**20 items"),
    "spreads": (LONG_TUPLE + "max(" + "*t," * 200 + ")", "2**20 items"),
    "a tuple that grows for ever": ("t = ()\nwhile True:\n    t = t + (1,)\nt", STEPS),
    "arrays of arrays": ("t = array([1, 2])\n" + "t = array([t, t, t, t, t, t, t, t])\n" * 14 + "t", STEPS),
    "a tuple of long texts": (LONG_TEXT + "(s,) * 256 * 256", "2**20 items"),
    "text that doubles": ("t = 'a'\n" + "t = str((t, t))\n" * 60 + "t", "4096 bytes"),
    "defaults of defaults": ("f = sin\n" + "f = lambda g=f: 1\n" * 50_000 + "f()", "200 deep"),
    "a long name": ("a" * 257, "256 bytes"),
    "a long import": ("import numpy" + ".a" * 400_000 + " as q\nq", "no such module"),
    "joined past 64 bits": ("concatenate((zeros(2 ** 56, bool),) * 200)", "2**56 elements"),
}


@cases(FORMULAS)
def test_a_formula_past_a_limit_is_refused(case):
    assert case[1] in capped("explain", written("f.kiln", case[0]), status=2)


def aliases(indent, end="\n"):
    return f"{indent}a0: &a0 1{end}" + lines(30, indent + "a{next}: &a{next} [*a{k}, *a{k}, *a{k}]" + end)


ALIASES = "with its aliases written out"
ONE_STEP = "steps: {a: 1}\n"
PIPELINES = {
    "aliases that multiply": ("steps:\n" + aliases("  "), ALIASES),
    "an alias inside itself": ("steps:\n  a: &a [*a]", "200 deep"),
    "aliases that nest": ("steps:\n  a0: &a0 1\n" + lines(300, "  a{next}: &a{next} [*a{k}]\n"), "200 deep"),
    "an alias as a key": (f"steps:\n  a: &a {'a' * 500_000}\n  b: [{'{*a : 1},' * 50_000}]", ALIASES),
    "aliases of a long formula": (f"steps:\n  a: &a {'1+' * 250_000}1\n" + lines(22, "  a{k}: *a\n"), ALIASES),
    "aliases of a fault": ("steps:\n  a: &a nope\n" + lines(30_000, "  a{k}: *a\n"), "unknown name 'nope'"),
    "deep brackets": ("steps:\n  a: " + "[" * 400_000 + "]" * 400_000, "200 deep"),
    "deep lists": ("steps:\n  a:\n    " + "- " * 400_000 + "1", "200 deep"),
    "a wide sweep": ("sweep:\n" + lines(15, "  p{k}: [1, 2, 3, 4, 5]\n") + ONE_STEP, "100,000 points"),
    "many includes": (f"include: [{'long.kiln,' * 50_000}]\n" + ONE_STEP, "2 MiB"),
    "functions that multiply": (
        "functions:\n  f0: sin\n  g0: cos\n"
        + lines(60, "  f{next}: 'lambda x: f{k}(g{k}(x))'\n  g{next}: 'lambda x: g{k}(f{k}(x))'\n")
        + "steps: {a: f60(1)}",
        "2**20 items",
    ),
    "a file's name": (f"params: {{p: {'a' * 100_000}}}\nsave:\n  x{'{p}' * 300}.npy: a\n" + ONE_STEP, "4,096 bytes"),
}


@cases(PIPELINES)
def test_a_pipeline_past_a_limit_is_refused(case):
    written("long.kiln", "def _f():\n    pass\n" + "#" * 1_000_000)
    assert case[1] in capped("check", written("p.yaml", "kiln: 1\n" + case[0]), status=2)


@pytest.mark.parametrize("text", [",", "kiln: 1\n---\n,", "[1], 2"])
def test_a_stray_comma_is_not_endless_yaml(text):
    assert "not valid YAML" in capped("check", written("p.yaml", text), status=2)


def test_aliases_are_bounded_in_manifests_and_in_an_ops_inputs():
    Path("own").mkdir()
    written("own/plugin.yaml", "kiln-plugin: 1\nname: own\nversion: 1\nops:\n" + aliases("  "))
    assert ALIASES in capped("check", written("p.yaml", "kiln: 1\nplugins: [own]\nsteps: {a: {own.op: {}}}"), status=2)
    assert ALIASES in capped("call", "montecarlo.price", "params={" + aliases("", ", ") + "}", status=2)


def test_a_params_text_is_not_filled_in_again():
    written("p.yaml", "kiln: 1\nparams: {a: 'x{b}', b: 2}\nsteps: {s: 1}\nsave: {'{a}-{b}.npy': s}")
    capped("run", "p.yaml", status=0)
    assert np.load("x{b}-2.npy") == 1


def npy(dtype, shape, elements=b""):
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements


def npz(members, claimed_size=None):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name + ".npy", member)
        archive.filelist[0].file_size = claimed_size or archive.filelist[0].file_size
    return content.getvalue()


def text_npy(text):
    return npy(f"|S{len(text)}", (), text.encode())


def saved_list(items, **members):
    named = [{"name": str(k), **item} for k, item in enumerate(items)]
    return npz({"__kiln__": text_npy(json.dumps({"version": 1, "kind": "list", "items": named})), **members})


def function(source):
    return {"kind": "function", "entry": "", "source": source}


FILES = {
    "a huge shape": ("npy", lambda: npy("<f8", (2**40,)), "may have been cut off"),
    "a shape past 64 bits": ("npy", lambda: npy("<f8", (2**40, 2**40)), "2**56 elements"),
    "a huge text": ("npy", lambda: npy("<U4000000000", ()), "may have been cut off"),
    "texts of no length": ("npy", lambda: npy("<U0", (2**40,)), "may have been cut off"),
    "a member that lies": ("npz", lambda: npz({"a": npy("<f8", (2**37,))}, 2**41), "1,100 times its own size"),
    "a long outline": ("npz", lambda: npz({"__kiln__": text_npy("[" + "1," * 5_000_000)}), "200,000 items"),
    "a deep outline": ("npz", lambda: npz({"__kiln__": text_npy("[" * 5_000_000)}), "200 deep"),
    "an alias in an outline": ("npz", lambda: npz({"__kiln__": text_npy('&a {"items": [*a]}')}), "damaged member"),
    "long functions": ("npz", lambda: saved_list(function(f"{k} #" + "a" * 900_000) for k in range(3)), "2 MiB"),
    "one member many times": (
        "npz",
        lambda: saved_list([{"kind": "array", "dtype": "bfloat16", "member": "a"}] * 2, a=npy("<f4", (0,))),
        "lost its member",
    ),
    "a sparse shape at the end of int64": (
        "npz",
        lambda: npz(
            {
                "format": text_npy("csr"),
                "shape": npy("<i8", (2,), struct.pack("<2q", 2**63 - 1, 1)),
                **dict.fromkeys(["data", "indices", "indptr"], npy("<i8", (0,))),
            }
        ),
        "indptr is damaged",
    ),
}


@cases(FILES)
def test_a_file_past_a_limit_is_refused(case):
    extension, content, message = case
    assert message in capped("eval", "x", "x=" + written(f"d.{extension}", content()), status=2)


@pytest.mark.parametrize("output", [["--json"], ["-o", "x.csv"]])
def test_a_huge_empty_array_is_not_written_out(output):
    assert "2**20" in capped("eval", "x", "x=" + written("d.npy", npy("<f8", (2**40, 0))), *output, status=2)


def test_what_could_not_be_loaded_is_not_saved():
    with pytest.raises(kiln.Error, match="200,000 items"):
        kiln.save("v.npz", (None,) * 200_000)
    assert not Path("v.npz").exists()


LONG_FORMULAS = {
    "conditions": (
        "x = arange(2)\n" + lines(15_000, "a{k} = 1\nif x > 0:\n    x = x + a{k}\n") + "int(sum(x))",
        "15001",
    ),
    "loops": ("x = arange(2)\n" + lines(8000, "for i{k} in range(2):\n    x = x + 1\n") + "sum(x)", "32001"),
    "a long stack": ("x = arange(2)\nsum(stack((x,) * 200 * 40))", "8000"),
    "views": ("x = arange(4)\n" + "x = x.reshape(2, 2).T.reshape(4)\n" * 5001 + "x", "[0 2 1 3]"),
    "imports": (lines(20_000, "import numpy as q{k}\n") + "def f(): pass\n" * 30_000 + "q7.abs(-2)", "2"),
}


@cases(LONG_FORMULAS)
def test_a_long_formula_gives_its_result(case):
    assert capped("eval", written("f.kiln", case[0]), status=0).strip() == case[1]


@pytest.mark.parametrize("text", ["\\\n", "\\\n\\\n\n", "\\\n# nothing"])
def test_a_formula_of_line_continuations_alone_is_empty(text):
    with pytest.raises(SyntaxError):
        kiln.Function(text)
    assert kiln.eval(text + "\n3") == 3


def test_a_tuple_that_grows_leaves_its_other_names_alone():
    formula = "def f(t):\n    t += (3,)\n    return t\na = (1,)\na += (2,)\nb = a\na += a\nf(b), a, b"
    assert kiln.Function(formula)() == ((1, 2, 3), (1, 2, 1, 2), (1, 2))


def test_a_long_sweep_is_checked():
    capped("check", written("p.yaml", f"kiln: 1\nsweep:\n  p: {list(range(20_000))}\nsteps: {{a: p + 1}}"), status=0)


def test_each_fault_among_many_steps_is_found():
    steps = "  a0: ones(4)\n  y: a5000 + ones(5)\n" + lines(10_000, "  a{next}: a{k} + 1\n") + "  z: a10000 + ones(3)\n"
    faults = capped("check", written("p.yaml", "kiln: 1\nsteps:\n" + steps + "  after: z + ones(7)"), status=2)
    assert [line.split(":")[1] for line in faults.splitlines() if line.startswith("p.yaml")] == ["4", "10005"]


def test_many_included_defs():
    written("defs.kiln", lines(10_000, "def f{k}(x):\n    return x + {k}\n"))
    written("p.yaml", "kiln: 1\ninclude: [defs.kiln]\nsteps: {a: f9000(1)}\nprint: [a]")
    assert "9001" in capped("run", "p.yaml", status=0)


def test_many_columns_of_one_name():
    written("t.csv", "a," * 20_000 + "label\n" + ("1," * 20_000 + "u\n") * 3)
    assert capped("eval", "len(t), t.a__[0]", "t=t.csv", status=0).strip().split() == ["20002", "1.0"]


def test_labels_that_recur_share_their_room():
    written("d.npz", npz({"a": npy("|S1", (8_000_000,), b"u" * 8_000_000)}))
    assert capped("eval", "len(d.a)", "d=d.npz", status=0).strip() == "8000000"


def test_a_long_chain_in_one_loop_is_compiled(compiling_device):
    formula = written("f.kiln", "x = arange(40)\nfor i in range(3):\n" + "    x = -x - 1\n" * 1501 + "x[5]")
    assert kiln_command("eval", formula, "--device", compiling_device).strip() == "-6"


def test_many_loops_are_shared_out_among_kernels(compiling_device):
    formula = written("f.kiln", "x = arange(40)\n" + "for i in range(3):\n    x = x + i\n" * 100 + "x")
    assert kiln_command("explain", formula, "--device", compiling_device).count("  kernel ") >= 3
    assert json.loads(kiln_command("eval", formula, "--json", "--device", compiling_device)) == list(range(300, 340))
