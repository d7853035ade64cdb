import csv
import itertools
import re
from collections import Counter
from pathlib import Path

import kiln
import numpy as np
import pytest
import scipy.sparse
from pictures import drawn_share
from shell import ROOT, kiln_command, refused

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(4)
# Five items that often come together, among others. The rows do not fill their last word.
HELD = rng.uniform(size=(203, 12)) < 0.3
HELD[:, [0, 3, 4, 8, 11]] |= rng.uniform(size=(203, 1)) < 0.25
HELD[:, 5] = False
LISTS = [np.flatnonzero(row).tolist() for row in HELD]
CLEAN = [{"bread", "whole milk"}, {"bread"}, {"crème", "eggs", "whole milk"}]


@pytest.fixture
def call(compiling_device):
    return lambda op, **inputs: kiln.call(f"itemsets.{op}", device=compiling_device, **inputs)


def brute_force(baskets, min_support, max_len=99):
    subsets = (itertools.combinations(sorted(basket), k + 1) for basket in baskets for k in range(max_len))
    counts = Counter(itertools.chain.from_iterable(subsets))
    return {items: count for items, count in counts.items() if count / len(baskets) >= min_support}


def sets_of(model):
    return [tuple(int(model.names[item]) for item in row if item >= 0) for row in np.asarray(model.members)]


def counts_of(model):
    return dict(zip(sets_of(model), np.asarray(model.table["count"]).tolist(), strict=True))


def rules_of(model, rules, measures):
    sets = sets_of(model)
    sides = zip(np.asarray(rules.antecedent_row), np.asarray(rules.consequent_row), strict=True)
    rows = np.stack([np.asarray(rules[name]) for name in measures], 1)
    return {(sets[a], sets[c]): row for (a, c), row in zip(sides, rows, strict=True)}


def read(content, **options):
    Path("t.dat").write_bytes(content if isinstance(content, bytes) else content.encode())
    loaded = kiln.load("t.dat", **options)
    return [{loaded.names[item] for item in np.flatnonzero(row)} for row in loaded.baskets.toarray()]


@pytest.mark.parametrize(
    "given", [HELD, HELD.astype(np.float32), scipy.sparse.csr_array(HELD), LISTS], ids=["bool", "float", "csr", "lists"]
)
def test_itemsets_match_brute_force(given, call):
    model, expected = call("apriori", transactions=given, min_support=0.04), brute_force(LISTS, 0.04)
    assert counts_of(model) == expected
    order = sorted(expected, key=lambda items: (len(items), items))
    assert len(order[-1]) >= 6
    assert list(model.table.itemset) == [", ".join(map(str, items)) for items in order]
    np.testing.assert_array_equal(model.table.length, [len(items) for items in order])
    np.testing.assert_array_equal(model.table.support, [expected[items] / 203 for items in order])


@pytest.mark.parametrize("max_len", [1, 3])
def test_max_len(max_len, call):
    model = call("apriori", transactions=HELD, min_support=0.04, max_len=max_len)
    assert counts_of(model) == brute_force(LISTS, 0.04, max_len)


def test_long_itemsets(call):
    model = call("apriori", transactions=np.ones((64, 12), bool), min_support=1)
    assert counts_of(model) == {items: 64 for items in brute_force([range(12)], 1)}


def test_a_level_of_several_batches(call):
    held = rng.uniform(size=(70, 1600)) < 0.2
    together = np.triu(held.T.astype(np.float32) @ held, 1)
    model = call("apriori", transactions=held, min_support=9 / 70, max_len=2)
    assert (held.sum(0) >= 9).sum() ** 2 / 2 > 2**20
    pairs = {items: count for items, count in counts_of(model).items() if len(items) == 2}
    assert pairs == {(i, j): together[i, j] for i, j in np.argwhere(together >= 9)}


def test_a_support_that_is_just_met(call):
    # 0.07 * 100 is a little over 7.
    held = np.arange(100)[:, None] < [6, 7]
    assert counts_of(call("apriori", transactions=held, min_support=0.07)) == {(1,): 7}


def test_stored_zeros_and_repeats_in_a_sparse_matrix(call):
    matrix = scipy.sparse.csr_array(([1, 1, 0, 1, 1], [0, 0, 1, 1, 0], [0, 3, 5]), shape=(2, 2))
    assert counts_of(call("apriori", transactions=matrix)) == {(0,): 2, (1,): 1, (0, 1): 1}


@pytest.mark.parametrize("given", [np.eye(4), scipy.sparse.eye_array(4), [[], []], np.zeros((3, 0))])
def test_nothing_frequent(given, call):
    with pytest.warns(RuntimeWarning, match="no item is frequent"):
        model = call("apriori", transactions=given, min_support=0.5)
    assert counts_of(model) == {}
    assert len(call("rules", model=model).antecedent) == 0


def test_rules_match_brute_force(call):
    kiln.save("model.npz", call("apriori", transactions=HELD, min_support=0.04))
    model, counts, expected = kiln.load("model.npz"), brute_force(LISTS, 0.04), {}
    for whole, count in counts.items():
        for left in itertools.chain.from_iterable(itertools.combinations(whole, k) for k in range(1, len(whole))):
            right = tuple(item for item in whole if item not in left)
            both, a, c = count / 203, counts[left] / 203, counts[right] / 203
            if 2 * count >= counts[left] and both / (a * c) >= 1.3:
                conviction = np.inf if both == a else (1 - c) / (1 - both / a)
                expected[left, right] = [both, both / a, both / (a * c), both - a * c, conviction]
    rules = call("rules", model=model, min_confidence=0.5, min_lift=1.3)
    found = rules_of(model, rules, ["support", "confidence", "lift", "leverage", "conviction"])
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(list(found.values()), [expected[sides] for sides in found], rtol=1e-12)
    assert (np.diff(np.asarray(rules.lift)) <= 0).all()
    assert list(zip(rules.antecedent, rules.consequent, strict=True)) == [
        tuple(", ".join(map(str, side)) for side in sides) for sides in found
    ]


@pytest.mark.filterwarnings("default")
def test_against_mlxtend(call):
    theirs, pd = pytest.importorskip("mlxtend.frequent_patterns"), pytest.importorskip("pandas")
    table, model = theirs.apriori(pd.DataFrame(HELD), 0.04), call("apriori", transactions=HELD, min_support=0.04)
    assert counts_of(model) == {tuple(sorted(row.itemsets)): round(row.support * 203) for row in table.itertuples()}
    measures = ["support", "confidence", "lift", "leverage", "conviction"]
    found = rules_of(model, call("rules", model=model, min_confidence=0.617), measures)
    expected = theirs.association_rules(table, 203, min_threshold=0.617)
    sides = [(tuple(sorted(row.antecedents)), tuple(sorted(row.consequents))) for row in expected.itertuples()]
    assert found.keys() == set(sides)
    np.testing.assert_allclose([found[own] for own in sides], expected[measures], rtol=1e-9)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("bread,whole milk\nbread\ncrème,eggs,whole milk\n", {}),
        ("\ufeffbread;whole milk;\r\n\r\nbread;;\r\n;;\r\ncrème;eggs;whole milk", {}),
        ("# till 4, Monday\rbread\twhole milk\rbread\rcrème\teggs\twhole milk\r", {}),
        (' "bread" , "whole milk"\t\nbread\u00a0\nwhole milk, eggs, crème\n', {}),
        ('bread  "whole milk" \nbread\ncrème eggs "whole milk"\n', {}),
        ("sep=/\nbread/whole\u00a0milk\nbread\ncrème/eggs/whole milk\n", {}),
        ("Sales, May\nbread/whole milk\nbread\ncrème/eggs/whole milk\n", {"skip": 1, "delimiter": "/"}),
        ("id,item\n7,bread\n2,bread\n9,eggs\n7,whole milk\n9,crème\n9,whole milk\n", {"skip": 1, "layout": "pairs"}),
    ],
)
def test_files_as_people_save_them(content, options):
    assert read(content, **options) == CLEAN


def test_names_come_from_a_file_or_the_caller(call):
    read("b a\nb\n")
    for inputs in ({"transactions": kiln.load("t.dat")}, {"transactions": np.tri(2)[::-1, ::-1], "names": ["a", "b"]}):
        assert list(call("apriori", **inputs).table.itemset) == ["a", "b", "a, b"]


def test_quotes_and_the_order_of_names():
    assert read('"nuts, salted";12" pizza\n"a ""b""";10;9\n') == [{"nuts, salted", '12" pizza'}, {'a "b"', "10", "9"}]
    assert list(kiln.load("t.dat").names) == ["9", "10", '12" pizza', 'a "b"', "nuts, salted"]


def test_doubtful_files_get_a_warning():
    with pytest.warns(RuntimeWarning, match="line 1 shares no item with another.*skip"):
        assert len(read("first,second\n" + "a,b\n" * 10)) == 11
    with pytest.warns(RuntimeWarning, match="line 2 repeats an item"):
        assert read("a b\nb a b\n") == [{"a", "b"}] * 2
    with pytest.warns(RuntimeWarning, match="and 'tea' count as different items"):
        assert read("tea\nTea.\n") == [{"tea"}, {"Tea."}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("\n\n", {}, "has no transactions"),
        ("a,b\nc;d\n", {}, ":2: a semicolon comes after a comma"),
        ('a,b\n"c,d\n', {}, ":2: a quote is not closed"),
        ('a,"b"c\n', {}, ":1: 'c' follows a closing quote"),
        ("1,a\n2,b,3\n", {"layout": "pairs"}, ":2: a pair is a transaction and an item, but this has 3 cells"),
        ("a b\n", {"delimiter": "ab"}, "delimiter must be one character"),
        ("a b\n".encode("utf-16"), {}, "UTF-8"),
        ("crème\n".encode("latin-1"), {}, "UTF-8"),
    ],
)
def test_wrong_files(content, options, message):
    with pytest.raises(kiln.Error, match=f"t.dat.*{re.escape(message)}"):
        read(content, **options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"transactions": np.array([[0, 1], [2, 1]])}, "row 1, column 0 is 2"),
        ({"transactions": np.array([[0, np.nan]])}, "row 0, column 1 is nan"),
        ({"transactions": scipy.sparse.csr_array([[0, 3]])}, "row 0, column 1 is 3"),
        ({"transactions": np.ones(3)}, "this has shape (3,)"),
        ({"transactions": np.ones((0, 3))}, "there are no transactions"),
        ({"transactions": ["a", "b"]}, "transaction 0 must be a list"),
        ({"transactions": [["a", 0.5]]}, "transaction 0 holds 0.5"),
        ({"transactions": "a b"}, "must be what itemsets.read gives"),
        ({"transactions": HELD, "names": ["a"]}, "a text for each of the 12 columns"),
        ({"transactions": HELD, "min_support": 0}, "min_support must be above 0"),
        ({"transactions": HELD, "min_support": 5}, "'min_support' must be at most 1"),
        ({"transactions": np.ones((3, 60)), "max_itemsets": 5000}, "more than 5000 itemsets of up to 3 items"),
    ],
)
def test_wrong_input(inputs, message, call):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        call("apriori", **inputs)


def test_wrong_models(call):
    model = call("apriori", transactions=np.ones((3, 3), bool))

    def without(row):
        counts = np.delete(np.asarray(model.table["count"]), row)
        return model | {"members": np.delete(np.asarray(model.members), row, 0), "table": {"count": counts}}

    for wrong, message in [
        ({"table": 1}, "must be what itemsets.apriori gave"),
        (model | {"version": 2}, "has version 2"),
        (without(0), "row 2 of the model's members"),
        (without(5), "lacks a subset of its row 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            call("rules", model=wrong)
    with pytest.raises(kiln.Error, match="more than 11 rules"):
        call("rules", model=model, max_rules=11)
    assert len(call("rules", model=model, max_rules=12).antecedent) == 12


def test_the_command(compiling_device):
    Path("t.csv").write_text("a,b\na,b,c\na\nc\n")
    kiln_command("call", "itemsets.read", "path=t.csv", "-o", "t.npz")
    on_device = ("--device", compiling_device)
    kiln_command("call", "itemsets.apriori", "transactions=t.npz", "min_support=0.5", "-o", "m.npz", *on_device)
    kiln_command("call", "itemsets.rules", "model=m.npz", "-o", "r.csv", *on_device)
    assert Path("r.csv").read_text().splitlines()[1].startswith("b,a,0.5,1,1.33")
    assert "missing.csv" in refused("call", "itemsets.read", "path=missing.csv")


def test_the_sample(compiling_device):
    kiln.run(ROOT / "samples/itemsets.yaml", device=compiling_device)
    baskets = [line.split(",") for line in (ROOT / "samples/data/groceries.basket").read_text().splitlines()]
    rows = csv.DictReader(Path("itemsets.csv").read_text().splitlines())
    assert {tuple(row["itemset"].split(", ")): int(row["count"]) for row in rows} == brute_force(baskets, 0.03, 5)
    assert '"beans, salsa",tortillas,' in Path("rules.csv").read_text()
    assert drawn_share("rules.png") > 0.003
