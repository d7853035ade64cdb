"""The GPU's rows, against PyTorch (eager and compiled), CuPy and JAX. kiln is given PyTorch's tensors."""

import gc
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import common_rows
import cupy
import formulas
import jax
import jax.numpy as jnp
import kiln
import measure
import torch
from measure import Case, Row, Work

summary = statistics.median

OPTIONS_KERNEL = cupy.ElementwiseKernel(
    "float32 s, float32 k, float32 t, float32 r, float32 v",
    "float32 call, float32 put",
    """const float spread = v * sqrtf(t), d1 = (logf(s / k) + (r + v * v / 2) * t) / spread, strike = k * expf(-r * t);
    call = s * normcdff(d1) - strike * normcdff(d1 - spread);
    put = call - s + strike;""",
)


def branch_kernel(product: str = "y") -> Any:
    body = f"first = x > y ? x + {product} : x * y; second = x > y ? x - y : x / y;"
    return cupy.ElementwiseKernel("T x, T y", "T first, T second", body)


def wait(result: Any) -> None:
    first = result[0] if isinstance(result, tuple) else result
    if isinstance(first, jax.Array):
        jax.block_until_ready(result)
    else:
        cupy.cuda.runtime.deviceSynchronize()


def release_memory() -> None:
    """The peers' pools would keep it from one another."""
    gc.collect()
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def uniform(low: float, high: float, *shape: int) -> Any:
    return torch.empty(shape, device="cuda").uniform_(low, high)


def copy_rate() -> float:
    source = uniform(0, 1, 2**28)
    return float(2 * source.nbytes / summary(measure.timings(source.clone, wait)))


def error_against(expected: Callable[[], Any], rows: slice = slice(None)) -> Callable[[Any], float]:
    def error(result: Any) -> float:
        wanted = expected()
        pairs = zip(result, wanted, strict=True) if isinstance(wanted, tuple) else [(result, wanted)]
        errors = [(torch.from_dlpack(part)[rows] - exact).abs().max() / exact.abs().max() for part, exact in pairs]
        return float(torch.stack(errors).max())

    return error


def peers_for(function: Callable[..., Any], *arrays: Any, eager: bool = True) -> dict[str, Work]:
    """`function` takes an array library, and then the arrays in that library's form."""
    torch.compiler.reset()
    compiled = torch.compile(lambda *given: function(torch, *given), dynamic=False)
    jitted = jax.jit(lambda *given: function(jnp, *given))
    on_jax, on_cupy = [jnp.from_dlpack(array) for array in arrays], [cupy.from_dlpack(array) for array in arrays]
    peers: dict[str, Work] = {"torch.compile": lambda: compiled(*arrays), "JAX": lambda: jitted(*on_jax)}
    if eager:
        peers |= {"PyTorch": lambda: function(torch, *arrays), "CuPy": lambda: function(cupy, *on_cupy)}
    return peers


def simple(formula: str, function: Callable[..., Any], x: Any, passes: float, tolerance: float = 1e-6) -> Case:
    """A row of one input, which it must move `passes` times over."""
    compiled = kiln.Function(formula)
    error = error_against(lambda: function(torch, x.double()))
    return Case(lambda: compiled(x), peers_for(function, x), error, tolerance, x.numel(), int(passes * x.nbytes))


def branch(odd: bool, dtype: Any = torch.float32) -> Case:
    n = 8191 if odd else 8192
    x, y = uniform(-1, 1, n, n).to(dtype), uniform(0.1, 1, n).to(dtype)
    function, kernel, on_cupy = (
        kiln.Function(formulas.BRANCH),
        branch_kernel(),
        (cupy.from_dlpack(x), cupy.from_dlpack(y)),
    )
    peers = peers_for(formulas.branch, x, y) | {"CuPy": lambda: kernel(*on_cupy)}
    error = error_against(lambda: formulas.branch(torch, x.double(), y.double()))
    return Case(lambda: function(x, y), peers, error, torch.finfo(dtype).eps, n * n, 3 * x.nbytes)


def options(odd: bool, text: str = formulas.OPTIONS) -> Case:
    n = 3_999_997 if odd else 4_000_000
    arrays = uniform(50, 150, n), uniform(50, 150, n), uniform(0.1, 2, n)
    scalars = formulas.RATE, formulas.VOLATILITY

    def price(xp: Any, *given: Any) -> Any:
        erfc = torch.erfc if xp is torch else jax.lax.erfc
        return formulas.options(xp, lambda d: erfc(d * -(0.5**0.5)) / 2, *given)

    function, on_cupy = kiln.Function(text), [cupy.from_dlpack(array) for array in arrays]
    peers = peers_for(price, *arrays, eager=False) | {"CuPy": lambda: OPTIONS_KERNEL(*on_cupy, *scalars)}
    error = error_against(lambda: price(torch, *(array.double() for array in arrays)))
    return Case(lambda: function(*arrays, *scalars), peers, error, 2e-6, n, 20 * n)


def call_from_python(odd: bool) -> Case:
    x, y = (uniform(0, 1, 1021 if odd else 1024) for _ in range(2))
    function = kiln.Function(formulas.ADD)
    peers = peers_for(lambda _, x, y: x + y, x, y) | {"PyTorch": lambda: x + y}
    error = error_against(lambda: x.double() + y)
    return Case(lambda: function(x, y), peers, error, 1e-6, work=1, batch=2000, stays_on_one_core=True)


def call_from_cpp(odd: bool) -> Case:
    program = Path(kiln.__file__).parents[2] / "bin" / "bench_call"
    case = call_from_python(odd)
    case.timed_elsewhere = lambda: float(subprocess.check_output([program, "cuda", "1021" if odd else "1024"]))
    return case


def new_formula(odd: bool) -> Case:
    x, y = (kiln.eval("uniform(0.1, 1, n)", n=1021 if odd else 1024, device="cuda", dtype="float32") for _ in range(2))
    on_cupy = cupy.from_dlpack(x), cupy.from_dlpack(y)
    return common_rows.new_formula(x, y, {"CuPy": lambda constant: branch_kernel(f"y * {constant}f")(*on_cupy)})


def sum_sqrt(odd: bool) -> Case:
    n = 9_999_991 if odd else 10_000_000
    torch.compiler.reset()

    def by_torch() -> Any:
        return torch.linspace(0, 100, n, device="cuda").sqrt_().sum()

    compiled, jitted = torch.compile(by_torch), jax.jit(lambda stop: jnp.sqrt(jnp.linspace(0, stop, n)).sum())
    stop = jnp.float32(100)
    peers: dict[str, Work] = {
        "PyTorch": lambda: by_torch().item(),
        "torch.compile": lambda: compiled().item(),
        "CuPy": lambda: float(cupy.sqrt(cupy.linspace(0, 100, n, dtype="float32")).sum()),
        "JAX": lambda: float(jitted(stop)),
    }
    return common_rows.sum_sqrt(n, "cuda", peers)


def random_walk(odd: bool) -> Case:
    n = 999_983 if odd else 1_000_000
    torch.compiler.reset()

    def by_torch() -> Any:
        return torch.cumsum(torch.randint(0, 2, (n,), device="cuda") * 2 - 1, 0)

    jitted, key = jax.jit(lambda key: jnp.cumsum(jax.random.rademacher(key, (n,)))), jax.random.key(0)
    peers: dict[str, Work] = {
        "PyTorch": by_torch,
        "torch.compile": torch.compile(by_torch),
        "CuPy": lambda: cupy.cumsum(cupy.random.randint(0, 2, n) * 2 - 1),
        "JAX": lambda: jitted(key),
    }
    return common_rows.random_walk(n, "cuda", peers)


def softmax_by(xp: Any, x: Any) -> Any:
    if xp is not cupy:
        return torch.softmax(x, 1) if xp is torch else jax.nn.softmax(x, 1)
    weights = cupy.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def sort_by(xp: Any, x: Any) -> Any:
    return torch.sort(x).values if xp is torch else xp.sort(x)


def pairwise(odd: bool) -> Case:
    n = 99_991 if odd else 100_000
    x, y, gamma = uniform(-1, 1, n, 3), uniform(-1, 1, n, 3), 2.0
    function = kiln.Function(formulas.PAIRWISE)
    peers = peers_for(lambda xp, x, y: formulas.pairwise(xp, x, y, gamma), x, y, eager=False)
    error = error_against(
        lambda: formulas.pairwise(torch, x[::199].double(), y.double(), gamma), slice(None, None, 199)
    )
    return Case(lambda: function(x, y, gamma), peers, error, 1e-6, n * n)


def nbody(odd: bool) -> Case:
    n = 65_521 if odd else 65_536
    position, mass = uniform(-1, 1, n, 3), uniform(0.5, 1.5, n)

    def forces(xp: Any, position: Any, mass: Any, step: int = 1) -> Any:
        return formulas.nbody(xp, torch.rsqrt if xp is torch else jax.lax.rsqrt, position[::step], position, mass)

    function = kiln.Function(formulas.NBODY)
    error = error_against(lambda: forces(torch, position.double(), mass.double(), 199), slice(None, None, 199))
    return Case(
        lambda: function(position, mass, formulas.SOFTENING),
        peers_for(forces, position, mass, eager=False),
        error,
        2e-6,
        n * n,
    )


ROWS = {
    "branch": Row(0.98, branch),
    "branch16": Row(0.98, lambda odd: branch(odd, torch.float16)),
    "options": Row(1.15, options),
    "options-cpp": Row(1.15, lambda odd: options(odd, formulas.OPTIONS_IN_CPP)),
    "call": Row(2, call_from_cpp),
    "call-python": Row(1, call_from_python),
    "new-formula": Row(1.6, new_formula),
    "sum-sqrt": Row(2.5, sum_sqrt),
    "random-walk": Row(3, random_walk),
    "cumsum": Row(
        1, lambda odd: simple(formulas.CUMSUM, lambda xp, x: xp.cumsum(x, 0), uniform(0, 1, 2**26 - 5 * odd), 2)
    ),
    "softmax": Row(
        0.95, lambda odd: simple(formulas.SOFTMAX, softmax_by, uniform(-3, 3, 16384 - odd, 4096 - 3 * odd), 2)
    ),
    "short-rows": Row(
        0.95,
        lambda odd: simple(formulas.ROW_SUMS, lambda _, x: x.sum(1), uniform(0, 1, 2**24 - 3 * odd, 4 + odd), 1.25),
    ),
    "stencil": Row(
        1,
        lambda odd: simple(
            formulas.STENCIL, lambda _, u: formulas.stencil(u), uniform(0, 1, 8192 - odd, 8192 - odd), 2
        ),
    ),
    "sort": Row(0.95, lambda odd: simple(formulas.SORT, sort_by, uniform(-1, 1, 2**26 - 5 * odd), 0, 0)),
    "pairwise": Row(1.2, pairwise),
    "nbody": Row(5, nbody),
}
