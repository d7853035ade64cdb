"""The samples that use the language alone."""

import math

import kiln
import numpy as np
import pytest
from pictures import drawn_share
from PIL import Image
from scipy import integrate, ndimage, stats
from shell import ROOT

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(22)


@pytest.fixture
def call(compiling_device):
    def call(sample, name, *arguments, **options):
        function = kiln.Function.from_file(ROOT / f"samples/{sample}.kiln", name)
        return function(*arguments, device=compiling_device, **options)

    return call


@pytest.fixture
def run(compiling_device):
    return lambda sample, **params: kiln.run(ROOT / f"samples/{sample}.yaml", params, device=compiling_device)


def picture(path):
    return np.asarray(Image.open(path))


def first_hit(origin, direction, spheres):
    hits = []
    for sphere in spheres:
        offset = origin - sphere[:3]
        b, c = 2 * offset @ direction, offset @ offset - sphere[3] ** 2
        if b * b >= 4 * c and (t := (-b - math.sqrt(b * b - 4 * c)) / 2) > 1e-9:
            hits.append((t, tuple(sphere)))
    return min(hits, default=None)


def traced(origin, direction, spheres, bounces):
    """By recursion and the quadratic formula."""
    if bounces == 0:
        return np.zeros(3)
    if not (hit := first_hit(origin, direction, spheres)):
        return np.array([np.interp(direction[1], [0, 1], ends) for ends in ((0.8, 0.1), (0.88, 0.3), (1, 0.9))])
    sun, point, (*centre, radius, red, green, blue, mirror) = (-0.48, 0.8, -0.36), origin + hit[0] * direction, hit[1]
    normal = (point - centre) / radius
    bounced = direction - 2 * (direction @ normal) * normal
    colour = (1 - mirror) * np.array([red, green, blue])
    seen = 0.15 * colour + mirror * traced(point, bounced, spheres, bounces - 1)
    if normal @ sun > 0 and not first_hit(point, np.array(sun), spheres):
        seen += 0.85 * (normal @ sun) * colour + max(bounced @ sun, 0) ** 64
    return seen


def test_the_ray_tracer(call, run):
    places = [[0, -50, 0, 50], [-1, 1, 0, 1], [1.2, 0.7, -1, 0.7], [0, 2.5, 1, 0.5]]
    spheres = np.hstack((places, rng.uniform(0.2, 0.9, (4, 4))))
    rays = [np.array([(x - 15.5) / 32, (9.5 - y) / 32 - 0.14, 1]) for y, x in np.ndindex(20, 32)]
    expected = [traced(np.array([0, 1.7, -6.5]), ray / np.linalg.norm(ray), spheres, 4) for ray in rays]
    np.testing.assert_allclose(call("raytracer", "render", spheres, 32, 20, 4), np.reshape(expected, (20, 32, 3)))
    run("raytracer", width=64, height=40)
    assert picture("spheres.png")[20, [14, 51]].argmax(1).tolist() == [0, 2]


@pytest.mark.parametrize(("shape", "sigma"), [((37, 50), 1.3), ((9, 21, 3), 4), ((20, 20), 0.1)])
def test_the_blur_against_scipy(shape, sigma, call):
    x = rng.uniform(size=shape)
    np.testing.assert_allclose(call("blur", "blur", x, sigma), ndimage.gaussian_filter(x, sigma, axes=(0, 1)))


def test_the_blur_sample(run):
    run("blur", sigma=2)
    expected = ndimage.gaussian_filter(np.float64(picture("sharp.png")), 2, axes=(0, 1))
    np.testing.assert_allclose(picture("blurred.png"), expected, atol=0.501)
    with pytest.raises(kiln.Error, match="sigma must be above 0"):
        run("blur", sigma=0)


def test_mandelbrot(call, run):
    def escape_time(c):
        z = 0
        for steps in range(1, 60):
            if abs(z := z * z + c) > 16:
                return steps + 1 - math.log2(math.log(abs(z), 16))
        return 60

    c = rng.uniform(-2, 0.6, 500) + 1j * rng.uniform(-1.2, 1.2, 500)
    np.testing.assert_allclose(call("mandelbrot", "escape_time", c, 60), [escape_time(one) for one in c], rtol=1e-7)
    assert float(run("mandelbrot", width=480, height=300, limit=2000).area) == pytest.approx(1.5066, rel=0.015)
    assert picture("mandelbrot.png")[150, [0, 300]].any(1).tolist() == [True, False]


def test_black_scholes_against_the_integral_of_its_payoff(call):
    def price(spot, strike, years, side):
        def paid(z):
            return side * (spot * math.exp(0.03 * years + 0.2 * years**0.5 * z) - strike) * math.exp(-z * z / 2)

        kink = (math.log(strike / spot) - 0.03 * years) / (0.2 * years**0.5)
        return side * math.exp(-0.05 * years) * integrate.quad(paid, kink, side * 20)[0] / math.tau**0.5

    options = rng.uniform((50, 50, 0.1), (150, 150, 2), (20, 3))
    expected = [[price(*option, side) for option in options] for side in (1, -1)]
    np.testing.assert_allclose(call("black-scholes", "black_scholes", *options.T, 0.05, 0.2), expected, atol=1e-8)


def test_the_black_scholes_sample(run):
    printed = run("black-scholes", options=400_000)
    spot, strike, years = rng.uniform((50, 50, 0.1), (150, 150, 2), (400_000, 3)).T
    delta = stats.norm.cdf((np.log(spot / strike) + 0.07 * years) / (0.2 * np.sqrt(years)))
    assert float(printed["mean(delta)"]) == pytest.approx(delta.mean(), abs=0.005)
    parity = np.mean(spot - strike * np.exp(-0.05 * years))
    assert float(printed["mean(call)"]) - float(printed["mean(put)"]) == pytest.approx(parity, abs=0.5)
    assert drawn_share("deltas.png") > 0.02


def snake(shape):
    """One cluster, as long as can be."""
    row, column = np.indices(shape)
    return (row % 2 == 0) | (column == np.where(row % 4 == 1, shape[1] - 1, 0))


@pytest.mark.parametrize("share", [0, 0.3, 0.59, 0.9, None])
def test_clusters_against_scipy(share, call):
    active = snake((41, 50))[::-1].copy() if share is None else rng.uniform(size=(41, 50)) < share
    cells, (numbers, count) = np.arange(active.size).reshape(active.shape), ndimage.label(active)
    firsts = np.append(0, ndimage.minimum(cells, numbers, np.arange(1, count + 1)))
    np.testing.assert_array_equal(call("market", "clusters", active), np.where(active, firsts[numbers], cells))


def test_a_day_of_trading(call):
    before, luck = rng.integers(-1, 2, (41, 50), np.int8), rng.uniform(size=(3, 41, 50))
    company = ndimage.convolve(np.abs(before), [[0, 1, 0], [1, 0, 1], [0, 1, 0]], mode="constant")
    stays, comes = luck[0] < 0.8 ** (4 - company), luck[0] >= 0.99 * 0.9**company
    (numbers, count), after, demand = ndimage.label(np.where(before, stays, comes)), np.zeros_like(before), 0
    for number in range(1, count + 1):
        members = numbers == number
        lean = 3 * (2 * luck[1][members][0] - 1) * before[members].mean()
        after[members] = np.where(luck[2][members] < (1 + np.tanh(lean)) / 2, 1, -1)
        demand += members.sum() * after[members].sum()
    stance, change = call("market", "trade", before, luck, 0.01, 0.1, 0.2, 3, 100)
    np.testing.assert_array_equal(stance, after)
    assert float(change) == pytest.approx(demand / (100 * before.size))


def test_the_market_has_fat_tails_and_wild_spells(call, run):
    x = rng.normal(size=200).cumsum()
    products = np.correlate(x - x.mean(), x - x.mean(), "full")[199:]
    np.testing.assert_allclose(call("market", "autocorrelation", x, 30), products[:30] / products[0])
    printed = run("market", side=48, days=3000)
    of_returns, of_sizes = np.asarray(printed["memory[1]"])
    assert float(printed.kurtosis) > 5
    assert abs(of_returns) < 0.15 < of_sizes
    for name in ("traders", "price", "returns", "autocorrelation"):
        assert drawn_share(f"market-{name}.png") > 0.002
