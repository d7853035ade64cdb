"""Times new, random formulas from text to first result, with a cache that starts empty. It checks no result."""

import argparse
import os
import random
import statistics
import tempfile
import time

FORMS = ("({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} if x > y else {})")
FUNCTIONS = ("sin", "cos", "tanh", "exp", "log", "sqrt", "arctan", "erf", "log1p")


def arithmetic(depth: int) -> str:
    if depth == 0:
        return random.choice(("x", "y", f"{random.uniform(1, 2):.5f}"))
    return random.choice(FORMS).format(arithmetic(depth - 1), arithmetic(depth - 1))


def median_milliseconds(terms: list[str], size: int, device: str) -> float:
    import kiln

    x, y = (kiln.eval("uniform(0.1, 1, n)", n=size, device=device, dtype="float32") for _ in range(2))
    seconds = []
    for term in terms:
        start = time.perf_counter()
        kiln.Function(f"lambda x, y: {term} + {arithmetic(3)}")(x, y)
        kiln.synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    random.seed(0)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KILN_CACHE_DIR"] = cache
        for what, terms, size in (
            ("arithmetic and conditions, on 1,024 elements", ["x"] * 41, 1024),
            ("with a function that the cache has not seen", [f"{name}(x)" for name in FUNCTIONS], 1024),
            ("arithmetic and conditions, on a million", ["x"] * 11, 10**6),
        ):
            print(f"{what}: {median_milliseconds(terms, size, device):.0f} ms")


if __name__ == "__main__":
    main()
