"""Signals, kills, full disks, little memory and caches that cannot be used."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import kiln
import pytest
from shell import BIN, printed_by, python_program

ENDLESS = "def f(x):\n    while x < 2:\n        x = sin(x)\n    return x\nf(ones(100000))"


def limited(which, most):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(which, (most, most))

    return limit


def command(*arguments, **options):
    return subprocess.Popen(
        [BIN / "kiln", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def await_draft(process):
    while process.poll() is None and not any(Path().glob(".kiln-draft-*")):
        time.sleep(0.001)


@pytest.mark.parametrize(
    "call",
    [
        f"kiln.eval({ENDLESS!r}, device=device)",
        "kiln.call('montecarlo.integrate', f='lambda x: x', lower=0, upper=1, points=10**15, device=device)",
    ],
    ids=["loop", "op"],
)
def test_ctrl_c_in_python(call, compiling_device):
    source = f"""
        import kiln, os, signal, threading
        device = {compiling_device!r}
        threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(int(kiln.eval("sum(arange(100))", device=device)))
    """
    assert printed_by(source) == "4950\n"


def test_a_timeout_in_python_and_in_the_command(device):
    with pytest.raises(kiln.Error, match=r"timeout of 0\.2 seconds"):
        kiln.eval(ENDLESS, device=device, timeout=0.2)
    assert "timeout of 0.2 seconds" in command("eval", ENDLESS, "--timeout", "0.2", "--device", device).communicate()[1]


def test_a_timeout_holds_while_profiling(device):
    source = f"""
        import os
        os.environ["KILN_PROFILE"] = "1"
        import kiln
        try:
            kiln.eval({ENDLESS!r}, device={device!r}, timeout=0.2)
        except kiln.Error as error:
            print(error)
    """
    assert "timeout of 0.2 seconds" in printed_by(source)


def test_ctrl_c_in_the_command_leaves_no_draft(compiling_device):
    inputs = "params={spot: 1, vol: 0.2}", "maturity=1", "steps=1", "paths=1e11", "batch=1000", "file=s.npy"
    process = command("call", "montecarlo.paths", *inputs, "--device", compiling_device)
    await_draft(process)
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(), process.returncode) == ("", "", 130)
    assert not os.listdir()


def test_python_exits_cleanly_while_other_threads_call(device):
    source = f"""
        import kiln, threading, time
        def work(number):
            while True:
                kiln.eval(f"sum(sin(arange(1e5) * {{time.time() if number else 1}}))", device={device!r})
        for number in range(3):
            threading.Thread(target=work, args=(number,), daemon=True).start()
        kept = kiln.eval("ones(3)", device={device!r})
        time.sleep(0.5)
    """
    assert printed_by(source) == ""


def test_running_out_of_memory_gives_both_figures(compiling_device):
    with pytest.raises(MemoryError, match=r"no room for another 8e\+03 GB: [\d.]+ GB is free"):
        kiln.eval("cumsum(ones(10 ** 12))", device=compiling_device)
    assert int(kiln.eval("sum(arange(100))", device=compiling_device)) == 4950


def test_a_cap_on_memory_counts():
    process = command("eval", "ones(10 ** 9)", "--device", "cpu", preexec_fn=limited(resource.RLIMIT_AS, 2 << 30))
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert 0 < float(errors.split(" GB is free")[0].split()[-1]) < 2.2


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a.h5", "a.safetensors", "a.png", "a.mtx"])
def test_a_full_disk_leaves_the_earlier_file_whole(name):
    Path(name).write_text("earlier")
    formula = "uniform(size=(600, 600))" if name[2:] not in ("h5", "safetensors") else "{'x': uniform(size=(600, 600))}"
    process = command(
        "eval", formula, "-o", name, "--device", "cpu", preexec_fn=limited(resource.RLIMIT_FSIZE, 100_000)
    )
    errors = process.communicate()[1]
    assert (process.returncode, errors.split(":")[0]) == (1, name), errors
    assert (os.listdir(), Path(name).read_text()) == ([name], "earlier")


def test_a_kill_while_saving_leaves_the_earlier_file_whole():
    Path("a.csv").write_text("earlier")
    process = command("eval", "uniform(size=10 ** 7)", "-o", "a.csv", "--device", "cpu")
    await_draft(process)
    process.kill()
    process.communicate()
    assert Path("a.csv").read_text() == "earlier"


def test_processes_share_a_cache_while_some_are_killed(compiling_device, tmp_path):
    source = f"""
        import kiln
        print(flush=True)
        print([int(kiln.eval(f"sum(arange(100) * {{k}})", device={compiling_device!r})) for k in range(2, 8)])
    """
    environment = os.environ | {"KILN_CACHE_DIR": str(tmp_path / "cache")}
    processes = [python_program(source, env=environment) for _ in range(16)]
    for victim in processes[::2]:
        entries = len(list(tmp_path.glob("cache/*")))
        while victim.poll() is None and len(list(tmp_path.glob("cache/*"))) == entries:
            time.sleep(0.001)
        victim.kill()
    expected = f"\n{[4950 * k for k in range(2, 8)]}\n"
    assert [process.communicate()[0] for process in processes][1::2] == [expected] * 8
    assert printed_by(source, env=environment) == expected


@pytest.mark.parametrize("fault", ["no home", "full", "read-only", "another user's"])
def test_a_cache_that_cannot_be_used_costs_only_speed(fault, compiling_device, tmp_path):
    cache = tmp_path / "cache"
    environment = {name: value for name, value in os.environ.items() if name not in ("HOME", "XDG_CACHE_HOME")}
    environment["KILN_CACHE_DIR"] = "" if fault == "no home" else str(cache)
    arguments = ["eval", "sum(arange(100) * 3)", "--device", compiling_device, "--stats", "/dev/stderr"]
    options = {"env": environment, "preexec_fn": limited(resource.RLIMIT_FSIZE, 100) if fault == "full" else None}
    if fault == "another user's":
        if os.geteuid() != 0:
            pytest.skip("only root can give files away")
        command(*arguments, **options).communicate()
        for entry in cache.iterdir():
            os.chown(entry, 65534, 65534)
    if fault == "read-only":
        # Root writes wherever it likes, except here.
        environment["KILN_CACHE_DIR"] = "/proc/self"
    printed, stats = command(*arguments, **options).communicate()
    assert printed == "14850\n"
    assert '"cache_hits": 0' in stats
    assert fault == "another user's" or not any(cache.glob("*"))
