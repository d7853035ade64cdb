"""Runs the programs of the build tree that the package under test came from."""

import subprocess
import sys
import textwrap
from pathlib import Path

import kiln

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(kiln.__file__).resolve().parents[2]
BIN = BUILD / "bin"


def finished(arguments, status):
    done = subprocess.run([BIN / "kiln", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def kiln_command(*arguments):
    return finished(arguments, 0).stdout


def python_program(source, **options):
    """Starts a fresh interpreter, whose output is text in pipes."""
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(source)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def printed_by(source, **options):
    program = python_program(source, **options)
    printed, errors = program.communicate(timeout=300)
    assert (program.returncode, errors) == (0, "")
    return printed


def refused(*arguments):
    """The message of a command whose input is wrong."""
    done = finished(arguments, 2)
    assert not done.stdout
    return done.stderr
