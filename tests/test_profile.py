"""nnc profile. Times are only checked against each other."""

import itertools
import json
import subprocess

import pytest
from lossy_models import model_of, noise, recurrent
from report_models import WIDTH, convolutions, decoder, perceptron, report, saved

BRIEFLY = ["--iterations", "5", "--warmup", "1", "--threads", "1"]


@pytest.fixture(scope="module")
def artifact(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    cli("compile", saved(perceptron(), folder), "-o", folder / "model.so")
    return folder / "model.so"


@pytest.mark.parametrize("batch", [1, 40])
def test_kernels_have_their_nodes_and_the_work_of_this_run(cli, artifact, batch):
    found = report(cli, "profile", artifact, "--batch", str(batch), *BRIEFLY)
    products = [kernel for kernel in found["kernels"] if kernel["flops"]]
    assert [kernel["nodes"] for kernel in products] == [["first", "a"], ["middle", "b"], ["last"]]
    for kernel, (rows, columns) in zip(products, [(16, WIDTH), (WIDTH, WIDTH), (WIDTH, 8)], strict=True):
        assert kernel["flops"] == 2 * batch * rows * columns
        assert 1 <= kernel["bytes"] / (4 * (rows * columns + batch * (rows + columns))) <= 2
        assert kernel["flops_per_s"] == pytest.approx(kernel["flops"] / kernel["ms"] * 1e3)
        assert kernel["of_compute"] == pytest.approx(kernel["flops_per_s"] / found["limits"]["flops_per_s"])
    assert sum(kernel["share"] for kernel in found["kernels"]) == pytest.approx(1)
    memory = found["memory"]
    assert 4 * batch * 2 * WIDTH <= memory["peak_live_bytes"] <= memory["workspace_bytes"]
    assert max(launch["live_bytes"] for launch in found["timeline"]) == memory["peak_live_bytes"]


def test_the_steps_of_one_layer_share_its_work(cli, tmp_path):
    kernels = report(cli, "profile", saved(convolutions(), tmp_path), *BRIEFLY)["kernels"]
    assert any("winograd" in kernel["name"] for kernel in kernels)
    assert sum(kernel["flops"] for kernel in kernels) == 2 * 24 * 24 * 32 * 32 * 9


def test_a_kernel_in_a_loop_counts_each_time(cli, tmp_path):
    kernels = report(cli, "profile", saved(recurrent(), tmp_path), *BRIEFLY)["kernels"]
    (inner,) = [kernel for kernel in kernels if "inner" in kernel["nodes"] and kernel["flops"]]
    assert (inner["calls"], inner["flops"]) == (3, 3 * 2 * WIDTH**2)


def test_every_run_starts_from_the_same_state(cli, tmp_path):
    flags = ["--state", "past_*=present_*", "--size", "n=9"]
    found = report(cli, "profile", saved(decoder(), tmp_path), *flags, *BRIEFLY)
    assert sum(kernel["flops"] for kernel in found["kernels"]) == 2 * 2 * 10 * 16


def test_the_trace_has_each_launch_in_turn(cli, artifact, tmp_path):
    found = report(cli, "profile", artifact, "--trace", tmp_path / "trace.json", *BRIEFLY)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["args"]["kernel"] for event in slices] == [kernel["name"] for kernel in found["kernels"]]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(slices))
    assert [event["args"]["bytes"] for event in events if event["ph"] == "C"] == [
        launch["live_bytes"] for launch in found["timeline"]
    ]


def test_a_trace_never_replaces_the_model(cli, artifact):
    assert "overwrite" in cli("profile", artifact, "--trace", artifact, status=2).stderr


def test_kernels_are_symbols_and_strip_loses_no_report(cli, artifact, tmp_path):
    symbols = subprocess.check_output(["nm", artifact], text=True).split()
    subprocess.run(["strip", artifact, "-o", tmp_path / "stripped.so"], check=True)
    kernels = report(cli, "profile", tmp_path / "stripped.so", *BRIEFLY)["kernels"]
    assert kernels and all(kernel["name"] in symbols for kernel in kernels)


def test_the_table_names_the_nodes(cli, artifact):
    text = cli("profile", artifact, *BRIEFLY).stdout
    assert "middle (MatMul + Tanh)" in text and "from memory" in text


def test_work_is_counted_at_sizes_that_are_computed_in_floats(cli, tmp_path):
    text = """(float[n, 16] x) => (float[m, 8] y) <float[2] scales = {1.5, 1}> {
        more = Resize(x, "", scales)
        y = MatMul(more, w)
    }"""
    source = saved(model_of(text, w=noise(16, 8)), tmp_path)
    kernels = report(cli, "profile", source, "--size", "n=7", *BRIEFLY)["kernels"]
    assert sum(kernel["flops"] for kernel in kernels) == 2 * 10 * 16 * 8


def test_merged_projections_lend_their_names_to_no_reader(cli, tmp_path):
    text = """(float[40, 16] x) => (float[40, 40] scores) {
        queries = MatMul(x, w1)
        keys = MatMul(x, w2)
        turned = Transpose(keys)
        scores = MatMul(queries, turned)
    }"""
    source = saved(model_of(text, w1=noise(16, 32), w2=noise(16, 32, seed=1)), tmp_path)
    kernels = report(cli, "profile", source, *BRIEFLY)["kernels"]
    products = [set(kernel["nodes"]) for kernel in kernels if kernel["flops"]]
    assert products == [{"queries", "keys"}, {"turned", "scores"}]
