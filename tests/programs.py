"""Building and running the tests' C programs."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nnc

ROOT = Path(__file__).resolve().parent.parent
FULL = bool(os.environ.get("NNC_TEST_FULL"))


def unsanitized(**variables):
    """An environment without the sanitizer that Python may have been given."""
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"} | variables


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def output_of(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, **{"env": unsanitized(), **options}
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_the_runtime(source, program, *flags):
    """Compiles the runtime's sources into the program, so that the flags apply to both."""
    common = ["-std=c11", "-O1", "-g", "-D_GNU_SOURCE", '-DNNC_VERSION="0"', f"-I{ROOT}", *flags]
    output_of(
        "gcc", *common, ROOT / source, *(ROOT / "runtime").rglob("*.c"), "-lm", "-pthread", "-o", program
    )
    return program


def through_pipes(command, feed, like):
    """Runs pipe_model, and returns outputs with the types and shapes of `like`."""
    data = b"".join(array.tobytes() for array in feed.values())
    done = subprocess.run(command, input=data, capture_output=True, check=False, env=unsanitized())
    if done.returncode:
        raise nnc.Error(done.stderr.decode() or f"status {done.returncode}")
    parts = np.split(
        np.frombuffer(done.stdout, np.uint8), np.cumsum([y.nbytes for y in like[:-1]], dtype=int)
    )
    return [part.view(y.dtype).reshape(y.shape) for part, y in zip(parts, like, strict=True)]
