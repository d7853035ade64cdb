import csv
import re
from pathlib import Path

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(5)
MATRIX = rng.normal(size=(7, 4))
# Some are empty, or shorter than the motif.
TEXTS = ["".join(rng.choice(list("ACGTacgtN"), size, p=[0.12] * 8 + [0.04])) for size in (0, 300, 0, 3, 7, 2, 411, 0)]


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(f"motifs.{op}", device=compiling_device, **inputs)


def windows(texts, matrix, strands="both", unknown="skip"):
    """The sequence, position, strand, score and letters of each window that has a score, a letter at a time."""
    other = {"skip": lambda row: -np.inf, "worst": min, "mean": np.mean, "zero": lambda row: 0}[unknown]
    for number, text in enumerate(texts):
        for position in range(len(text) - len(matrix) + 1):
            letters = text[position : position + len(matrix)].upper()
            sites = {1: letters, -1: letters[::-1].translate(str.maketrans("ACGT", "TGCA"))}
            for strand in {"both": (1, -1), "forward": (1,), "reverse": (-1,)}[strands]:
                pairs = zip(matrix, sites[strand], strict=True)
                score = sum(other(row) if letter == "N" else row["ACGT".index(letter)] for row, letter in pairs)
                if score > -np.inf:
                    yield number, position, strand, score, sites[strand]


def listed(hits):
    numbers = (np.asarray(hits[name]).tolist() for name in ("sequence", "position", "strand", "score"))
    return list(zip(*numbers, hits.site, strict=True))


def assert_both_ops_match(call, texts, matrix, threshold, tolerance=1e-12, **options):
    expected = list(windows(texts, matrix.astype(np.float64), **options))
    starts = np.cumsum([0, *map(len, texts)])
    scores, strands = np.full(starts[-1], -np.inf), np.zeros(starts[-1])
    for number, position, strand, score, _ in expected:
        if score > scores[starts[number] + position] + tolerance:
            scores[starts[number] + position], strands[starts[number] + position] = score, strand
    best = call("scan", sequences=texts, matrix=matrix, **options)
    np.testing.assert_allclose(best.score, scores, atol=tolerance, rtol=0)
    np.testing.assert_array_equal(best.strand, strands)
    hits = listed(call("hits", sequences=texts, matrix=matrix, threshold=threshold, **options))
    assert hits == [(*hit[:3], pytest.approx(hit[3], abs=tolerance), hit[4]) for hit in expected if hit[3] >= threshold]
    return best, hits


@pytest.mark.parametrize(
    "options",
    [{}, {"strands": "forward", "unknown": "worst"}, {"strands": "reverse", "unknown": "mean"}, {"unknown": "zero"}],
)
def test_against_a_letter_at_a_time(options, call):
    assert len(assert_both_ops_match(call, TEXTS, MATRIX, 1, **options)[1]) > 20


@pytest.mark.parametrize("width", [1, 12, 41])
def test_widths_in_float32(width, call):
    best, hits = assert_both_ops_match(call, TEXTS, rng.normal(size=(width, 4)).astype(np.float32), -np.inf, 1e-5)
    assert best.score.dtype == "float32"
    assert hits


@pytest.mark.parametrize("texts", [[""], ["ACG"], ["NNNNNNNNN"]])
def test_no_window_has_a_score(texts, call):
    assert assert_both_ops_match(call, texts, MATRIX, -np.inf)[1] == []


def test_a_palindrome_with_forbidden_bases(call):
    matrix = np.where(np.eye(4)[[2, 0, 0, 3, 3, 1]], 0.1, -np.inf)
    _, hits = assert_both_ops_match(call, ["ccGAATTCgGAA", "TTC"], matrix, 0)
    assert [hit[:3] for hit in hits] == [(0, 2, 1), (0, 2, -1)]


def test_the_best_score_as_a_threshold_finds_the_consensus(call):
    for matrix in rng.normal(size=(20, 12, 4)).astype(np.float32):
        bases = np.concatenate((matrix.argmax(1), [4], 3 - matrix.argmax(1)[::-1]))
        best = kiln.eval("motifs.relative_score(m, 1)", m=matrix)
        assert [hit[1:3] for hit in listed(call("hits", sequences=bases, matrix=matrix, threshold=best))] == [
            (0, 1),
            (13, -1),
        ]


def test_hits_where_batches_meet(call):
    site, bases = np.array([1, 2, 2, 1, 1, 1, 2]), np.zeros(2**25 + 1000, np.uint8)
    places = [0, 2**25 - 8, 2**25 - 1, 2**25 + 6, len(bases) - 7]
    for place in places:
        bases[place : place + 7] = site
    hits = call("hits", sequences=bases, matrix=np.eye(4)[site], threshold=7)
    np.testing.assert_array_equal(hits.position, places)


def test_a_loaded_file_in_float16(call):
    Path("t.fa").write_text(">a\nAC\n>b\nTAG\n")
    hits = call("hits", sequences=kiln.load("t.fa"), matrix=np.eye(4)[[0, 2]] * 1.0001, threshold=2, dtype="float16")
    assert (list(hits.name), hits.score.dtype) == (["b"], "float32")
    assert listed(hits) == [(1, 1, 1, pytest.approx(2, abs=1e-3), "AG")]


def test_log_odds(device):
    counts, background = np.array([[8, 0, 1, 1], [0, 0, 0, 0]]), np.array([0.3, 0.2, 0.2, 0.3])
    expected = np.log2((counts + 2 * background) / [[12], [2]] / background)
    found = kiln.eval("motifs.log_odds(c, b, 2)", c=counts, b=background, device=device)
    np.testing.assert_allclose(found, expected, atol=1e-14)
    assert np.asarray(kiln.eval("motifs.relative_score([[0, 1, 2, 4], [2, 6, 3, 3]], 0.75)", device=device)) == 8
    with pytest.raises(kiln.Error, match="columns for A, C, G and T"):
        kiln.eval("motifs.log_odds(c.T)", c=counts)


@pytest.mark.parametrize(
    "content",
    [
        ">one first\nACGTN\nNGT\n>none\n>二\nTTA\n",
        "\ufeff>one\tfirst\r\nacgun\r\nrgu\r\n\r\n>none\r\n>二\r\nuua",
        "; a note\r> one\rACG TNN GT \r >none \r>二\r\tTTA\r\r",
    ],
)
def test_files_as_people_save_them(content):
    Path("t.FASTA").write_bytes(content.encode())
    loaded = kiln.load("t.FASTA")
    assert list(loaded.names) == ["one", "none", "二"]
    np.testing.assert_array_equal(loaded.bases, [0, 1, 2, 3, 4, 4, 2, 3, 3, 3, 0])
    np.testing.assert_array_equal(loaded.starts, [0, 8, 8, 11])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no sequences"),
        (b"\nACGT\n", ":2:1: FASTA starts with a header"),
        (b"@read\nACGT\n+\nIIII\n", "is this FASTQ?"),
        (b">p\r\nACGT\r\nMKLV\r\n", ":3:3: 'L' is not a base; is this a protein?"),
        (b">a\nAC-GT\n", "take the gaps out"),
        (b">a\nACGT>b\nAC\n", ":2:5: '>' is not a base; a header must start its line"),
        (">a\nAC\u00e9\n".encode(), ":2:3: a character that is not printable ASCII"),
        (">a\nAC\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_wrong_files(content, message):
    Path("t.fa").write_bytes(content)
    with pytest.raises(kiln.Error, match=f"t.fa.*{re.escape(message)}"):
        kiln.load("t.fa")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"matrix": MATRIX.T}, "has shape (4, 7); its transpose would fit"),
        ({"matrix": np.zeros((0, 4))}, "has shape (0, 4)"),
        ({"matrix": np.array([[0, 0, 0, 0], [0, np.nan, 0, 0]])}, "row 1 of matrix has nan"),
        ({"matrix": MATRIX * 1j}, "real"),
        ({"sequences": ["ACGT", "AC7"]}, "sequence 1, letter 2: '7' is not a base"),
        ({"sequences": np.frombuffer(b"ACGT", np.uint8)}, "number 0 is 65"),
        ({"sequences": np.array([0, -1])}, "number 1 is -1"),
        ({"sequences": np.zeros(9)}, "a vector of integers, not float64"),
        ({"sequences": {"bases": np.zeros(9, np.uint8), "starts": np.array([0, 12])}}, "starts must rise"),
        ({"sequences": 3}, "must be a FASTA file's record"),
        ({"threshold": np.nan}, "threshold is NaN"),
        ({"max_hits": 5}, "more than 5 windows"),
    ],
)
def test_wrong_input(inputs, message, call):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        call("hits", **{"sequences": TEXTS, "matrix": MATRIX, "threshold": 0} | inputs)


def test_the_sample_finds_the_planted_sites(compiling_device):
    kiln.run(ROOT / "samples/motifs.yaml", device=compiling_device)
    headers = re.findall(r">(\w+) planted=(\d+) strand=(.)", (ROOT / "samples/data/promoters.fa").read_text())
    planted = {(name, position, "1" if strand == "+" else "-1") for name, position, strand in headers}
    rows = csv.DictReader(Path("sites.csv").read_text().splitlines())
    assert len(planted) == 45
    assert planted <= {(row["name"], row["position"], row["strand"]) for row in rows}
    assert drawn_share("sites.png") > 0.003
