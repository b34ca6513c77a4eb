"""nnc verify, on faults that are planted."""

import numpy as np
import onnx
import pytest
from lossy_models import classifier, model_of, noise
from onnx import numpy_helper
from onnx_models import run_reference
from report_models import WIDTH, convolutions, perceptron, report, sample, saved


@pytest.fixture
def source(tmp_path):
    return saved(perceptron(), tmp_path)


@pytest.fixture
def artifact(cli, source):
    cli("compile", source, "-o", source.with_suffix(".so"))
    return source.with_suffix(".so")


def divergence(cli, *arguments):
    found = report(cli, "verify", *arguments, status=3)
    assert not found["passed"] and "undiagnosed" not in found
    return found["first_divergence"]


def with_fault():
    weights = noise(WIDTH, WIDTH) / 8
    weights[:, 5] += 0.25
    return perceptron(w2=weights)


def test_a_sound_build_passes(cli, source, artifact):
    for found in report(cli, "verify", source), report(cli, "verify", artifact, "--reference", source):
        assert found["passed"] and found["first_divergence"] is None
        assert [(output["name"], output["error"] < 1e-5) for output in found["outputs"]] == [("last", True)]


def test_an_artifact_alone_is_not_enough(cli, artifact):
    assert "--reference" in cli("verify", artifact, status=2).stderr


def test_a_changed_number_in_an_artifact_is_traced_to_its_node(cli, source, artifact):
    data = artifact.read_bytes()
    weight = (noise(WIDTH, WIDTH) / 8)[:, 5]
    for number in weight[:8]:
        assert data.count(number.tobytes()) == 1
        data = data.replace(number.tobytes(), np.float32(3).tobytes())
    artifact.write_bytes(data)
    found = report(cli, "verify", artifact, "--reference", source, status=3)
    assert not found["intact"]
    assert (found["first_divergence"]["node"], found["first_divergence"]["cause"]) == ("middle", "artifact")


def test_a_stale_artifact_is_traced_to_the_node_that_changed(cli, artifact, tmp_path):
    newer = saved(with_fault(), tmp_path, "newer.onnx")
    found = divergence(cli, artifact, "--reference", newer)
    assert (found["node"], found["cause"]) == ("middle", "artifact")
    assert "compiled from another file" in cli("verify", artifact, "--reference", newer, status=3).stdout


def test_the_pass_that_brings_an_error_in_is_named(cli, tmp_path):
    """Winograd spreads an infinity over its tile, as NaN."""
    image = noise(1, 32, 24, 24)
    image[0, 3, 9, 9] = np.inf
    np.save(tmp_path / "x.npy", image)
    arguments = [saved(convolutions(), tmp_path), "--input", tmp_path / "x.npy"]
    found = divergence(cli, *arguments)
    assert (found["node"], found["kind"], found["pass"]) == ("wide", "nan", "fast-convolution")
    assert "--disable fast-convolution avoids it" in cli("verify", *arguments, status=3).stdout
    cli("verify", *arguments, "--disable", "fast-convolution")


def test_the_layer_that_rounding_hurts_is_named(cli, tmp_path):
    source, flags = saved(classifier(), tmp_path), ["--quantize", "int8-weights"]
    cli("compile", source, "-o", tmp_path / "model.so", "--no-report", *flags)
    for subject in [source, *flags], [tmp_path / "model.so", "--reference", source]:
        found = divergence(cli, *subject, "--tolerance", "0.03")
        assert (found["node"], found["pass"]) == ("touchy", "narrow-weights")
    cli("verify", source, *flags, "--tolerance", "0.03", "--keep-float", "touchy")


def test_the_first_nan_is_found(cli, tmp_path):
    text = "(float[3, 16] x) => (float[3, 16] y) { a = Tanh(x) \n root = Sqrt(a) \n y = Add(root, x) }"
    arguments = [saved(model_of(text), tmp_path), "--input", sample(tmp_path)]
    assert report(cli, "verify", *arguments)["first_nan"]["node"] == "root"
    np.save(tmp_path / "y.npy", noise(3, 16))
    found = divergence(cli, *arguments, "--expect", tmp_path / "y.npy")
    assert (found["node"], found["kind"], found["cause"]) == ("root", "nan", "model")


def write_case(folder, x, y):
    folder.mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), folder / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), folder / "output_0.pb")


def test_every_case_of_a_test_folder_counts(cli, artifact, tmp_path):
    for number, model in enumerate([perceptron(), with_fault(), perceptron()]):
        x = noise(number + 1, 16)
        write_case(tmp_path / f"test_data_set_{number}", x, run_reference(model, {"x": x})[0])
    cli("verify", artifact, "--expect", tmp_path / "test_data_set_2")
    found = report(cli, "verify", artifact, "--expect", tmp_path, status=3)
    assert found["cases"] == 3 and found["against"].endswith("test_data_set_1")
    assert found["first_divergence"]["value"] == "last"


def test_inner_values_in_an_npz_narrow_it_down(cli, source, tmp_path):
    model, x = with_fault(), noise(3, 16)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("a", "middle", "b"))
    values = dict(zip(["last", "a", "middle", "b"], run_reference(model, {"x": x}), strict=True))
    np.savez(tmp_path / "expected.npz", x=x, **values)
    found = divergence(cli, source, "--expect", tmp_path / "expected.npz")
    assert (found["node"], found["cause"], found["pass"]) == ("middle", "model", None)


def test_another_shape_fails_any_tolerance(cli, source, tmp_path):
    np.savez(tmp_path / "expected.npz", x=noise(3, 16), last=noise(8, 3))
    assert (
        divergence(cli, source, "--expect", tmp_path / "expected.npz", "--tolerance", "1e9")["kind"]
        == "shape"
    )


@pytest.mark.parametrize(
    ("arrays", "status", "words"),
    [
        ({"last": noise(3, 8)}, 2, "--input is needed"),
        ({"x": noise(3, 16), "lats": noise(3, 8)}, 1, "did you mean 'last'"),
    ],
)
def test_expectations_that_check_nothing_are_refused(cli, source, tmp_path, arrays, status, words):
    np.savez(tmp_path / "expected.npz", **arrays)
    assert words in cli("verify", source, "--expect", tmp_path / "expected.npz", status=status).stderr
