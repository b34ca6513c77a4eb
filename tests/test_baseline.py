"""nnc bench against an earlier result, and nnc compare's ablation. The earlier times are made up."""

import json

import pytest
from report_models import perceptron, report, saved

BRIEFLY = ["--iterations", "200", "--warmup", "1", "--threads", "1"]


@pytest.fixture(scope="module")
def artifact(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    cli("compile", saved(perceptron(), folder), "-o", folder / "model.so")
    return folder / "model.so"


def earlier(cli, artifact, folder, ms, noise=0):
    result = report(cli, "bench", artifact, *BRIEFLY)
    result["results"][0] |= {"noise": noise, "latency_ms": {"p50": ms}}
    (folder / "old.json").write_text(json.dumps(result))
    return ["--baseline", folder / "old.json"]


def test_starting_is_measured_too(cli, artifact):
    (result,) = report(cli, "bench", artifact, *BRIEFLY)["results"]
    assert result["load_ms"] > 0 and result["first_run_ms"] > 0 and result["peak_memory_bytes"] >= 0
    assert sum(result["histogram"]["counts"]) + result["histogram"]["above"] == 200


@pytest.mark.parametrize(
    ("ms", "noise", "verdict", "status"),
    [(1e6, 0, "faster", 0), (1e-12, 0, "slower", 3), (1e-12, 1e20, "same", 0)],
)
def test_only_a_slowdown_beyond_noise_fails(cli, artifact, tmp_path, ms, noise, verdict, status):
    flags = [*BRIEFLY, *earlier(cli, artifact, tmp_path, ms, noise)]
    (result,) = report(cli, "bench", artifact, *flags, "--max-slowdown", "5%", status=status)["results"]
    assert result["baseline"]["verdict"] == verdict
    assert result["baseline"]["change"] == pytest.approx(result["latency_ms"]["p50"] / ms - 1)
    cli("bench", artifact, *flags)
    cli("bench", artifact, *flags, "--max-slowdown", "1e30")


def test_other_sizes_are_not_compared(cli, artifact, tmp_path):
    flags = [*BRIEFLY, *earlier(cli, artifact, tmp_path, 1e-12)]
    results = report(cli, "bench", artifact, *flags, "--batch", "1,2")["results"]
    assert [result["baseline"] is None for result in results] == [False, True]
    assert "no result with these inputs" in cli("bench", artifact, *flags, "--batch", "2", status=1).stderr


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "{}", '{"results": [{"shapes": {}, "latency_ms": {"p50": 0}}]}']
)
def test_a_file_that_is_no_baseline_is_refused(cli, artifact, tmp_path, text):
    (tmp_path / "old.json").write_text(text)
    assert "old.json" in cli("bench", artifact, "--baseline", tmp_path / "old.json", status=1).stderr


def test_a_limit_needs_a_baseline(cli, artifact):
    assert "needs --baseline" in cli("bench", artifact, "--max-slowdown", "5%", status=2).stderr


def test_an_ablation_races_only_the_passes_that_matter(cli, artifact):
    found = report(cli, "compare", artifact.with_suffix(".onnx"), "--ablate", *BRIEFLY)
    whole, *others = found["variants"]
    without = {variant["without"]: variant for variant in others}
    assert without["fuse"]["kernels"] > whole["kernels"] and "tuned-kernels" in without
    assert "fast-convolution" in found["idle_passes"] and not set(without) & set(found["idle_passes"])
    for variant in others:
        low, high = variant["speedup_interval"]
        assert low <= variant["speedup"] <= high and variant["error"] < 1e-5
