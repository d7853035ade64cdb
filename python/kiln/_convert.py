"""The conversions that need not be quick."""

import importlib
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kiln import _kiln


class Record(dict[str, Any]):
    """Named values, read as `record["name"]` or `record.name`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the record has no field {name!r}; it has {', '.join(self)}") from None


class Function(_kiln.Formula):
    """A formula, to be called with NumPy, CuPy, PyTorch or JAX arrays. `entry` picks one of several defs."""

    def __init__(self, source: str, entry: str = "") -> None:
        super().__init__(source, entry)

    @staticmethod
    def from_file(path: str | PathLike[str], entry: str = "") -> "Function":
        """Reads a .kiln file."""
        return wrap_function(_kiln.Formula._from_file(path, entry))

    def __repr__(self) -> str:
        return f"kiln.Function({self.source!r})"


def wrap_function(formula: _kiln.Formula) -> Function:
    function = Function.__new__(Function)
    _kiln.Formula.__init__(function, formula)
    return function


def simplify(value: Any) -> tuple[str, Any]:
    """What kind of thing `value` is, and the same in forms that the binding takes."""
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        return "csr", (matrix.data, matrix.indices, matrix.indptr, tuple(map(int, matrix.shape)))
    if isinstance(value, PathLike):
        return "text", value.__fspath__()
    if isinstance(value, np.ma.MaskedArray) or not (isinstance(value, complex | range) or hasattr(value, "__array__")):
        advice = "; pass a formula as a kiln.Function" if callable(value) else ""
        raise TypeError(f"kiln cannot take a {type(value).__name__}{advice}")
    array = np.asarray(value)
    is_text = array.dtype.kind in "UT" or (
        array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat)
    )
    if is_text and array.ndim == 1:
        return "texts", array.tolist()
    if array.dtype.name == "bfloat16":
        return "bfloat16", array.view(np.uint16)
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"kiln has no dtype {array.dtype}")
    if not (array.dtype.isnative and array.flags.aligned and array.flags.c_contiguous and array.flags.writeable):
        array = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return ("scalar" if array.ndim == 0 else "array"), array


def to_numpy(array: _kiln.Array, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    # NumPy has no bfloat16, and float32 holds it exactly.
    if array.dtype == "bfloat16" or array.device != "cpu":
        if copy is False:
            raise ValueError(f"an array of {array.dtype} on {array.device} must be copied for NumPy")
        if array.dtype == "bfloat16":
            array = Function("lambda x: x.astype(float32)")(array)
    return np.asarray(np.from_dlpack(array, device="cpu"), dtype=dtype, copy=copy)


def to_scipy(parts: dict[str, Any]) -> Any:
    arrays = tuple(np.asarray(parts[name]) for name in ("data", "indices", "indptr"))
    return importlib.import_module("scipy.sparse").csr_array(arrays, shape=parts["shape"])
