"""Figures, judged by their pixels."""

import re
import time
from pathlib import Path

import kiln
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, sparse
from scipy.spatial.distance import cdist
from shell import ROOT, kiln_command

pytestmark = pytest.mark.filterwarnings("error")
BLUE, ORANGE, GREEN = (0x24, 0x68, 0xC4), (0xF0, 0x84, 0x18), (0x2C, 0x9C, 0x54)
RULE, GRID, MISSING = (0x8C, 0x94, 0x9E), (0xE8, 0xEB, 0xEF), (0xB8, 0xB0, 0xB0)
COLD, HOT = (0x14, 0x0C, 0x3C), (0xFC, 0xEC, 0x54)
# Of the area, on each side of lines and dots.
MARGIN = 0.04 / 1.08


def draw(op, **inputs):
    return np.asarray(kiln.call("plot." + op, **{"device": "cpu"} | inputs).image)


def near(image, color, tolerance=30):
    channels = zip(np.moveaxis(image, -1, 0).astype(np.int16), np.broadcast_to(np.int16(color), 3), strict=True)
    return np.all([np.abs(channel - level) <= tolerance for channel, level in channels], 0)


def frame(image):
    """The rows and the columns inside the axes."""
    is_rule = near(image, RULE, 0)
    rows, columns = (np.flatnonzero(is_rule.mean(axis) > 0.3) for axis in (1, 0))
    return slice(rows[0] + 1, rows[1]), slice(columns[0] + 1, columns[1])


def area(image):
    return image[frame(image)]


def key(image):
    """What lies to the right of the axes."""
    return image[:, frame(image)[1].stop + 1 :]


def shares(places, length):
    return ((np.asarray(places) + 0.5) / length - MARGIN) / (1 - 2 * MARGIN)


def dots(image, color):
    """From left to right, each dot's x and y as shares of the data's range."""
    mask = near(area(image), color)[::-1]
    labels, count = ndimage.label(mask)
    centres = np.array(ndimage.center_of_mass(mask, labels, range(1, count + 1)))
    return np.array(sorted(shares(centres, mask.shape)[:, ::-1].tolist()))


def bar_heights(image, count):
    mask = near(area(image), BLUE, 0)
    middles = MARGIN + (1 - 2 * MARGIN) * (np.arange(count) + 0.5) / count
    heights = mask.sum(0)[(middles * mask.shape[1]).astype(int)]
    return heights / heights.max()


def test_the_record(device):
    y = kiln.eval("arange(5) ** 2", device=device)
    figure = kiln.call("plot.line", y=y, title="Squares", width=321, height=234, device=device)
    assert (figure.kind, figure.version, figure.title) == ("figure", 1, "Squares")
    image = np.from_dlpack(figure.image)
    assert (image.shape, image.dtype) == ((234, 321, 3), np.uint8)
    np.testing.assert_array_equal(image, draw("line", y=[0, 1, 4, 9, 16], title="Squares", width=321, height=234))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32])
def test_dtypes_and_strides_do_not_matter(dtype):
    z = np.tri(4, 6)
    for op, name in [("line", "y"), ("histogram", "x"), ("heatmap", "z"), ("images", "images")]:
        np.testing.assert_array_equal(draw(op, **{name: np.asfortranarray(z.astype(dtype))}), draw(op, **{name: z}))


def test_a_line_follows_its_function():
    x = np.linspace(0, 1, 5000)
    mask = near(area(draw("line", x=x, y=x**2)), BLUE)[::-1]
    rows, columns = np.nonzero(mask)
    np.testing.assert_allclose(shares(rows, mask.shape[0]), shares(columns, mask.shape[1]) ** 2, atol=0.01)
    assert len(set(columns)) > 0.9 * mask.shape[1]


@pytest.mark.parametrize(
    ("values", "is_log"),
    [
        ([0, 1, 4], False),
        ([-1.6e308, -0.8e308, 1.6e308], False),
        ([0, 5e-324, 2e-323], False),
        ([1, 1 + 2**-52, 1 + 2**-50], False),
        ([1e-2, 1e-1, 1e2], True),
        ([1e-300, 1e-150, 1e300], True),
        ([1e300, 1e300 * (1 + 1e-12), 1e300 * (1 + 4e-12)], True),
    ],
)
def test_dots_lie_in_their_places_at_any_range(values, is_log):
    image = draw("scatter", x=values, y=values[::-1], xlog=is_log, ylog=is_log)
    np.testing.assert_allclose(dots(image, BLUE), [[0, 1], [0.25, 0.25], [1, 0]], atol=0.003)
    assert 3 <= near(area(image)[2], GRID, 0).sum() <= 16
    assert bar_heights(draw("histogram", x=values, bins=2, xlog=is_log), 2) == pytest.approx([1, 0.5], abs=0.01)
    assert near(area(draw("histogram", x=values, xlog=is_log)), BLUE).any()
    cells = area(draw("heatmap", z=[values], colorlog=is_log))
    assert (tuple(cells[0, 0]), tuple(cells[0, -1])) == (COLD, HOT)


def test_ticks_are_round():
    is_grid = near(area(draw("line", x=[3, 97], y=[0, 1]))[2], GRID, 0)
    np.testing.assert_allclose(3 + 94 * shares(np.flatnonzero(is_grid), len(is_grid)), np.arange(0, 101, 10), atol=0.2)


def test_one_point_and_constant_data_are_centred():
    for op in ("line", "scatter"):
        np.testing.assert_allclose(dots(draw(op, x=[0], y=[7.5]), BLUE), [[0.5, 0.5]], atol=0.003)
    np.testing.assert_allclose(dots(draw("line", y=np.full(9, -3e20)), BLUE), [[0.5, 0.5]], atol=0.003)
    assert bar_heights(draw("histogram", x=np.full(9, 0.3)), 3).tolist() == [0, 1, 0]
    assert not np.ptp(area(draw("heatmap", z=np.zeros((90, 90)))), (0, 1)).any()


@pytest.mark.parametrize(("bad", "is_log"), [(np.nan, False), (np.inf, False), (-np.inf, False), (0, True)])
def test_a_point_with_no_place_breaks_the_line(bad, is_log):
    with pytest.warns(RuntimeWarning, match="left out 1 of 5 points"):
        image = draw("line", y=[1, 1, bad, 2, 2], ylog=is_log)
    np.testing.assert_allclose(dots(image, BLUE), [[0.125, 0], [0.875, 1]], atol=0.005)


@pytest.mark.parametrize("values", [np.zeros(0), np.full(3, np.nan)])
def test_nothing_to_draw_gives_empty_axes(values):
    for op, names in [("line", "y"), ("scatter", "xy"), ("histogram", "x")]:
        with pytest.warns(RuntimeWarning, match="no points|left out 3 of 3"):
            assert area(draw(op, **dict.fromkeys(names, values))).min() > 200


def test_series_have_colours_and_a_legend():
    y = np.tile([0, 1, 2], (4, 1))
    image = draw("line", y=y, labels=["a", "b", "c"])
    for color, height in [(BLUE, 0), (ORANGE, 0.5), (GREEN, 1)]:
        np.testing.assert_allclose(dots(image, color), [[0.5, height]], atol=0.005)
        assert near(key(image), color).any()
    assert not near(key(draw("line", y=y[:, 0])), BLUE).any()
    assert near(area(draw("histogram", x=y)), GREEN).any()


def test_classes_by_number_or_by_text():
    points = {"x": [0, 1, 2, 3], "y": [0, 1, 0, 1]}
    image = draw("scatter", **points, color=["pear", "apple", "apple", "pear"])
    np.testing.assert_allclose(dots(image, BLUE), [[1 / 3, 1], [2 / 3, 0]], atol=0.003)
    np.testing.assert_allclose(dots(image, ORANGE), [[0, 0], [1, 1]], atol=0.003)
    np.testing.assert_array_equal(image, draw("scatter", **points, color=[7, -1, -1, 7], labels=["apple", "pear"]))


def test_rare_classes_share_grey():
    image = draw("scatter", x=np.arange(30), y=np.zeros(30), color=[f"class {i}" for i in range(29)] + ["class 28"])
    np.testing.assert_allclose(dots(image, BLUE)[:, 0], [28 / 29, 1], atol=0.003)
    assert ndimage.label(ndimage.binary_erosion(near(area(image), MISSING, 10)))[1] == 19


def test_dots_coloured_by_a_number():
    image = draw("scatter", x=[0, 1, 2], y=[0, 1, 2], color=[0.5, 1.5, 2.5])
    np.testing.assert_allclose([dots(image, COLD)[0], dots(image, HOT)[0]], [[0, 0], [1, 1]], atol=0.003)
    assert np.nonzero(near(key(image), HOT, 3))[0].max() < np.nonzero(near(key(image), COLD, 3))[0].min()


def test_histograms_count_as_numpy_does():
    x = np.random.default_rng(0).normal(size=5000)
    for options in ({"bins": 17}, {"bins": 6, "range": [-1, 2]}):
        counts = np.histogram(x, **options)[0]
        heights = bar_heights(draw("histogram", x=x, **options), len(counts))
        np.testing.assert_allclose(heights, counts / counts.max(), atol=0.005)
    np.testing.assert_allclose(bar_heights(draw("histogram", x=[1, 2, 2, 4]), 4), [0.5, 1, 0, 0.5], atol=0.005)


def test_a_heat_map_s_cells():
    def corners(**options):
        cells = area(draw("heatmap", z=[[0, 1], [np.nan, np.inf]], **options))
        return [tuple(cells[row, column]) for row in (0, -1) for column in (0, -1)]

    assert corners() == corners(x=["a", "b"], y=["c", "d"]) == corners(y=[5, 2]) == [COLD, HOT, MISSING, HOT]
    assert corners(y=[10, 20]) == [MISSING, HOT, COLD, HOT]
    assert corners(colormap="gray", limits=[-1, 4])[:2] == [(51, 51, 51), (102, 102, 102)]
    zero, one = corners(colormap="signed")[:2]
    assert min(zero) > 220
    assert one[0] > 3 * one[2]


def test_cells_that_share_a_pixel_are_averaged():
    checks = np.indices((2000, 2000)).sum(0) % 2
    assert near(area(draw("heatmap", z=checks, colormap="gray", width=300, height=200)), 128, 4).all()


def test_pictures_lie_in_rows():
    colors = np.array([BLUE, ORANGE, GREEN, COLD, HOT], np.uint8)
    pictures = np.broadcast_to(colors[:, None, None], (5, 4, 8, 3))
    image = draw("images", images=pictures, columns=3)
    boxes = [ndimage.find_objects(near(image, color, 0).astype(int))[0] for color in colors]
    tops, lefts = ([box[axis].start for box in boxes] for axis in (0, 1))
    assert tops[0] == tops[1] == tops[2] < tops[3] == tops[4]
    assert lefts[0] == lefts[3] < lefts[1] == lefts[4] < lefts[2]
    height, width, _ = image[boxes[0]].shape
    assert width == 2 * height > 200
    np.testing.assert_array_equal(image, draw("images", images=pictures / 255, columns=3))
    assert len(draw("images", images=pictures, columns=3, labels=list("abcde"))) > len(image)


def test_pictures_share_limits_unless_separate():
    pictures = np.array([[[0, 1]], [[0, 100]]])
    shared, separate = (draw("images", images=pictures, colormap="heat", separate=flag) for flag in (False, True))
    for image, count in [(shared, 1), (separate, 2)]:
        assert ndimage.label(ndimage.binary_erosion(near(image, HOT, 0), iterations=10))[1] == count
    with pytest.warns(RuntimeWarning, match="first 1024 of 1100"):
        assert ndimage.label(near(draw("images", images=np.full((1100, 2, 2, 3), BLUE)), BLUE, 0))[1] == 1024


def test_a_million_points_are_quick_and_keep_their_outlier():
    x, y = np.random.default_rng(0).uniform(size=(2, 10**6))
    y[654_321] = 2
    for op, inputs in [("line", {}), ("line", {"x": x}), ("scatter", {"x": x})]:
        start = time.thread_time()
        image = draw(op, y=y, **inputs)
        assert time.thread_time() - start < 5
        is_blue = area(image)[..., 2].astype(int) - area(image)[..., 0] > 12
        assert shares(np.nonzero(is_blue)[0].min(), len(is_blue)) == pytest.approx(0, abs=0.01)
        assert is_blue[-150:-50, 50:-50].all()


@pytest.mark.parametrize("text", ["<b>&amp;</b>", "$x^2$ %s {0}", "Größe, Ж: 5 €", "a\0b\nc", "x\uffff", "long " * 99])
def test_text_stays_text(text):
    figure = kiln.call("plot.line", y=[0, 1], title=text, xlabel=text, ylabel=text, labels=[text])
    assert figure.title == text
    image = np.asarray(figure.image)
    rows, columns = frame(image)
    for margin in (image[: rows.start - 1], image[rows.stop + 25 :], image[:, :25], key(image)[:, 28:]):
        assert near(margin, 0, 90).any()
    assert columns.stop - columns.start > 450
    assert image[[0, -1]].min() == image[:, [0, -1]].min() == 255


def test_letters_that_the_font_lacks_are_reported():
    with pytest.warns(RuntimeWarning, match="font lacks"):
        assert near(area(draw("line", y=[0, 1], title="\U0010fff0")), BLUE).any()


def test_the_smallest_figure_holds_everything():
    texts = dict.fromkeys(["title", "xlabel", "ylabel", "colorlabel"], "some long words " * 3)
    image = draw("heatmap", z=np.eye(3) * -1e-200, x=["a long name"] * 3, width=200, height=150, **texts)
    assert near(image, HOT, 0).sum() > 200


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("line", {"y": np.zeros((2, 2, 2))}, "a column for each series, but has shape (2, 2, 2)"),
        ("line", {"x": np.zeros(5), "y": np.zeros((2, 5))}, "try y.T"),
        ("line", {"y": np.zeros(3, complex)}, "y is complex"),
        ("line", {"y": ["a", "b"]}, "y must be numbers, not text"),
        ("line", {"y": np.zeros((3, 2)), "labels": ["a"]}, "1 labels for 2 series"),
        ("line", {"y": [1], "width": 10}, "at least 200"),
        ("scatter", {"x": [1, 2], "y": [1, 2, 3]}, "x has shape (2,) and y (3,)"),
        ("scatter", {"x": [1, 2], "y": [1, 2], "color": ["a"]}, "color has 1 values for 2 points"),
        ("scatter", {"x": [1, 2], "y": np.eye(2), "color": [1, 2]}, "with color, y must be a vector"),
        ("scatter", {"x": [1], "y": [1], "color": [0.5], "labels": ["a"]}, "color gives neither"),
        ("histogram", {"x": [1], "range": [2, 1]}, "the lower first"),
        ("histogram", {"x": np.zeros((2, 20_000))}, "give its ravel()"),
        ("heatmap", {"z": [1, 2]}, "z must be a matrix"),
        ("heatmap", {"z": np.zeros((0, 3))}, "has shape (0, 3)"),
        ("heatmap", {"z": sparse.csr_array(np.eye(2))}, "z is sparse"),
        ("heatmap", {"z": np.eye(2), "x": [1, 2, 3]}, "x has 3 values, but z has 2 columns"),
        ("heatmap", {"z": np.eye(2), "limits": [0, 1], "colorlog": True}, "above 0 on a log scale"),
        ("images", {"images": np.zeros((2, 4, 4, 5))}, "has shape (2, 4, 4, 5)"),
        ("images", {"images": np.zeros((900, 4, 4)), "columns": 1}, "do not fit"),
    ],
)
def test_bad_input(op, inputs, message):
    with pytest.raises(kiln.Error, match=re.escape(message)):
        draw(op, **inputs)


def test_the_manual_s_pipeline():
    Path("waves.yaml").write_text((ROOT / "docs/plot.md").read_text().split("```")[1].removeprefix("yaml"))
    kiln_command("run", "waves.yaml", "--device", "cpu")
    assert near(area(np.asarray(Image.open("waves.png"))), ORANGE).sum() > 500


def test_the_map_of_digits_keeps_a_class_together(compiling_device):
    kiln_command("run", ROOT / "samples/elm-map.yaml", "--device", compiling_device)
    zeros = dots(np.asarray(Image.open("digits-map.png")), BLUE)
    assert len(zeros) > 50
    # Scattered at random, a zero's nearest zero would be about 0.06 away.
    assert np.median(np.sort(cdist(zeros, zeros))[:, 1]) < 0.04
