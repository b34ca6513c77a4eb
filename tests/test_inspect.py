"""nnc inspect, and what nnc compile says of its passes."""

import numpy as np
import onnx
import pytest
from lossy_models import model_of, noise
from onnx import helper
from report_models import WIDTH, convolutions, decoder, perceptron, report, saved

PARAMETERS = 16 * WIDTH + WIDTH * WIDTH + WIDTH * 8


@pytest.fixture
def source(tmp_path):
    model = perceptron()
    model.producer_name, model.producer_version = "maker", "1.2"
    helper.set_model_props(model, {"licence": "free"})
    return saved(model, tmp_path)


def test_a_model_is_counted(cli, source):
    found = report(cli, "inspect", source)
    assert (found["kind"], found["opset"], found["producer"]) == ("onnx", 21, "maker 1.2")
    assert (found["parameters"], found["flops"]) == (PARAMETERS, 2 * PARAMETERS)
    assert found["operators"] == {"MatMul": 3, "Relu": 1, "Tanh": 1}
    assert found["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 16]}]
    assert found["outputs"] == [{"name": "last", "dtype": "float32", "shape": ["batch", 8]}]
    assert found["metadata"] == {"licence": "free"}
    assert found["compiles"] and found["unsupported"] == []
    assert found["layers"][0] == {
        "name": "middle",
        "type": "MatMul",
        "parameters": WIDTH**2,
        "flops": 2 * WIDTH**2,
    }
    assert "middle (MatMul)" in cli("inspect", source).stdout


def test_flops_follow_the_sizes(cli, source):
    assert report(cli, "inspect", source, "--dim", "batch=5")["flops"] == 10 * PARAMETERS


def broken():
    model = perceptron()
    nodes = model.graph.node
    nodes[1].op_type, nodes[1].domain = "Frobnicate", "example"
    nodes[3].op_type = "Sparkle"
    model.opset_import.append(helper.make_opsetid("example", 1))
    model.graph.value_info.append(
        helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, ["batch", WIDTH])
    )
    return model


def test_all_that_is_unsupported_is_listed_and_the_rest_counted(cli, tmp_path):
    path = saved(broken(), tmp_path)
    cli("compile", path, "-o", tmp_path / "model.so", status=1)
    found = report(cli, "inspect", path)
    assert not found["compiles"]
    assert [any(name in text for text in found["unsupported"]) for name in ("Frobnicate", "Sparkle")] == [
        True
    ] * 2
    assert found["parameters"] == PARAMETERS
    assert found["flops"] == 2 * (16 * WIDTH + WIDTH**2)  # nothing says what the last layer is given
    assert "It will not compile" in cli("inspect", path).stdout


def test_every_faulty_node_is_named(cli, tmp_path):
    text = """(float[2, 3] x) => (float[2, 5] one, float[2, 3] two) {
        one = MatMul(x, w)
        two = Softmax<axis = 7>(x)
    }"""
    problems = report(cli, "inspect", saved(model_of(text, w=noise(4, 5)), tmp_path))["unsupported"]
    assert len(problems) == 2 and "one" in problems[0] and "two" in problems[1]


def test_missing_external_data_does_not_stop_it(cli, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(perceptron(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    (tmp_path / "weights.bin").unlink()
    found = report(cli, "inspect", path)
    assert not found["compiles"] and "weights.bin" in found["unsupported"][0]
    assert (found["parameters"], found["flops"]) == (PARAMETERS, 2 * PARAMETERS)


def test_an_artifact_tells_how_it_was_made(cli, source, tmp_path):
    artifact = tmp_path / "model.so"
    built = report(cli, "compile", source, "-o", artifact, "--cpu", "x86-64-v3", "--dim", "batch=2")
    found, original = report(cli, "inspect", artifact), report(cli, "inspect", source)
    assert (found["kind"], found["target"], found["code"]) == ("artifact", "cpu", ["x86-64-v3"])
    assert found["flags"] == "--cpu x86-64-v3 --dim batch=2"
    for key in "kernels", "weight_bytes", "workspace_bytes", "flops":
        assert found[key] == built[key]
    for key in "source_hash", "opset", "producer", "parameters", "metadata":
        assert found[key] == original[key]


def test_an_artifact_for_another_machine_is_read_too(cli, source, tmp_path):
    cli("compile", source, "-o", tmp_path / "arm.so", "--cpu", "neoverse-n1")
    assert report(cli, "inspect", tmp_path / "arm.so")["code"] == ["neoverse-n1"]


def test_the_source_hash_covers_external_data(cli, tmp_path):
    hashes = set()
    for scale in 1, 2:
        folder = tmp_path / str(scale)
        folder.mkdir()
        model = perceptron(w3=noise(WIDTH, 8) * np.float32(scale))
        onnx.save(
            model, folder / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
        )
        found = report(cli, "inspect", folder / "model.onnx")
        assert found["external_bytes"] == 4 * PARAMETERS
        hashes.add(found["source_hash"])
    assert (tmp_path / "1/model.onnx").read_bytes() == (tmp_path / "2/model.onnx").read_bytes()
    assert len(hashes) == 2


def test_states_are_listed_apart(cli, tmp_path):
    path, state = saved(decoder(), tmp_path), ["--state", "past_*=present_*"]
    cli("compile", path, "-o", tmp_path / "model.so", *state)
    for found in report(cli, "inspect", path, *state), report(cli, "inspect", tmp_path / "model.so"):
        names = [[port["name"] for port in found[key]] for key in ("inputs", "outputs", "states")]
        assert names == [["x"], ["y"], ["past_key", "past_value"]]


@pytest.mark.parametrize("keep", [0, 0.01, 0.5])
def test_a_file_that_is_cut_short_is_refused(cli, source, tmp_path, keep):
    cli("compile", source, "-o", tmp_path / "model.so")
    for path in source, tmp_path / "model.so":
        path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])
        assert path.name in cli("inspect", path, status=1).stderr


def test_compile_accounts_for_every_node(cli, tmp_path):
    built = report(cli, "compile", saved(convolutions(), tmp_path), "-o", tmp_path / "model.so")
    before, after = built["before"], built["after"]
    nodes = before["nodes"]
    for step in built["passes"]:
        nodes += sum(step["added"].values()) - sum(step["removed"].values())
        assert nodes == step["after"]["nodes"], step["name"]
    assert nodes == after["nodes"] < before["nodes"]
    assert after["flops"] == before["flops"] == 2 * 24 * 24 * 32 * 32 * 9
    assert after["traffic_bytes"] < before["traffic_bytes"] and after["peak_bytes"] <= before["peak_bytes"]
    assert any(step["name"] == "fuse" and step["removed"] for step in built["passes"])
