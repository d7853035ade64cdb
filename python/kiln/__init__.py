"""Formulas typed at run time, as fast as hand-written kernels.

Every call takes the options `device`, `dtype`, `precision`, `seed`, `threads` and `timeout` by name. It runs where its
arrays are, unless `device` says otherwise.
"""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from kiln import _kiln
from kiln._convert import Function, Record
from kiln._errors import Error
from kiln._kiln import Array

__all__ = [
    "Array",
    "Error",
    "Function",
    "Record",
    "call",
    "cancel",
    "define",
    "definitions",
    "diagnose",
    "eval",
    "kernel",
    "load",
    "plugins",
    "run",
    "save",
    "stats",
    "synchronize",
]
__version__: str = _kiln.version


def eval(formula: str, /, *arguments: Any, **named: Any) -> Any:
    """Evaluates a formula once. An expression takes its names as keyword arguments."""
    return Function(formula)(*arguments, **named)


def define(name: str, formula: str | Function | None, *, replace_built_in: bool = False) -> None:
    """Makes a function a word of the language. None removes the word."""
    _kiln.define(name, Function(formula) if isinstance(formula, str) else formula, replace_built_in)


def definitions() -> Record:
    """The functions that are not built in, by name."""
    return _kiln.definitions()


def kernel(name: str, declaration: str | Mapping[str, Any]) -> Function:
    """A raw CUDA or C++ kernel, from its declaration as YAML or as a dict."""
    return _kiln.kernel(name, declaration if isinstance(declaration, str) else dict(declaration))


def call(op: str, /, **inputs: Any) -> Record:
    """Calls an op of a plugin, such as "elm.fit". `plugins` lists their inputs."""
    return _kiln.call_op(op, **inputs)


def run(
    pipeline: str | PathLike[str],
    params: Mapping[str, Any] | None = None,
    out: str | PathLike[str] = "",
    **options: Any,
) -> Record:
    """Runs a YAML pipeline, and gives what it prints."""
    return _kiln.run(pipeline, out, dict(params or {}), **options)


def load(path: str | PathLike[str], **options: Any) -> Any:
    """Reads a data file or a saved model, by its extension. It runs no code. `options` are the format's own."""
    return _kiln.load(path, options)


def save(path: str | PathLike[str], value: Any) -> None:
    """Writes a file, by its extension. A .npz holds any value."""
    _kiln.save(path, value)


def plugins() -> tuple[Record, ...]:
    """The manifest of each plugin found."""
    return _kiln.plugins()


def diagnose() -> tuple[Record, ...]:
    """Each device and library: its name, whether it was found, and its version or how to get it."""
    return _kiln.diagnose()


def stats(reset: bool = False) -> Record:
    """Kernels compiled, cache hits, launches, peak bytes and seconds, since the last reset."""
    return _kiln.stats(reset)


def synchronize() -> None:
    """Waits until the devices are idle."""
    _kiln.synchronize()


def cancel() -> None:
    """Ends the calls that other threads have under way. Each raises kiln.Error."""
    _kiln.cancel()
