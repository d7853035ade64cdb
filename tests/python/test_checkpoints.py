"""Which file a call may go on from. tests/plugins/checkpoints.cpp interrupts each fit and resumes it."""

from pathlib import Path

import kiln
import numpy as np
import pytest

rng = np.random.default_rng(5)
V = rng.uniform(size=(60, 40))
FIT = {"v": V, "init": "random", "rank": 2, "max_iter": 30, "tol": 0}


def arrays_of(result):
    kiln.save("result.npz", result)
    return dict(np.load("result.npz"))


def test_a_finished_checkpoint_gives_its_outputs_without_work(compiling_device):
    fit = FIT | {"checkpoint": "kept.npz", "device": compiling_device}
    first = arrays_of(kiln.call("nmf.fit", **fit))
    kiln.stats(reset=True)
    np.testing.assert_equal(arrays_of(kiln.call("nmf.fit", **fit)), first)
    assert kiln.stats().launches == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"v": np.where(V[-1, -1] == V, 0.5, V)}, "another v"),
        ({"alpha_h": 0.1}, "another alpha_h"),
        ({"seed": 2}, "the seed 1"),
        ({"dtype": "float32"}, "another dtype option"),
    ],
)
def test_a_checkpoint_of_another_call_is_refused_and_kept(change, message, compiling_device):
    fit = FIT | {"checkpoint": "kept.npz", "seed": 1, "device": compiling_device}
    kiln.call("nmf.fit", **fit)
    before = Path("kept.npz").read_bytes()
    with pytest.raises(ValueError, match=f"kept.npz: is a checkpoint of a call with {message}; to start again"):
        kiln.call("nmf.fit", **fit | change)
    assert Path("kept.npz").read_bytes() == before


def test_another_file_is_not_written_over():
    np.savez("data.npz", v=V)
    with pytest.raises(OSError, match="is there already, and is not a checkpoint"):
        kiln.call("nmf.fit", **FIT, checkpoint="data.npz")
    np.testing.assert_array_equal(np.load("data.npz")["v"], V)


def test_a_checkpoint_from_before_an_input_existed_serves_its_default(compiling_device):
    fit = FIT | {"checkpoint": "kept.npz", "device": compiling_device}
    error = kiln.call("nmf.fit", **fit).error
    older = kiln.load("kept.npz")
    del older["digests"]["l1_ratio"]
    kiln.save("kept.npz", older)
    assert kiln.call("nmf.fit", **fit).error == error
    with pytest.raises(ValueError, match="another l1_ratio"):
        kiln.call("nmf.fit", **fit, l1_ratio=0.5)
