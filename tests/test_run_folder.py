"""nnc run on a folder of inputs."""

import numpy as np
import pytest
from fleet_models import tagger
from lossy_models import model_of, noise, on_a_terminal
from onnx_models import run_reference
from report_models import perceptron, report, saved


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(10):
        np.savez(tmp_path / f"in/{number}.npz", ids=np.full((1, 3 + number % 2), number))
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("flags", "batches"), [([], 2), (["--batch", "2"], 6), (["--batch", "1"], 10), (["--dim", "batch=1"], 10)]
)
def test_each_file_gets_its_own_outputs(cli, inputs, tmp_path, flags, batches):
    found = report(
        cli, "run", saved(tagger(), tmp_path), "--input", inputs, "-o", tmp_path / "out/deep", *flags
    )
    assert found["batches"] == batches
    assert [sample["name"] for sample in found["samples"]] == [
        str(inputs / f"{number}.npz") for number in range(10)
    ]
    for path in inputs.iterdir():
        (expected,) = run_reference(tagger(), dict(np.load(path)))
        np.testing.assert_allclose(
            np.load(tmp_path / "out/deep" / path.name)["tags"], expected, atol=1e-5, strict=True
        )


def test_rows_that_interact_are_run_alone_and_a_nan_is_only_data(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(3):
        np.save(tmp_path / f"in/{number}.npy", noise(1, 4, seed=number) * np.float32([1, 1, 1, np.nan]))
    source = saved(model_of("(float[n, 4] x) => (float[n, 4] y) { y = Softmax<axis = 0>(x) }"), tmp_path)
    assert (
        "each was run alone" in cli("run", source, "--input", tmp_path / "in", "-o", tmp_path / "out").stderr
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out/1.npz")["y"], [[1, 1, 1, np.nan]])


def test_a_bad_sample_is_named(cli, inputs, tmp_path):
    np.savez(inputs / "4.npz", ids=np.full((1, 3), 777))
    message = cli("run", saved(tagger(), tmp_path), "--input", inputs, status=1).stderr
    assert "4.npz" in message and "777" in message


def test_no_file_is_overwritten_by_mistake(cli, inputs, tmp_path):
    arguments = ["run", saved(tagger(), tmp_path), "--input", inputs, "-o"]
    assert "overwrite the inputs" in cli(*arguments, inputs, status=2).stderr
    assert "takes a folder" in cli(*arguments, tmp_path / "out.npz", status=2).stderr
    np.save(inputs / "3.npy", np.zeros((1, 3), int))
    assert "would both be" in cli(*arguments, tmp_path / "out", status=1).stderr


def test_a_batch_that_cannot_be_is_refused(cli, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/x.npy", noise(1, 16))
    arguments = ["run", saved(perceptron(batch=1), tmp_path), "--batch", "4", "--input"]
    assert "cannot be batched" in cli(*arguments, tmp_path / "in", status=1).stderr
    assert "for a folder" in cli(*arguments, tmp_path / "in/x.npy", status=2).stderr


def test_a_terminal_shows_progress(build, inputs, tmp_path):
    shown = on_a_terminal([build / "nnc", "run", saved(tagger(), tmp_path), "--input", inputs])
    assert "1 of 10" in shown and "Ran 10 samples as 2 runs" in shown
