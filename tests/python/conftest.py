import os
import signal
import tempfile

import pytest

# Before kiln starts, so that no test reads or fills the user's cache.
CACHE = tempfile.TemporaryDirectory()
os.environ["KILN_CACHE_DIR"] = CACHE.name
os.environ.pop("KILN_DEVICE", None)
# A shell's background jobs ignore Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def is_found(name):
    import kiln

    return any(finding.name == name and finding.found for finding in kiln.diagnose())


@pytest.fixture(scope="session")
def gpu():
    if not is_found("cuda:0"):
        pytest.skip("there is no GPU")
    return "cuda"


@pytest.fixture(scope="session")
def hopper(gpu):
    import kiln

    if kiln.eval("gpu_facts().capability", device=gpu) != 90:
        pytest.skip("the GPU is not a Hopper")
    return gpu


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def compiling_device(device):
    if device == "cpu" and not is_found("CPU compiler"):
        pytest.skip("the LLVM part is not built")
    return device


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
