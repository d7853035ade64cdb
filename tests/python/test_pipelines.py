import html
import json
import os
import pty
import re
import subprocess
import tempfile
from pathlib import Path

import kiln
import numpy as np
import pytest
from shell import BIN, ROOT, finished, kiln_command, refused


def pipeline(text):
    Path("p.yaml").write_text("kiln: 1\n" + text)
    return "p.yaml"


def test_digits(compiling_device):
    printed = kiln_command("run", ROOT / "samples/digits.yaml", "--device", compiling_device, "--out", "o", "--json")
    assert json.loads(printed)["accuracy"] >= 0.95
    digits = np.loadtxt(ROOT / "samples/data/digits.csv", delimiter=",", skiprows=1)[1297:]
    guess = kiln.call("elm.predict", model=kiln.load("o/digits-elm.npz"), x=digits[:, :64] / 16)
    assert np.mean(np.asarray(guess.y) == digits[:, 64]) >= 0.95


def test_steps_run_in_the_order_that_their_names_require(device):
    Path("extra.kiln").write_text("def both(x):\n    return x + 1, x - 1\n")
    text = "params: {n: 2}\ninclude: [extra.kiln]\nsteps:\n  c: a * b\n  a, b: both(arange(n))\nprint: [c, sum(c)]\n"
    printed = kiln_command("run", pipeline(text), "--set", "n=3", "--json", "--device", device)
    assert json.loads(printed) == {"c": [-1, 0, 3], "sum(c)": 2}


def test_neighbouring_steps_fuse_and_draw_numbers_of_their_own(compiling_device):
    text = "seed: 1\nsteps:\n  a: normal(size=9)\n  b: normal(size=9)\n  c: a - b\nprint: [c]\n"
    kiln.stats(reset=True)
    first = np.asarray(kiln.run(pipeline(text), device=compiling_device).c)
    assert kiln.stats().launches == 1
    assert first.all()
    np.testing.assert_array_equal(kiln.run("p.yaml", device=compiling_device).c, first)


def test_a_file_as_windows_saves_it():
    Path("p.yaml").write_bytes(b"\xef\xbb\xbfkiln: 1\r\nsteps:\r\n  a: |\r\n    k = 2\r\n    k + 1\r\nprint: a\r\n")
    assert kiln.run("p.yaml").a == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step: {a: 1}", "p.yaml:2:1: unknown key 'step'; did you mean 'steps'?"),
        ("steps:\n  a: 1\n  a: 2", "p.yaml:4:3: "),
        ("steps:\n  a: [1", "p.yaml:"),
        ("steps:\n  a: 1 + sqr(2)", "p.yaml:3:10: unknown name 'sqr'"),
        ("steps:\n  a: b\n  b: a + 1", "p.yaml:3:3: 'a' needs itself"),
        ("steps:\n  a: {load: absent.csv}", "p.yaml:3:13: there is no file absent.csv"),
        ("steps:\n  a: {elk.fit: {}}", "p.yaml:3:7: there is no plugin 'elk'; did you mean 'elm'?"),
        ("steps:\n  a: {elm.fit: {x: 1, y: 1, neuron: 3}}", "p.yaml:3:29: elm.fit has no input 'neuron'"),
        ("steps:\n  a: ones(2)\n  b: a + ones(3)", "p.yaml:4:8: shapes (2,) and (3,) do not broadcast"),
        ("steps:\n  a: ones(2)\n  b: a[arange(3)]\nprint: [b]", "index 2 is out of range"),
    ],
)
def test_a_wrong_pipeline_saves_nothing(text, message, tmp_path):
    assert message in refused("run", pipeline(text + "\nsave: {a.npy: a}\n"))
    assert [path.name for path in tmp_path.iterdir()] == ["p.yaml"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_every_fault_is_reported_before_any_work(command):
    Path("taken").write_text("")
    text = """sede: 1
params: {count: 0}
steps:
  a: ones(2) + ones(3)
  b: sqr(a) + coss(1)
  c: {load: absent.csv}
  d: {elm.fit: {x: c, y: c, neurons: count, task: clasify, ridge: "lambda z: z"}}
  e: f + 1
  f: e +  2
  g: 1 +
  h: g + c
  i: {load: p.yaml}
  j: sqrt(1, 2)
save: {taken/a.npy: h}
"""
    places = re.findall(r"^p\.yaml:(\d+:\d+): (\S+)", refused(command, pipeline(text)), re.MULTILINE)
    assert [place for place, _ in places] == [
        *("2:1", "5:14", "6:6", "6:15", "7:13", "8:38", "8:51", "8:67", "9:3", "11:9", "13:13", "14:6", "15:21")
    ]


def test_a_sound_pipeline_is_checked_without_running():
    assert "no faults" in kiln_command("check", pipeline("steps: {a: ones(10**14)}\nsave: {a.npy: a}"))
    assert not Path("a.npy").exists()


@pytest.mark.parametrize(
    "text",
    [
        "functions:\n  f: lambda z: z * z\nsteps: {}",
        "functions:\n  f:\n    lambda z: z * z\nsteps: {}",
        "steps:\n  a: {elm.fit: {x: 1, y: 1, activation: lambda z: z * z}}",
        "steps:\n  a:\n    elm.fit:\n      activation: [tanh, lambda z: z * z]",
        "steps:\n  a: {nmf.fit: {v: 1, loss: lambda v, e: v - e}}",
    ],
)
def test_an_unquoted_lambda_is_named(text):
    assert "this lambda must be in quotes" in refused("check", pipeline(text))


def test_a_param_may_name_a_file():
    np.save("x.npy", np.arange(4))
    text = "params: {x: ones(2)}\nsteps: {a: sum(x)}\nprint: a"
    assert kiln_command("run", pipeline(text), "--set", "x=x.npy", "--device", "cpu") == "a: 6\n"


SWEEP = """seed: 3
params: {n: 1}
sweep:
  n: [2, 3]
  loss: [kl, frobenius]
steps:
  v: uniform(size=(6, 5))
  doubled: 2 * v
  part: doubled[:n]
  model: {nmf.fit: {v: part, rank: 1, loss: loss}}
  best: argmin(sweep["model.error"])
print: [len(part), model.error]
save: {table.csv: sweep, best.npy: best, v.npy: v, "part-{n}.npy": part}
"""


def test_a_sweep_gives_one_table_and_reuses_steps(compiling_device):
    done = finished(("run", pipeline(SWEEP), "--profile", "--device", compiling_device), 0)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert [row[:3] for row in rows] == [["n", "loss", "len(part)"]] + [
        [n, loss, n] for n in "23" for loss in ("kl", "frobenius")
    ]
    runs = dict(re.findall(r"^(\S.*?)  +(\d+)  +[\d.]+  +[\d.]+$", done.stderr, re.MULTILINE))
    assert (runs["v, doubled"], runs["part"], runs["model (nmf.fit)"]) == ("1", "2", "4") and "map over" in done.stderr
    table = kiln.load("table.csv")
    assert np.load("best.npy") == np.argmin(np.asarray(table["model.error"]))
    np.testing.assert_array_equal(np.load("part-3.npy"), 2 * np.load("v.npy")[:3])
    pinned = kiln.run("p.yaml", {"n": 3}, device=compiling_device)
    np.testing.assert_allclose(np.asarray(pinned["model.error"]), np.asarray(table["model.error"])[2:])


def test_a_sweep_cannot_save_over_its_own_files():
    assert "put {n} in its file's name" in refused("check", pipeline(SWEEP.replace("part-{n}", "part")))
    assert "'loss' cannot be 'frobenus'" in refused("check", pipeline(SWEEP.replace("frobenius", "frobenus")))


def test_a_report_holds_all_that_repeats_the_run():
    text = "params: {name: 1}\nsteps: {a: 'uniform(size=(4, 4))'}\nprint: [sum(a), name]\nsave: {a.png: a} # <script>"
    first = kiln_command("run", pipeline(text), "--set", "name='<b>&'", "--report", "run.html", "--device", "cpu")
    page = Path("run.html").read_text()
    assert "<script>" not in page and "<b>" not in page and html.escape(first.strip()) in page
    assert 'src="data:image/png;base64,iVBOR' in page and not re.search("(href|src)=.(?!data:)", page)
    again = html.unescape(re.search("<pre>(kiln run .*)</pre>", page)[1])
    assert subprocess.check_output(f"{BIN}/{again}", shell=True, text=True) == first


def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    arguments = (
        "call",
        "nmf.fit",
        "v=uniform(size=(300, 300))",
        "rank=9",
        "max_iter=3000",
        "tol=0",
        "-o",
        "m.npz",
        "--device",
        "cpu",
    )
    screen, terminal = pty.openpty()
    with tempfile.TemporaryDirectory() as cold:
        subprocess.run(
            [BIN / "kiln", *arguments], stderr=terminal, check=True, env=os.environ | {"KILN_CACHE_DIR": cold}
        )
    assert re.search(r"nmf\.fit \[#* *\] \d+%, \d+:\d\d left", os.read(screen, 4096).decode())
    assert finished(arguments, 0).stderr == ""


def test_a_file_that_an_op_writes_goes_to_the_output_folder(compiling_device):
    Path("in").mkdir()
    Path("in/p.yaml").write_text("""kiln: 1
steps:
  paths:
    montecarlo.paths: {model: gbm, params: {spot: 1, vol: 0.2}, rate: 0, maturity: 1, steps: 4, paths: 9, file: s.npy}
""")
    kiln_command("run", "in/p.yaml", "--out", "new", "--device", compiling_device)
    assert len(np.load("new/s.npy")) == 9


def test_lines_may_end_in_cr_alone_and_a_no_break_space_is_named():
    Path("f.kiln").write_bytes(b"def f():  # one\r    return 3\r")
    assert kiln_command("eval", "f.kiln").strip() == "3"
    Path("p.yaml").write_bytes(b"kiln: 1\rsteps:\r  x: 1 + 2\rprint: [x]\r")
    assert kiln.run("p.yaml").x == 3
    Path("p.yaml").write_text("kiln:\u00a01\nsteps: {x: 1}\n")
    assert "no-break spaces" in refused("run", "p.yaml")
