"""The runtime under load, for some seconds; or for ten minutes with NNC_TEST_FULL=1."""

import json
import platform
import subprocess

import numpy as np
import pytest
from fleet_models import TOKENS, tagger
from onnx_models import run_reference
from programs import FULL, output_of, with_the_runtime

import nnc


@pytest.fixture
def arguments(plain_build, tmp_path):
    """The programs bring their own sanitizers, so once is enough."""
    nnc.compile(tagger(), tmp_path / "model.so", compress=True)
    run_reference(tagger(), {"ids": np.arange(TOKENS)[None]})[0].tofile(tmp_path / "answers")
    return tmp_path / "model.so", tmp_path / "answers", tmp_path / "results"


def soak(command, seconds):
    counts = json.loads(output_of(*command, str(seconds)))
    print(counts)
    assert counts["sent"] == counts["answered"] + counts["rejected"]
    assert min(counts["rejected"], counts["hits"], counts["batched"]) > 0
    return counts


def test_sixteen_threads_lose_no_request_and_memory_does_not_grow(arguments, tmp_path):
    program = with_the_runtime("tests/endurance/soak.c", tmp_path / "soak")
    assert soak([program, *arguments], 600 if FULL else 3)["growth"] < 4_000_000


def test_thread_sanitizer_finds_nothing(arguments, tmp_path):
    program = with_the_runtime("tests/endurance/soak.c", tmp_path / "soak", "-fsanitize=thread")
    # Newer kernels randomize more address bits than it expects, and some containers forbid turning that off.
    in_place = ["setarch", platform.machine(), "--addr-no-randomize"]
    is_allowed = subprocess.run([*in_place, "true"], capture_output=True, check=False).returncode == 0
    soak([*(in_place if is_allowed else []), program, *arguments], 60 if FULL else 3)


def test_a_thousand_loads_and_each_failed_allocation_leak_nothing(arguments, tmp_path):
    wraps = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc"
    program = with_the_runtime(
        "tests/endurance/cycles.c",
        tmp_path / "cycles",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        wraps,
    )
    assert int(output_of(program, *arguments)) > 50
