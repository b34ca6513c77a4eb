"""nnc advise. Goals of size need no timing, and so can be held to their outcomes."""

import shlex

import pytest
from lossy_models import classifier, model_of
from report_models import decoder, perceptron, report, sample, saved


def everything(found):
    return {entry["title"]: entry for entry in found["advice"] + found["tried"] + found["untried"]}


def test_advice_is_ranked_and_its_command_builds_what_was_measured(cli, tmp_path):
    source = saved(perceptron(512), tmp_path, "a model.onnx")
    found = report(cli, "advise", source, "--goal", "size", "--time", "500", "--threads", "1")
    sizes = [entry["measured"]["artifact_bytes"] for entry in found["advice"]]
    assert len(sizes) >= 3 and sizes == sorted(sizes) and sizes[-1] < found["base"]["artifact_bytes"]
    best = found["advice"][0]
    assert 0 < best["measured"]["error"] <= found["max_error"]
    low, high = best["measured"]["speedup_interval"]
    assert low <= best["measured"]["speedup"] <= high and best["measured"]["confidence"] >= 0.95
    cli(*shlex.split(best["command"])[1:], "--no-report", cwd=tmp_path)
    assert (tmp_path / "a model.so").stat().st_size == pytest.approx(sizes[0], abs=4200)  # a page
    assert [spot["node"] for spot in found["hot_spots"]] == ["middle"]


def test_what_is_too_inexact_is_not_advised(cli, tmp_path):
    flags = ["--goal", "memory", "--max-error", "0.01", "--time", "500", "--threads", "1"]
    found = report(cli, "advise", saved(classifier(), tmp_path), *flags)
    trial = everything(found)["Store weights in 8 bits"]
    assert trial["outcome"] == "too inexact" and trial["measured"]["error"] > 0.01
    assert all(entry["measured"]["error"] <= 0.01 for entry in found["advice"])


def test_it_says_when_nothing_helps(cli, tmp_path):
    source = saved(model_of("(float[4] x) => (float[4] y) { y = Neg(x) }"), tmp_path)
    text = cli("advise", source, "--goal", "size", "--time", "500", "--threads", "1").stdout
    assert "Nothing that was tried helps with size" in text


def test_without_time_the_ideas_are_only_listed(cli, tmp_path):
    flags = ["--goal", "throughput", "--time", "0.001", "--threads", "1"]
    found = report(cli, "advise", saved(perceptron(), tmp_path), *flags)
    assert not found["advice"] and not found["tried"]
    for title in "Run batches of 16", "Pin the dynamic sizes", "Tune the kernels on this machine":
        assert "--time" in everything(found)[title]["reason"]


def test_a_cache_is_recognised(cli, tmp_path):
    flags = ["--goal", "memory", "--time", "500", "--threads", "1"]
    trial = everything(report(cli, "advise", saved(decoder(), tmp_path), *flags))[
        "Keep the cache in the context"
    ]
    assert "--state 'past_*=present_*'" in trial["command"] and trial["measured"]["error"] < 1e-5


def test_with_samples_a_budget_rescues_it(cli, tmp_path):
    flags = [
        "--goal",
        "memory",
        "--validate",
        sample(tmp_path, "x.npy", 20, 64),
        "--time",
        "500",
        "--threads",
        "1",
    ]
    found = report(cli, "advise", saved(classifier(), tmp_path), *flags)
    (rescued,) = [entry for entry in found["advice"] if "--max-error 0.05" in entry["command"]]
    assert rescued["measured"]["error"] <= 0.05 and rescued["measured"]["gain"] > 1
