"""The unit trials, which hold generated code to the evaluator, with CUDA as their target."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.cuda

FOLDER = Path(__file__).parent / "unit/codegen"
FILES = Path(__file__).with_name("cuda_trials.txt").read_text().split()  # a bundle carries these too
TRIALS = [
    (file, test)
    for file in FILES
    for test in re.findall(r"^TEST\((\w+)\)", (FOLDER / f"test_{file}.c").read_text(), re.MULTILINE)
]
# Between them these reach every template. The others take minutes.
SAMPLE = {
    "products_of_half_types",
    "attention_of_half_types_and_wide_heads",
    "rows_longer_than_a_block",
    "scatters_with_repeated_positions",
    "integer_matmuls_are_exact",
    "integer_convolutions_pad_with_the_zero_point",
    "narrow_weights_are_loaded_as_whole_vectors",
    "quantizations_round_ties_and_saturate",
}


@pytest.mark.parametrize(("file", "test"), TRIALS)
def test_trial(build, file, test):
    if test not in SAMPLE and not os.environ.get("NNC_TEST_FULL"):
        pytest.skip("only in make test-full")
    command = [build / f"tests/test_codegen_{file}", test]
    environment = os.environ | {"NNC_TEST_TARGET": "cuda"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and done.stderr == "", done.stdout[-3000:] + done.stderr[-3000:]
