"""Points the tests at a build, the folder that NNC_BUILD names or build/, and at a target.

With NNC_TEST_TARGET=cuda the suites in FOR_EVERY_TARGET compile for CUDA and run under the stand-in driver,
and with cuda-hardware on the real one. NNC_TEST_ONE_IN=N keeps a fixed sample of each file.

A file with `pytestmark = pytest.mark.cuda` has NVRTC and a driver whatever the target, or else is skipped.
"""

import functools
import math
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("NNC_BUILD") or TESTS.parent / "build").resolve()
sys.path[:0] = [str(BUILD / "python"), str(TESTS / "cuda")]
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports usage unless told not to
os.environ["NNC_CACHE_SIZE"] = "0"  # so that every compile is one; the cache's own tests undo this

import stand_in as stand_ins  # noqa: E402

TARGET = os.environ.get("NNC_TEST_TARGET") or "cpu"
assert TARGET in ("cpu", "cuda", "cuda-hardware"), f"NNC_TEST_TARGET cannot be {TARGET}"
FOR_EVERY_TARGET = [
    "test_compress.py",
    "test_conformance.py",
    "test_control.py",
    "test_equal_weights.py",
    "test_exporters.py",
    "test_*operators.py",
    "test_pitfalls.py",
    "test_prune.py",
    "test_quantized_files.py",
    "test_random_*.py",
    "test_state.py",
]
FORCED_OPTIONS = {}  # for everything that the running file compiles


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: the file's tests need NVRTC and a driver")


def pytest_collection_modifyitems(config, items):
    kept = sample(items, int(os.environ.get("NNC_TEST_ONE_IN") or 1))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
    for item in items:
        if TARGET != "cpu" and not (is_for_every_target(item.path) or item.get_closest_marker("cuda")):
            item.add_marker(pytest.mark.skip("the file is about the CPU alone, or about no target"))


def sample(items, one_in):
    """That share of each file, and the same tests every time."""
    files = {}
    for item in sorted(items, key=lambda item: zlib.crc32(item.name.encode())):
        files.setdefault(item.path, []).append(item)
    return {item for tests in files.values() for item in tests[: math.ceil(len(tests) / one_in)]}


def is_for_every_target(path):
    return any(path.match(pattern) for pattern in FOR_EVERY_TARGET)


@pytest.fixture(scope="session")
def build():
    assert (BUILD / "nnc").exists(), f"{BUILD} holds no build: run make, or set NNC_BUILD"
    return BUILD


@pytest.fixture(scope="session")
def plain_build(build):
    if re.search(r"^NNC_SANITIZE:STRING=.", (build / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("a sanitized build is larger, and needs the sanitizer's runtime")
    return build


@pytest.fixture(scope="session")
def cli(build):
    """Runs the command, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, text=True, **options):
        command = [build / "nnc", *arguments]
        if any(str(argument).endswith(".onnx") for argument in arguments):
            command[2:2] = [f"--{name}={value}" for name, value in FORCED_OPTIONS.items()]
        done = subprocess.run(command, capture_output=True, text=text, check=False, timeout=600, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module", autouse=True)
def cuda_driver(request):
    """Gives a file the driver that it needs, before its own fixtures run: "stand-in", "hardware" or None."""
    retargeted = TARGET != "cpu" and is_for_every_target(request.path)
    if not (retargeted or request.node.get_closest_marker("cuda")):
        yield None
        return
    on_hardware = TARGET == "cuda-hardware"
    if not stand_ins.find_nvrtc() or (stand_ins.obstacle() and not on_hardware):
        pytest.skip(stand_ins.obstacle())
    with pytest.MonkeyPatch.context() as patch:
        variables = stand_ins.hardware_environment() if on_hardware else stand_ins.environment()
        for name, value in variables.items():
            patch.setenv(name, value)
        if not on_hardware:
            stand_ins.StandIn()
        if retargeted:
            import nnc

            patch.setitem(FORCED_OPTIONS, "target", "cuda")
            patch.setattr(nnc, "compile", functools.partial(nnc.compile, **FORCED_OPTIONS))
        yield "hardware" if on_hardware else "stand-in"


@pytest.fixture(autouse=True)
def no_complaints(cuda_driver):
    """Fails a test that the stand-in complained of, even if the error was expected or ignored."""
    if cuda_driver == "stand-in":
        stand_ins.StandIn().reset()
    yield
    if cuda_driver == "stand-in":
        assert stand_ins.StandIn().reset() == ""


@pytest.fixture
def stand_in(cuda_driver, monkeypatch):
    """Its settings, which last for one test, and its counters. reset() takes a complaint that is expected."""
    assert cuda_driver, "the file needs pytestmark = pytest.mark.cuda"
    if cuda_driver == "hardware":
        pytest.skip("needs the stand-in driver")
    return stand_ins.StandIn(monkeypatch.setenv)
