"""The command under mpirun, against one process."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import kiln
import numpy as np
import pytest
from scipy import sparse
from shell import BIN, BUILD, kiln_command

pytestmark = pytest.mark.skipif(
    not shutil.which("mpirun") or not (BUILD / "lib/kiln/libkiln_mpi.so").exists(), reason="there is no MPI part"
)
rng = np.random.default_rng(11)
LAUNCHER = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]


def on_ranks(ranks, *arguments, status=0):
    done = subprocess.run(
        [*LAUNCHER, "-n", str(ranks), BIN / "kiln", *arguments], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == status, done.stderr
    return done


def pipeline(steps, **more):
    Path("p.yaml").write_text(json.dumps({"kiln": 1, "steps": steps} | more, indent=1))
    return "p.yaml"


def loads(**arrays):
    for name, array in arrays.items():
        kiln.save(f"{name}.npz" if sparse.issparse(array) else f"{name}.npy", array)
    return {name: {"load": f"{name}.npz" if sparse.issparse(a) else f"{name}.npy"} for name, a in arrays.items()}


def assert_alike(shared, alone, rtol):
    assert sorted(shared) == sorted(alone)
    for name, wanted in alone.items():
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(shared[name], wanted, rtol=rtol, atol=rtol * scale + 1e-13, err_msg=name)
        else:
            np.testing.assert_array_equal(shared[name], wanted, err_msg=name)


@pytest.fixture
def compare(compiling_device):
    """Saves every op's result, from one process and from ranks. Gives what the ranks warned of."""

    def compare(ranks, steps, rtol=1e-9):
        ops = [name for name, step in steps.items() if isinstance(step, dict) and "load" not in step]
        arguments = (
            "run",
            pipeline(steps, seed=3, save={f"{name}.npz": name for name in ops}),
            "--device",
            compiling_device,
        )
        kiln_command(*arguments, "--out", "alone")
        done = on_ranks(ranks, *arguments, "--out", "shared")
        for name in ops:
            assert_alike(np.load(f"shared/{name}.npz"), np.load(f"alone/{name}.npz"), rtol)
        return done.stderr

    return compare


def test_monte_carlo_splits_paths(compare):
    call = {"params": {"spot": 100, "vol": 0.2}, "maturity": 1, "steps": 4, "payoff": "lambda s: max(s - 100, 0)"}
    steps = {
        "greeks": {"montecarlo.price": call | {"paths": 10_001, "greeks": ["spot"], "batch": 1000}},
        "few": {"montecarlo.price": call | {"paths": 6}},
        "enough": {"montecarlo.price": call | {"tolerance": 0.03}},
    }
    if (BUILD / "lib/kiln/libkiln_cuda.so").exists():
        for generator in "sobol", "xorwow", "mrg32k3a":
            steps[generator] = {"montecarlo.price": call | {"paths": 5000, "generator": generator}}
    compare(3, steps)


@pytest.mark.parametrize(("ranks", "rows"), [(2, 103), (4, 3)])
def test_elm_splits_rows(ranks, rows, compare):
    # The last class is in the last rank's rows alone.
    steps = loads(x=rng.normal(size=(rows, 20)), y=np.arange(rows) * 3 // rows, weight=rng.uniform(size=rows))
    layer = {"x": "x", "neurons": 40, "activation": ["tanh", "rbf_l2"], "batch": 17}
    steps["model"] = {
        "elm.fit": layer | {"y": "y", "task": "classify", "class_weight": "balanced", "sample_weight": "weight"}
    }
    steps["more"] = {"elm.update": {"model": "model", "x": "x", "y": "y", "sample_weight": "weight", "batch": 17}}
    compare(ranks, steps)


@pytest.mark.parametrize(("ranks", "rows"), [(3, 62), (4, 3)])
def test_nmf_splits_rows(ranks, rows, compare):
    v = rng.uniform(0.1, 1, (rows, 40))
    steps = loads(v=v, mask=v < 0.9, thin=sparse.csr_matrix(v * (v > 0.5)))
    fit = {"rank": 2, "max_iter": 12, "tol": 0}
    steps |= {
        "hals": {"nmf.fit": fit | {"v": "v", "alpha_w": 0.001}},
        "masked": {"nmf.fit": fit | {"v": "v", "mask": "mask", "loss": "kl", "init": "random"}},
        "stored": {"nmf.fit": fit | {"v": "thin", "solver": "mu", "init": "random"}},
        "streamed": {"nmf.fit": fit | {"file": "v.npy", "batch": 20, "init": "nndsvdar", "alpha_w": 0.001}},
    }
    compare(ranks, steps, 1e-7)


@pytest.mark.parametrize(("ranks", "rows"), [(2, 51), (4, 3)])
def test_pursuit_splits_signals(ranks, rows, compare):
    signals = rng.normal(size=(rows, 20))
    signals[[0, -1]] = 0
    steps = loads(d=rng.normal(size=(32, 20)), y=signals, start=rng.normal(size=(rows, 32)))
    problem = {"dictionary": "d", "signals": "y"}
    steps["omp"] = {"pursuit.omp": problem | {"k": 4, "format": "csr"}}
    steps["fista"] = {"pursuit.fista": problem | {"penalty": 0.5, "start": "start", "max_iter": 30, "tol": 0}}
    assert compare(ranks, steps).count("pursuit.omp: found 2 zero signals") == 1


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_sweep_splits_its_grid_and_one_rank_prints(ranks, compiling_device):
    steps = {"noise": "normal(size=50)", "x": "noise * k", "total": "sum(sweep.top)"}
    saved = {"x-{k}.npy": "x", "noise.npy": "noise", "total.npy": "total"}
    steps["top"] = "max(x)"
    file = pipeline(steps, sweep={"k": [1, 2, 3]}, print=["top"], save=saved)
    table = json.loads(on_ranks(ranks, "run", file, "--json", "--device", compiling_device).stdout)
    # No seed was given, and still every rank drew the same numbers.
    noise = np.load("noise.npy")
    assert table == {"k": [1, 2, 3], "top": pytest.approx(noise.max() * np.arange(1, 4))}
    assert np.load("total.npy") == pytest.approx(6 * noise.max())
    for k in 1, 2, 3:
        np.testing.assert_allclose(np.load(f"x-{k}.npy"), noise * k)


def test_each_rank_reads_only_its_own_rows(compiling_device):
    x = rng.uniform(size=(62, 40))
    steps = loads(x=x, d=rng.normal(size=(32, 40))) | {
        "elm": {"elm.fit": {"x": "x", "y": "x", "neurons": 40}},
        "nmf": {"nmf.fit": {"v": "x", "rank": 2, "max_iter": 12, "tol": 0}},
        "omp": {"pursuit.omp": {"dictionary": "d", "signals": "x", "k": 4}},
    }
    file = pipeline(steps, seed=3, save={f"{name}.npz": name for name in ("elm", "nmf", "omp")})
    kiln_command("run", file, "--device", compiling_device)
    programs = []
    for rank in range(2):
        Path(f"{rank}").mkdir()
        for name in file, "d.npy":
            shutil.copy(name, f"{rank}")
        np.save(f"{rank}/x.npy", np.where(np.arange(62)[:, None] // 31 == rank, x, np.nan))
        programs += [
            ":",
            "-n",
            "1",
            BIN / "kiln",
            "run",
            f"{rank}/{file}",
            "--device",
            compiling_device,
            "--out",
            f"{rank}",
        ]
    subprocess.run([*LAUNCHER, *programs[1:]], check=True, timeout=300)
    for name in "elm", "nmf", "omp":
        assert_alike(np.load(f"0/{name}.npz"), np.load(f"{name}.npz"), 1e-7)
    assert not list(Path("1").glob("*.npz"))


def test_a_fault_in_one_ranks_rows_is_told_once(compiling_device):
    x = np.ones((30, 2))
    x[25, 1] = np.nan
    file = pipeline(loads(x=x) | {"model": {"elm.fit": {"x": "x", "y": "x"}}}, save={"model.npz": "model"})
    errors = on_ranks(3, "run", file, "--device", compiling_device, status=2).stderr
    assert errors.count("x is NaN in row 25, column 1") == 1
    assert not Path("model.npz").exists()


def test_a_failure_ends_ranks_that_would_never_finish(compiling_device):
    endless = "def f(x):\n    assert x != 2, 'not two'\n    while x < 2:\n        x = sin(x)\n    return x"
    file = pipeline(
        loads(starts=np.arange(3.0)) | {"x": "f(starts[k])"}, functions={"f": endless}, sweep={"k": [1, 2]}, print=["x"]
    )
    errors = on_ranks(2, "run", file, "--device", compiling_device, status=2).stderr
    assert errors.count("rank 1: ") == 1
    assert "not two" in errors


def test_ranks_resume_from_one_checkpoint(compiling_device):
    fit = {"v": "v", "rank": 2, "max_iter": 400, "tol": 0}
    steps = loads(v=rng.uniform(size=(62, 40)))
    steps["model"] = {"nmf.fit": fit | {"checkpoint": "kept.npz", "checkpoint_every": 0}}
    arguments = "run", pipeline(steps, seed=1, save={"model.npz": "model"}), "--device", compiling_device
    with subprocess.Popen([*LAUNCHER, "-n", "2", BIN / "kiln", *arguments], stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not Path("kept.npz").exists():
            time.sleep(0.001)
        shutil.copy("kept.npz", "early.npz")
    assert len(kiln.load("early.npz").states) == 2
    whole = dict(np.load("model.npz"))
    shutil.copy("early.npz", "kept.npz")
    assert "a call with 2 ranks" in on_ranks(3, *arguments, status=2).stderr
    on_ranks(2, *arguments)
    assert_alike(np.load("model.npz"), whole, 0)
