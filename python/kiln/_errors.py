"""kiln's errors, each also the built-in exception that fits it."""

import builtins


class Error(Exception):
    """Anything that kiln raises. `line` and `column` count from 1, and are 0 for an error with no place."""

    line = 0
    column = 0


class SyntaxError(Error, builtins.SyntaxError): ...


class NameError(Error, builtins.NameError): ...


class TypeError(Error, builtins.TypeError): ...


class ValueError(Error, builtins.ValueError): ...


class IndexError(Error, builtins.IndexError): ...


class OSError(Error, builtins.OSError): ...


class MemoryError(Error, builtins.MemoryError): ...


class RuntimeError(Error, builtins.RuntimeError): ...


# By kiln_error_kind.
_CLASSES: dict[int, type[Error]] = {
    1: SyntaxError,
    2: NameError,
    3: TypeError,
    4: ValueError,
    5: IndexError,
    6: OSError,
    8: ValueError,
    32: MemoryError,
    34: OSError,
}


def make_error(kind: int, message: bytes, line: int, column: int) -> Error:
    error = _CLASSES.get(kind, RuntimeError)(message.decode(errors="replace"))
    error.line, error.column = line, column
    return error
