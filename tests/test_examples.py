"""The examples do what their README says."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hub import minilm_file

from bench.engines import BUILD, TOLERANCE, Setup, compile_model, load_reference, nnc_command, worst_error
from bench.models import ROOT

EXAMPLES = ROOT / "examples"


def run(*command):
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    artifact = tmp_path_factory.mktemp("examples") / "digits.so"
    compile_model(EXAMPLES / "digits.onnx", artifact, [])
    return artifact


def test_the_command_reads_the_held_out_digits(digits, tmp_path):
    images = EXAMPLES / "digit_images.npy"
    nnc_command("run", digits, "--input", images, "-o", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as outputs:
        probabilities = outputs["probabilities"]
    assert probabilities.argmax(axis=1).tolist() == list(range(10))
    expected = load_reference(Setup(EXAMPLES / "digits.onnx", threads=1))({"image": np.load(images)})
    assert worst_error([probabilities], expected) <= TOLERANCE


def test_the_c_program_reads_its_drawing(digits):
    done = run(BUILD / "examples/classify", digits)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith("is a 3,")


def test_the_c_program_reports_a_file_that_is_no_artifact():
    done = run(BUILD / "examples/classify", EXAMPLES / "digits.onnx")
    assert done.returncode == 1
    assert "digits.onnx" in done.stderr


def test_embeddings_pair_up_the_sentences_that_mean_the_same():
    minilm_file("onnx/model.onnx")
    minilm_file("tokenizer.json")
    done = run(sys.executable, EXAMPLES / "embed.py")
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert len(lines) == 6
    assert "cat" in lines[0] and "kitten" in lines[0]
    assert "compiler" in lines[1] and "Neural" in lines[1]
    similarities = [float(line.split()[0]) for line in lines]
    assert similarities[1] > 0.3 > similarities[2]
