"""The examples do what their README says."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hub import hub_file, minilm_file
from tokenizers import Tokenizer

from bench.engines import BUILD, TOLERANCE, Setup, compile_model, load_reference, nnc_command, worst_error
from bench.models import FOLDER, ROOT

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


def test_the_static_program_needs_nothing(tmp_path):
    program = BUILD / "examples/two_models"
    if not program.exists():
        pytest.skip("a sanitized build has no static program")
    done = subprocess.run([program], env={}, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == ["exact reads a 0", "small reads a 0"]
    assert "INTERP" not in run("readelf", "--program-headers", program).stdout


def test_the_cluster_reads_every_image():
    done = run(sys.executable, EXAMPLES / "cluster.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"{digit}: 1000 images" for digit in range(10)]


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


def test_gpt2_writes_what_onnx_runtime_does_with_the_cache_passed_by_hand():
    model = FOLDER / "gpt2/model.onnx"
    if not model.exists():
        pytest.skip("GPT-2 has not been exported: run make check-models")
    tokenizer = Tokenizer.from_file(str(hub_file("openai-community/gpt2", "tokenizer.json")))
    text, count = "Once upon a time", 24
    done = run(sys.executable, EXAMPLES / "generate.py", model, text, "--tokens", str(count))
    assert done.returncode == 0, done.stderr

    step = load_reference(Setup(model, threads=1))
    names = [f"past_key_values.{layer}.{kind}" for layer in range(12) for kind in ("key", "value")]
    tokens, cache = tokenizer.encode(text).ids, [np.zeros((1, 12, 0, 64), np.float32)] * len(names)
    for _ in range(count):
        past = cache[0].shape[2]
        feed = {
            "input_ids": np.array([tokens[past:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(past, len(tokens))[None],
        }
        logits, *cache = step(feed | dict(zip(names, cache, strict=True)))
        tokens.append(int(logits[0, -1].argmax()))
    assert done.stdout == tokenizer.decode(tokens) + "\n"
