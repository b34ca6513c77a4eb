"""Points the tests at a build: the folder that NNC_BUILD names, or build/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NNC_BUILD") or Path(__file__).resolve().parent.parent / "build").resolve()
sys.path.insert(0, str(BUILD / "python"))
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports usage unless told not to


@pytest.fixture(scope="session")
def build():
    assert (BUILD / "nnc").exists(), f"{BUILD} holds no build: run make, or set NNC_BUILD"
    return BUILD


@pytest.fixture(scope="session")
def cli(build):
    """Runs the command, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, text=True, **options):
        command = [build / "nnc", *arguments]
        done = subprocess.run(command, capture_output=True, text=text, check=False, timeout=600, **options)
        assert done.returncode == status, done.stderr
        return done

    return run
