"""--max-error, presets, and the report that ends a lossy compile. NumPy checks every figure."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from lossy_models import LAYERS, WIDTH, classifier, embedding, noise, on_a_terminal, recurrent

import nnc

X = noise(40, WIDTH)
WEIGHTS = {"quantize": "int8-weights"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNC_VERIFY", "1")
    onnx.save(classifier(), "model.onnx")
    np.save("x.npy", X)
    return tmp_path


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    path = tmp_path_factory.mktemp("exact") / "model.so"
    nnc.compile(classifier(), path)
    return path


def scores(path):
    model = nnc.load(path)
    return np.concatenate([model.run(None, {"x": x[None]})[0] for x in X]).astype("d")


def errors(path, exact):
    y, wanted, norm = scores(path), scores(exact), np.linalg.norm
    return {
        "l2": np.mean(norm(y - wanted, axis=1) / norm(wanted, axis=1)),
        "channel-l2": np.max(norm(y - wanted, axis=0) / norm(wanted, axis=0)),
        "cosine": 1 - np.mean(np.sum(y * wanted, axis=1) / norm(y, axis=1) / norm(wanted, axis=1)),
        "top1": np.mean(y.argmax(1) != wanted.argmax(1)),
    }


def report(output="model.so", **options):
    return nnc.compile("model.onnx", output, **options)["lossy"]


# The report.


def test_the_report_agrees_with_numpy(exact):
    lossy, found = report(**WEIGHTS, validate=X), errors("model.so", exact)
    error = lossy["error"]
    assert found["top1"] > 0
    assert [
        error["l2"],
        error["channel_l2"],
        1 - error["cosine_similarity"],
        1 - error["top1_agreement"],
    ] == (pytest.approx(list(found.values()), rel=1e-4))
    assert (error["samples"], error["source"], error["on_target"]) == (40, "validate", True)
    assert lossy["artifact_bytes"]["after"] == Path("model.so").stat().st_size
    assert lossy["artifact_bytes"]["before"] == pytest.approx(exact.stat().st_size, abs=4200)  # a page
    assert all(lossy["latency"][which]["iterations"] >= 3 for which in ("before", "after"))
    assert lossy["unmeasured"] == {}


def test_a_worst_layer_has_the_error_of_rounding_it_alone(exact):
    worst = report(**WEIGHTS, validate=X[:1])["worst_layers"]
    assert (worst[0]["name"], sorted(layer["name"] for layer in worst)) == ("touchy", sorted(LAYERS))
    for layer in worst[:2]:
        others = [name for name in LAYERS if name != layer["name"]]
        alone = report(**WEIGHTS, validate=X[:1], keep_float=others)
        assert layer["error"] == pytest.approx(alone["error"]["l2"], rel=1e-3)


def test_the_text_shows_the_same(cli):
    arguments = ["compile", "model.onnx", "--quantize", "int8-weights", "--validate", "x.npy"]
    text, error = cli(*arguments).stdout, json.loads(cli(*arguments, "--json").stdout)["lossy"]["error"]
    assert f"l2 {error['l2']:.3g}, " in text
    assert f"top-1 agreement {error['top1_agreement']:.1%}" in text
    assert all(words in text for words in ["on 40 samples of --validate", " ms -> ", "touchy"])


def test_without_samples_the_error_is_not_made_up(cli):
    lossy = report(**WEIGHTS)
    assert (lossy["error"], lossy["worst_layers"], lossy["latency"]["seeded_inputs"]) == (None, None, True)
    assert "not measured: give samples" in cli("compile", "model.onnx", "--quantize=int8-weights").stdout


def test_code_for_another_machine_is_not_timed():
    lossy = report(**WEIGHTS, validate=X, cpu="neoverse-n1")
    assert (lossy["latency"], lossy["error"]["on_target"]) == (None, False)
    assert "cannot run code for --cpu neoverse-n1" in lossy["unmeasured"]["latency"]


def test_a_large_error_gets_a_warning():
    assert any("error is large" in text for text in report(quantize="int4-weights", validate=X)["warnings"])


def test_measuring_leaves_the_artifact_as_it_is(cli):
    nnc.compile("model.onnx", "measured.so", **WEIGHTS, validate=X)
    flags = ["--quantize", "int8-weights", "--validate", "x.npy", "-o", "quiet.so", "--quiet"]
    assert cli("compile", "model.onnx", *flags).stdout == ""
    assert Path("measured.so").read_bytes() == Path("quiet.so").read_bytes()


@pytest.mark.parametrize(("count", "samples", "source"), [(40, 8, "kept-apart"), (4, 4, "calibrate")])
def test_a_fifth_of_the_calibration_samples_is_kept_apart(count, samples, source):
    first, again = (report(**WEIGHTS, calibrate=X[:count])["error"] for _ in range(2))
    assert (first["samples"], first["source"]) == (samples, source)
    assert first == again


# Budgets.


@pytest.mark.parametrize(
    ("metric", "most"), [("l2", 0.03), ("channel-l2", 0.04), ("cosine", 5e-4), ("top1", 0.03)]
)
def test_only_the_sensitive_layer_returns_to_float(exact, metric, most):
    lossy = report(**WEIGHTS, validate=X, max_error={metric: most})
    assert (lossy["budget"]["kept_layers"], lossy["budget"]["trials"]) == (["touchy"], 2)
    assert errors("model.so", exact)[metric] <= most


def test_an_embedding_table_can_return_to_float():
    lossy = nnc.compile(embedding(), "model.so", **WEIGHTS, validate=np.arange(20), max_error=0.02)["lossy"]
    assert lossy["budget"]["kept_layers"] == ["lookup"]
    assert lossy["worst_layers"][0]["error"] > 0.04 > 0.02 > lossy["error"]["l2"] > 1e-3


def test_a_layer_in_a_loop_of_a_model_with_state():
    options = {"state": {"past": "present"}, "validate": {"x": X[:8]}, "max_error": 0.01}
    lossy = nnc.compile(recurrent(), "model.so", **WEIGHTS, **options)["lossy"]
    assert lossy["budget"]["kept_layers"] == ["inner"]
    assert 1e-3 < lossy["error"]["l2"] <= 0.01


def test_pruning_is_lowered_until_the_budget_holds(exact):
    options = {"prune": 0.8, "prune_style": "unstructured", "calibrate": noise(300, WIDTH), "validate": X}
    lossy = report(**options, max_error=0.25)
    assert 0.05 < errors("model.so", exact)["l2"] <= 0.25
    assert 0.1 < lossy["budget"]["prune"] < 0.8
    weights = lossy["pruning"]["weights"]
    assert 1 - weights["after"] / weights["before"] == pytest.approx(lossy["budget"]["prune"], abs=0.01)
    assert {(layer["name"], layer["cause"]) for layer in lossy["worst_layers"]} == {
        (name, "pruning") for name in LAYERS
    }


def test_pruning_nothing_is_no_way_to_meet_a_budget():
    with pytest.raises(nnc.Error, match=r"cannot be met.*--prune lowered to"):
        report(prune=0.5, validate=X, max_error=1e-4)


@pytest.mark.parametrize("mode", [{"quantize": "int8"}, {"quantize": "int4-weights"}, {"share_weights": 4}])
def test_trials_calibrate_once_and_change_nothing_but_the_kept_layers(build, exact, mode):
    np.save("many.npy", noise(200, WIDTH))
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in mode.items()]
    flags += ["--calibrate=many.npy", "--validate=x.npy"]
    most = report(**mode, calibrate="many.npy", validate=X)["error"]["l2"] * 0.7
    shown = on_a_terminal([build / "nnc", "compile", "model.onnx", *flags, f"--max-error={most}"])
    assert (shown.count(" 1 of 200"), "trial 2" in shown) == (1, True)
    assert errors("model.so", exact)["l2"] <= most
    kept = re.findall(r"(\w+) \(returned to float\)", shown)
    report(**mode, calibrate="many.npy", keep_float=kept, validate=X, output="again.so")
    np.testing.assert_array_equal(scores("model.so"), scores("again.so"))


def test_a_budget_that_holds_changes_nothing():
    budget = report(**WEIGHTS, validate=X, max_error=0.9)["budget"]
    assert (budget["kept_layers"], budget["trials"]) == ([], 1)


def test_all_limits_hold_together(exact):
    lossy = report(**WEIGHTS, validate=X, max_error=[0.9, "cosine=5e-4"])
    assert lossy["budget"]["limits"] == {"l2": 0.9, "cosine": 5e-4}
    assert errors("model.so", exact)["cosine"] <= 5e-4


def test_an_impossible_budget_leaves_the_earlier_file(cli, folder):
    Path("model.so").write_text("earlier")
    flags = ["--quantize", "int8-weights", "--validate", "x.npy", "--max-error", "1e-7", "--quiet"]
    done = cli("compile", "model.onnx", *flags, status=3)
    assert "--max-error l2=1e-07 cannot be met" in done.stderr
    with pytest.raises(nnc.Error, match="cannot be met"):
        report(**WEIGHTS, validate=X, max_error=1e-7)
    assert (done.stdout, Path("model.so").read_text()) == ("", "earlier")
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "model.so", "x.npy"]


def test_other_commands_hold_to_the_budget_and_report_nothing(cli, exact):
    flags = ["model.onnx", "--quantize", "int8-weights", "--validate", "x.npy", "--max-error"]
    cli("run", *flags, "0.03", "--input", "x.npy", "-o", "y.npy")
    assert 1e-4 < np.linalg.norm(np.load("y.npy") - scores(exact)) / np.linalg.norm(scores(exact)) < 0.03
    cli("bench", *flags, "1e-7", status=3)
    variants = ["--variant=-O2", "--variant=--quantize int8-weights --max-error 0.03"]
    done = cli("compare", "model.onnx", "--validate=x.npy", *variants, "--iterations=1", "--json")
    plain, small = json.loads(done.stdout)["variants"]
    assert plain["error"] < 1e-5 < small["error"] < 0.03


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--quantize int8", "--quantize int8 needs typical inputs"),
        ("--quantize fp16 --max-error 0.1", "--max-error needs samples"),
        ("--validate x.npy --max-error 0.1", "--max-error needs --quantize"),
        ("--calibrate x.npy", "--calibrate needs --quantize"),
        ("--quantize fp16 --max-error psnr=30", "--max-error takes an error"),
        ("--quantize fp16 --max-error -1", "--max-error takes an error"),
        ("--quantize fp16 --max-error nan", "--max-error takes an error"),
        ("--quantize int8-weights --share-weights 4", "choose one"),
        ("--preset best", "accuracy|balanced|speed|size"),
    ],
)
def test_wrong_usage(cli, flags, message):
    assert message in cli("compile", "model.onnx", *flags.split(), status=2).stderr


# Presets.


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ("accuracy", "--disable fast-convolution"),
        ("accuracy --enable fast-convolution --validate x.npy", ""),
        ("balanced", "--quantize fp16"),
        ("balanced --validate x.npy", "--quantize int8-dynamic --max-error 0.05"),
        ("balanced --calibrate x.npy", "--quantize int8 --max-error 0.05"),
        ("balanced --calibrate x.npy --target cuda", "--quantize fp16 --max-error 0.05"),
        ("speed", "--quantize int8-dynamic"),
        ("speed --validate x.npy --max-error cosine=0.1", "--quantize int8-dynamic"),
        ("speed --validate x.npy --quantize bf16", "--max-error 0.15"),
        ("size", "--quantize int8-weights --disable fast-convolution --compress"),
    ],
)
def test_a_preset_is_the_flags_that_it_prints(cli, given, added):
    name, *others = given.split()
    by_name = cli("compile", "model.onnx", "--emit=ir", *others, "--preset", name)
    assert f"--preset {name} stands for {added or 'no further flags here'}\n" in by_name.stderr
    if added:
        assert by_name.stdout == cli("compile", "model.onnx", "--emit=ir", *others, *added.split()).stdout
