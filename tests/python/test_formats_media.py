"""PNG, JPEG and WAV."""

import struct
import zlib
from pathlib import Path

import kiln
import numpy as np
import pytest
import scipy.io.wavfile
from PIL import Image
from reference import assert_same

NOISE = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
SMOOTH = np.uint8(np.add.outer(np.add.outer(3 * np.arange(20), 2 * np.arange(30)), [0, 60, 120]))


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


@pytest.mark.parametrize("image", [NOISE[..., 0], NOISE[..., :2], NOISE[..., :3], NOISE])
def test_png_both_ways(image):
    Image.fromarray(image).save("in.png")
    kiln.save("out.png", image)
    assert_same((kiln.load("in.png"), pixels("out.png")), (image, image))


@pytest.mark.parametrize(
    ("mode", "options", "loaded"), [("1", {}, "L"), ("P", {}, "RGB"), ("P", {"transparency": 16}, "RGBA")]
)
def test_png_bits_and_palettes_are_expanded(mode, options, loaded):
    Image.fromarray(NOISE[..., :3]).convert(mode).save("a.png", **options)
    with Image.open("a.png") as image:
        assert_same(kiln.load("a.png"), np.array(image.convert(loaded)))


def write_png(height, width, bits, rows, interlaced=False):
    """In RGB, and in forms that Pillow does not write."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, interlaced)]
    chunks += [b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_an_interlaced_png_of_16_bits():
    image = np.uint16(NOISE[..., :3]) * 251
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    write_png(20, 30, 16, [row for y, dy, x, dx in passes for row in image.astype(">u2")[y::dy, x::dx]], True)
    assert_same(kiln.load("a.png"), image)


def test_a_damaged_png():
    write_png(900_000, 900_000, 8, NOISE[..., :3])
    with pytest.raises(OSError, match="claims 900000 x 900000 pixels"):
        kiln.load("a.png")
    write_png(21, 30, 8, NOISE[..., :3])
    with pytest.raises(OSError, match=r"damaged before offset \d+: Not enough image data"):
        kiln.load("a.png")


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([False, True], [0, 255]),
        ([True, True], [255, 255]),
        (np.float16([0.2, 0.6, np.nan]), [51, 153, 0]),
        ([-1.0, 1, 4, np.nan, np.inf, -np.inf], [0, 102, 255, 0, 255, 0]),
        ([-1e308, 1e308], [0, 255]),
        ([10, 11, 15], [0, 51, 255]),
        ([7, 7], [0, 0]),
        ([np.nan, np.nan], [0, 0]),
        ([[0, 2, 10, 1.0], [0, 0, 0, 0.2]], [[0, 51, 255, 255], [0, 0, 0, 51]]),
        ([[0, 2, 10, 255], [0, 0, 0, 100]], [[0, 51, 255, 255], [0, 0, 0, 100]]),
    ],
)
def test_how_numbers_become_pixels(row, expected):
    kiln.save("a.png", np.array([row]))
    assert_same(pixels("a.png"), np.uint8([expected]))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ones(3), r"not \(3,\)"),
        (np.ones((3, 8, 8)), "up to 4 channels"),
        (np.ones((0, 3)), r"not \(0, 3\)"),
        (np.ones((2, 2), complex), "cannot be complex"),
        (np.ones((1, 70_000)), "at most 65500 pixels"),
    ],
)
def test_what_is_no_image(value, message):
    with pytest.raises(ValueError, match=message):
        kiln.save("a.jpg", value)
    assert not list(Path().iterdir())


def test_saving_a_figure():
    kiln.save("a.png", {"kind": "figure", "image": SMOOTH})
    assert_same(pixels("a.png"), SMOOTH)
    with pytest.raises(ValueError, match="this record is not a figure"):
        kiln.save("a.png", {"image": SMOOTH})


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_loading_a_jpeg(mode, progressive):
    Image.fromarray(SMOOTH).convert(mode).save("a.jpeg", progressive=progressive)
    loaded = np.asarray(kiln.load("a.jpeg"))
    with Image.open("a.jpeg") as image:
        np.testing.assert_allclose(loaded, np.array(image.convert("L" if mode == "L" else "RGB"), int), atol=2)
    assert loaded.dtype == np.uint8


def test_a_jpeg_is_laid_over_white():
    kiln.save("grey.jpg", SMOOTH[..., 0])
    kiln.save("faint.jpg", np.dstack([SMOOTH, np.full((20, 30), 51, np.uint8)]))
    np.testing.assert_allclose(pixels("grey.jpg"), SMOOTH[..., 0].astype(int), atol=2)
    np.testing.assert_allclose(pixels("faint.jpg"), 0.2 * SMOOTH + 0.8 * 255, atol=4)


@pytest.mark.parametrize(("side", "message"), [(60_000, "claims 60000 x 60000"), (100, r"damaged near offset \d+")])
def test_a_jpeg_that_claims_more_pixels(side, message):
    Image.fromarray(SMOOTH).save("a.jpg")
    whole = Path("a.jpg").read_bytes()
    Path("a.jpg").write_bytes(whole.replace(struct.pack(">HH", 20, 30), struct.pack(">HH", side, side), 1))
    with pytest.raises(OSError, match=message):
        kiln.load("a.jpg")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.uint8([0, 128, 192]), np.float32([[-1], [0], [0.5]])),
        (np.int16([[-32768, 16384]]), np.float32([[-1, 0.5]])),
        (np.int32([1, -(2**31)]), np.float64([[2.0**-31], [-1]])),
        (np.float32([[0.25, -0.5]]), np.float32([[0.25, -0.5]])),
        (np.float64([0.1]), np.float64([[0.1]])),
        (np.int16([]), np.zeros((0, 1), np.float32)),
    ],
)
def test_loading_a_wav(stored, expected):
    scipy.io.wavfile.write("a.wav", 44100, stored)
    assert_same(kiln.load("a.wav"), {"samples": expected, "rate": 44100}, ulps=0)


def test_a_wav_comes_back_to_the_bit():
    samples = np.arange(-32768, 32768).astype(np.int16).reshape(-1, 2)
    scipy.io.wavfile.write("in.wav", 8000, samples)
    kiln.save("out.wav", kiln.load("in.wav"))
    assert_same(scipy.io.wavfile.read("out.wav"), (8000, samples))


def test_a_wav_from_a_pipe_has_no_length():
    scipy.io.wavfile.write("a.wav", 8000, np.int16([0, 16384]))
    Path("a.wav").write_bytes(Path("a.wav").read_bytes().replace(b"data\4\0\0\0", b"data\xff\xff\xff\xff"))
    assert_same(kiln.load("a.wav").samples, np.float32([[0], [0.5]]))


def test_clipping_warns():
    with pytest.warns(match="clipped 2 of 4 samples .* peak is 3"):
        kiln.save("a.wav", {"samples": np.array([1, 1.5, -3, 0.5]), "rate": 8000.0})
    assert_same(scipy.io.wavfile.read("a.wav"), (8000, np.int16([32767, 32767, -32768, 16384])))


@pytest.mark.parametrize(
    ("sound", "message"),
    [
        ({"samples": np.zeros(3)}, "a record of samples and rate"),
        ({"samples": np.zeros(3), "rate": 0}, "the rate cannot be 0"),
        ({"samples": np.zeros((2, 8000)), "rate": 8000}, "frames x channels"),
        ({"samples": np.int16([1, 2]), "rate": 8000}, "must be floats"),
        ({"samples": np.array([[0, 0], [0, np.nan]]), "rate": 8000}, "NaN in frame 1"),
    ],
)
def test_what_is_no_sound(sound, message):
    with pytest.raises(ValueError, match=message):
        kiln.save("a.wav", sound)
