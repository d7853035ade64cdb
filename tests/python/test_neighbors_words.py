import json
import re
from pathlib import Path

import kiln
import numpy as np
import pytest
from shell import ROOT, kiln_command

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(33)
MODEL = {"words": np.array([f"w{i}" for i in range(500)]), "vectors": rng.standard_normal((500, 24), np.float32)}


@pytest.fixture
def most_similar(compiling_device):
    return lambda **inputs: kiln.call("neighbors.most_similar", device=compiling_device, **inputs)


def load(content, **options):
    Path("t.vec").write_bytes(content if isinstance(content, bytes) else content.encode())
    return kiln.load("t.vec", **options)


@pytest.mark.parametrize(("positive", "negative", "k"), [([3], [], 10), ([3, 499], [0], 10), ([], [7], 1000)])
def test_against_numpy(positive, negative, k, most_similar):
    units = MODEL["vectors"] / np.linalg.norm(np.float64(MODEL["vectors"]), axis=1, keepdims=True)
    query = units[positive].sum(0) - units[negative].sum(0)
    cosines = units @ query / np.linalg.norm(query)
    best = [row for row in np.argsort(-cosines) if row not in positive + negative][:k]
    found = most_similar(model=MODEL, positive=[f"w{i}" for i in positive], negative=[f"w{i}" for i in negative], k=k)
    assert list(found.words) == list(MODEL["words"][best])
    np.testing.assert_allclose(found.similarities, cosines[best], atol=1e-6)


def test_a_glove_file_from_the_command(compiling_device):
    Path("glove.txt").write_text("1990 1 0\nnorth 0 1\n, 3 4\nsouth 0 -2\nlate 1 1\n")
    arguments = "file=glove.txt", "positive=1990", "negative=south", "limit=4", "--json", "--device", compiling_device
    found = json.loads(kiln_command("call", "neighbors.most_similar", *arguments))
    assert found == {"words": [",", "north"], "similarities": pytest.approx([1.4 / 2**0.5, 0.5**0.5])}


def test_a_saved_model_with_no_other_word(most_similar):
    kiln.save("model.npz", load("only 1 2\n"))
    assert list(most_similar(model=kiln.load("model.npz"), positive="only").words) == []


@pytest.mark.parametrize(
    "content",
    [
        "the 0.5 -1\n. . . 2 0.001\n# 0 3\n猫 4 5\n",
        "4 2\nthe 0.5 -1 \n. . . 2 0.001 \n# 0 3 \n猫 4 5 \n",
        "\ufeff4 2\r\n\r\nthe\t.5\t-1.\r\n. . .  +2  1E-3\r\n # 0 3\r\n猫 4 5",
        "\rthe 0.5 -1\r. . . 2 1e-3\r# 0 3\r猫 4 5\r\r",
    ],
)
def test_files_as_people_save_them(content):
    model = load(content)
    assert list(model.words) == ["the", ". . .", "#", "猫"]
    np.testing.assert_array_equal(model.vectors, np.float32([[0.5, -1], [2, 0.001], [0, 3], [4, 5]]), strict=True)
    assert list(load(content, limit=2).words) == ["the", ". . ."]


def test_a_word_that_repeats_keeps_its_first_vector():
    with pytest.warns(match="words that repeat: 1, from line 3"):
        model = load("3 2\na 1 2\na 3 4\nb 5 6\n")
    np.testing.assert_array_equal(model.vectors, [[1, 2], [5, 6]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", ": has no words"),
        ("3 2\na 1 2\n", ": has 1 words, but its first line says 3"),
        ("a,1,2\n", ":1: expected a word and then its numbers"),
        ("a 1 2\r\n\r\nb 1\r\n", ":3: expected a word and 2 numbers, but there are 1"),
        ("a 1 2\nb 1 2 3\n", ":2: expected a word and 2 numbers, but there are 3"),
        ("a 1 2\nb 0,5 2\n", ":2: '0,5' is not a finite number"),
        ("a 1 nan\n", ":1: 'nan' is not a finite number"),
        ("a 1 1e39\n", ":1: '1e39' is not a finite number"),
        (b"1 2\na " + np.float32([0.1, -1]).tobytes(), "UTF-8"),
    ],
)
def test_wrong_files(content, message):
    with pytest.raises(kiln.Error, match=f"t.vec.*{re.escape(message)}"):
        load(content)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"positive": "W3"}, "'W3' is not among the 500 words; did you mean 'w3'?"),
        ({"positive": None}, "give a positive or a negative word"),
        ({"negative": "w3"}, "add up to zero"),
        ({"model": None}, "either a model or a file"),
        ({"limit": 5}, "limit is for a file"),
        ({"model": {"vectors": MODEL["vectors"]}}, "the model needs `words`"),
        ({"model": MODEL | {"vectors": MODEL["vectors"][1:]}}, "500 words, and vectors of shape (499, 24)"),
    ],
)
def test_wrong_input(inputs, message, most_similar):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        most_similar(**{"model": MODEL, "positive": "w3"} | inputs)


def test_the_sample_solves_its_analogy(compiling_device):
    printed = kiln.run(ROOT / "samples/neighbors-words.yaml", device=compiling_device)
    assert printed.analogy.words[0] == "queen"
    assert set(printed.like_puppy.words) <= {"dog", "kitten", "foal", "lamb"}
