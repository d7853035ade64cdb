"""CSV and TSV, as people save them."""

import json
from pathlib import Path

import kiln
import numpy as np
import pytest
from reference import assert_same
from shell import kiln_command

CLEAN = np.array([[1, -2.5, 3], [4, 5.25, 6e3]])


def load(content, name="t.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return kiln.load(name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "1,-2.5,3\n4,5.25,6e3\n",
        "a,b,c\n1,-2.5,3\n4,5.25,6000",
        "\ufeffa,b,c\r\n1,-2.5,3\r\n4,5.25,6000\r\n\r\n",
        "a;b;c\n1;-2,5;3\n4;5,25;6000\n",
        "1;-2.5;3\r4;5.25;6000\r",
        "a\tb b\tc\n1\t-2,5\t3\n4\t5,25\t6000\n",
        "  a     b     c\n  1  -2.5     3 \n  4  5.25  6000\n",
        "1 -2,5 3\n4 5,25 6000\n",
        "1|-2.5|3\n4|5.25|6000\n",
        'a,"b, in ""m""",c\n"1","-2,5","3"\n"4","5,25","6000"\n',
        "a, b, c\n+1, \u22122.5, 3\n4, 5.25, 6000\n",
        "Results of May\n\na,b,c\n1,-2.5,3\n4,5.25,6000\n",
        "Results, May 2024;;\nRun;7;\n;;\na;b;c\nkg;m;s\n1;-2,5;3\n;;\n4;5,25;6000\n;;\n",
        "sep=;\na;b;c\n1;-2,5;3\n4;5,25;6000\n",
        "# a b c\n1 -2.5 3\n# more\n4 5.25 6000\n",
        ",a,b,,c,\n,1,-2.5,,3,\n,4,5.25,,6000,\n",
        'a,"two\nlines",c\n1,-2.5,3\n\n   \n4,5.25,6000\n',
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_table_gives_what_the_clean_one_gives(text):
    assert_same(load(text), CLEAN, ulps=0)


def test_empty_cells_are_nan_and_are_counted():
    with pytest.warns(RuntimeWarning, match=r"t\.tsv: 3 empty cells were read as NaN"):
        assert_same(
            load("a\tb\n\t2\n3\tNA\n5\t\n7\t8\n", "t.tsv"), np.array([[np.nan, 2], [3, np.nan], [5, np.nan], [7, 8]])
        )


def test_text_columns_make_a_record():
    table = load('length;kind;width\n1,5;"oak; old";2\n2;élm;3\n')
    assert list(table) == ["length", "kind", "width", "numbers"] and list(table.kind) == ["oak; old", "élm"]
    assert_same(table.numbers, np.array([[1.5, 2], [2, 3]]))
    assert list(load("1,oak\n2,elm\n").column_1) == ["oak", "elm"]
    assert list(load("kind\nold oak\nelm\nelm\nold oak\n")) == list(load("old oak\nelm\nelm\nold oak\n"))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("b", 1),
        (-1, 2),
        ("B", 1),
        (["c", 0], [2, 0]),
        ("1:", [1, 2]),
        ("a:b", [0, 1]),
        ("c, a", [2, 0]),
        (":-1", [0, 1]),
    ],
)
def test_columns_are_picked_by_name_or_number(columns, expected):
    assert_same(load("a,b,c\n1,-2.5,3\n4,5.25,6000\n", columns=columns), CLEAN[:, expected])


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            "a;b\n1,234;5\n",
            "t.csv:2:1: '1,234' may have decimals or thousands; set the option",
            {"decimal": ","},
            [[1.234, 5]],
        ),
        ("a;b\n1.234;5\n", "decimals or thousands", {"thousands": "."}, [[1234, 5]]),
        ('a,b\n"1,234.5",5\n', "set the option decimal or thousands", {"thousands": ","}, [[1234.5, 5]]),
        ("size\n1,5\n2,25\n", "two columns, or one with decimal commas", {"decimal": ","}, [1.5, 2.25]),
        (
            "id,2020\n1,5\n2,6\n",
            "t.csv:1:1: this row may be names or data; set the option header",
            {"header": True},
            [[1, 5], [2, 6]],
        ),
        ("0,1\n0.5,0.25\n", "names or data", {"header": False}, [[0, 1], [0.5, 0.25]]),
        ("150,4\n1,2,3\n4,5,6\n", "set the option skip", {"skip": 1}, [[1, 2, 3], [4, 5, 6]]),
        (
            "a,b\n1,2\n3,4x\n5,6\n7,8\n9,1\n",
            "t.csv:3:3: '4x' is not a number; if its column is text",
            {"columns": "a"},
            [1, 3, 5, 7, 9],
        ),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(text, message, options, expected):
    with pytest.raises(OSError) as caught:
        load(text)
    assert message in str(caught.value)
    assert_same(load(text, **options), np.array(expected, float))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"1,2\n3,4\n5\n6,7\n", {}, "t.csv:3:1: this row has 1 column, and the table has 2"),
        (b'a,b\n1,2\n3,"4\n5,6\n7,8\n', {}, "t.csv:3:3: this quote is never closed"),
        ("1,2".encode("utf-16"), {}, "UTF-16"),
        ("a,b\n1,\xe9\n".encode("latin-1"), {}, "t.csv:2:3: this text is not UTF-8"),
        (b"", {}, "has no rows"),
        (b"a,b\n", {}, "has no rows"),
        (b"width,b\n1,2\n", {"columns": "widht"}, "has no column 'widht'; did you mean 'width'?"),
        (b"1,2\n", {"columns": 2}, "its columns are 0 to 1"),
        (b"1,2\n", {"colums": 1}, "did you mean 'columns'?"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(content, options, message):
    with pytest.raises(kiln.Error) as caught:
        load(content, **options)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_what_is_saved_comes_back_and_stays_text(name):
    numbers = np.random.default_rng(0).normal(size=(5, 3))
    texts = ["=1+2", 'a "b", c', "-x", "'@y", "two\nlines"]
    kiln.save(name, {"n": numbers, "=name": np.array(texts)})
    assert "'=1+2" in Path(name).read_text() and "'=name" in Path(name).read_text()
    back = kiln.load(name)
    assert_same(back.numbers, numbers, ulps=0)
    assert list(back["=name"]) == texts


def test_a_spreadsheets_table_trains_and_predicts_its_labels(compiling_device):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["Eiche", "Föhre", "rote Buche"], 90)
    rows = [
        f"{len(kind) % 4 + len(kind) + rng.normal() / 9:.2f};{rng.random():.2f};{kind}".replace(".", ",")
        for kind in kinds
    ]
    rows = [row if kind != "Föhre" else "2" + row for row, kind in zip(rows, kinds, strict=True)]
    Path("trees.csv").write_text("\ufeffBäume;;\nHöhe;Breite;Art\n" + "\n".join(rows), newline="\r\n")
    Path("p.yaml").write_text("""kiln: 1
seed: 0
steps:
  trees: {load: trees.csv}
  x: {load: trees.csv, columns: [Höhe, Breite]}
  model:
    elm.fit: {x: "x[:60]", y: "trees.Art[:60]", task: classify}
  guess:
    elm.predict: {model: model, x: "trees.numbers[60:]"}
  accuracy: mean(guess.y == trees.Art[60:])
print: [accuracy]
save: {guess.csv: guess, model.npz: model}
""")
    assert json.loads(kiln_command("run", "p.yaml", "--json", "--device", compiling_device)) == {"accuracy": 1}
    assert list(kiln.load("guess.csv").y) == list(kinds[60:])
    printed = kiln_command("call", "elm.predict", "model=model.npz", "x=trees.csv?columns=0:2", "--json")
    assert json.loads(printed)["y"] == list(kinds)


@pytest.mark.parametrize("mark", [".", ","])
def test_a_long_table_is_read_exactly_and_its_first_fault_is_named(mark):
    rng = np.random.default_rng(0)
    numbers = [
        f"{x:.{digits}f}" for x, digits in zip(rng.normal(0, 99, 90_000), rng.integers(0, 18, 90_000), strict=True)
    ]
    lines = [f"{number.replace('.', mark)};name{row % 7}\r\n" for row, number in enumerate(numbers)]
    table = load("x;label\r\n" + "".join(lines), decimal=mark)
    assert_same(table.x, np.array(numbers, float), ulps=0)
    assert list(table.label) == [f"name{row % 7}" for row in range(len(lines))]
    lines[50_000] = lines[70_000] = "1x;a\r\n"
    with pytest.raises(kiln.Error, match="csv:50002:1: '1x' is not a number"):
        load("x;label\r\n" + "".join(lines), decimal=mark)
