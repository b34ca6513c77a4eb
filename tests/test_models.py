"""A published model against ONNX Runtime. `make check-models` does the same for many more."""

import math

import numpy as np
import pytest
from hub import minilm_file

from bench.engines import TOLERANCE, Setup, compile_model, load_nnc, load_reference, worst_error
from bench.models import MODELS

SIZES = [(1, 1), (2, 13), (1, 67), (5, 4), (1, 6)]


@pytest.fixture(scope="module")
def cases():
    reference = load_reference(Setup(minilm_file("onnx/model.onnx"), threads=1))
    feeds = [MODELS["minilm"].feed({"batch": batch, "seq": length}) for batch, length in SIZES]
    return [(feed, reference(feed)) for feed in feeds]


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_one_minilm_artifact_serves_every_size_and_thread_count(level, cases, tmp_path):
    artifact = tmp_path / "minilm.so"
    compile_model(minilm_file("onnx/model.onnx"), artifact, [level])
    alone, *threaded = (load_nnc(Setup(artifact, threads)) for threads in (1, 2, 3))
    for feed, expected in cases:
        actual = alone(feed)
        assert worst_error(actual, expected) <= TOLERANCE, feed["input_ids"].shape
        for run in threaded:
            assert run(feed)[0].tobytes() == actual[0].tobytes(), feed["input_ids"].shape


@pytest.mark.parametrize(
    ("actual", "error"),
    [
        ([[3.0, 4.0], [0.0]], 0),
        ([[3.0, 4.5], [0.0]], 0.1),
        ([[3.0, 4.5], [0.25]], 0.25),
        ([[3.0, 4.0], [math.nan]], math.inf),
        ([[[3.0, 4.0]], [0.0]], math.inf),
        ([[3, 4], [0.0]], math.inf),
        ([[3.0, 4.0]], math.inf),
    ],
)
def test_the_error_is_that_of_the_worst_output(actual, error):
    expected = [np.array([3.0, 4.0]), np.array([0.0])]
    assert worst_error([np.array(output) for output in actual], expected) == pytest.approx(error)
