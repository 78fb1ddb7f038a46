"""Builds the test programs, runs lockbpf on them and reads its reports."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
LOCKBPF = os.environ.get("LOCKBPF", str(ROOT / "build" / "lockbpf"))
BUILT = Path(tempfile.mkdtemp(prefix="lockbpf-tests-"))
BUILT.chmod(0o755)

COMPILERS = {".c": "gcc", ".cc": "g++"}


def remove_built_programs():
    shutil.rmtree(BUILT, ignore_errors=True)


def skip(reason):
    """Skips the test; in CI, where every feature is promised, fails it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            skip(f"{program} is not installed")


@functools.cache
def build(source, *flags, compiler=None):
    """Compiles tests/programs/SOURCE as stock binaries are: optimised, with no frame pointers."""
    path = PROGRAMS / source
    output = Path(tempfile.mkdtemp(dir=BUILT)) / path.stem
    output.parent.chmod(0o755)
    subprocess.run([compiler or COMPILERS[path.suffix], "-O2", "-g", "-fomit-frame-pointer",
                    "-pthread", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", f"-I{PROGRAMS}",
                    "-o", output, path, *flags], check=True)
    return output


def lockbpf(*arguments, status=0, timeout=60, text=True, **options):
    """Runs lockbpf and checks its exit status: a number, a tuple of them, or None for any."""
    done = subprocess.run([LOCKBPF, *map(str, arguments)], capture_output=True, text=text,
                          timeout=timeout, check=False, **options)
    if status is not None:
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
    return done


def report(*arguments, status=(0, 3), **options):
    """The JSON report of `lockbpf report ARGUMENTS`."""
    return json.loads(lockbpf("report", "-f", "json", *arguments, status=status, **options).stdout)


def trace(*arguments, status=(0, 3), **options):
    """The JSON report of a live trace."""
    return json.loads(lockbpf("-f", "json", *arguments, status=status, **options).stdout)


def lock_named(result, name):
    matches = [lock for lock in result["locks"] if lock["name"] == name]
    assert len(matches) == 1, [lock["name"] for lock in result["locks"]]
    return matches[0]


def most_blamed(result):
    """The first row of `contention`, apart from the time that a woken waiter had no CPU."""
    return next(row for row in result["contention"] if row["holder_site"] != "none")


def functions(stack):
    return [frame["function"] for frame in stack or []]
