"""Artifacts with code for several processors."""

import os

import pytest
from fleet_models import convolutional, error_of, transformer
from onnx_models import run_reference
from programs import FULL, ROOT, needs, output_of, through_pipes
from report_models import perceptron, report, sample, saved
from test_random_networks import Trial

import nnc

FLOAT_PATHS = ["x86-64-v4", "x86-64-v3", "x86-64"]
ALL_PATHS = ["cascadelake", "x86-64-v4", "alderlake", "x86-64-v3", "x86-64"]


def on_each_path(artifact, paths, monkeypatch):
    """The model on each that this machine can run, best first."""
    models = []
    for path in paths:
        monkeypatch.setenv("NNC_CPU", path)
        try:
            models.append(nnc.load(artifact))
        except nnc.Error as error:
            assert "which this processor lacks" in str(error)
    monkeypatch.delenv("NNC_CPU")
    assert models[-1].cpu == paths[-1] and nnc.load(artifact).cpu == models[0].cpu
    return models


@pytest.mark.parametrize("make", [convolutional, transformer])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quantize": "int8-weights", "compress": True},
        {"quantize": "int4-weights"},
        {"quantize": "fp16"},
        {"prune": 0.95, "prune_style": "unstructured"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_every_path_is_right_and_the_weights_are_there_once(tmp_path, monkeypatch, make, options):
    model, feed = make("n")
    alone = nnc.compile(model, tmp_path / "alone.so", cpu="x86-64-v4", no_report=True, **options)
    nnc.compile(model, tmp_path / "alone.so", cpu="x86-64-v2", no_report=True, **options)
    (expected,) = nnc.load(tmp_path / "alone.so").run(None, feed) if options else run_reference(model, feed)
    built = nnc.compile(model, tmp_path / "model.so", cpu="portable", no_report=True, **options)
    assert built["cpu"].split(",") == FLOAT_PATHS and not built["native"]
    assert built["weight_bytes"] <= 1.15 * alone["weight_bytes"]
    for loaded in on_each_path(tmp_path / "model.so", FLOAT_PATHS, monkeypatch):
        assert error_of(loaded.run(None, feed)[0], expected) < 1e-4, loaded.cpu


@pytest.mark.parametrize("make", [convolutional, transformer])
def test_integer_products_bring_paths_of_their_own(tmp_path, monkeypatch, make):
    model, feed = make()
    options = {"quantize": "int8", "calibrate": [feed], "no_report": True}
    alone = nnc.compile(model, tmp_path / "alone.so", cpu="cascadelake", **options)
    built = nnc.compile(model, tmp_path / "model.so", cpu="portable", **options)
    assert built["cpu"].split(",") == ALL_PATHS
    assert built["weight_bytes"] <= 1.3 * alone["weight_bytes"]
    results = [
        loaded.run(None, feed)[0] for loaded in on_each_path(tmp_path / "model.so", ALL_PATHS, monkeypatch)
    ]
    assert error_of(results[0], run_reference(model, feed)[0]) < 0.05
    assert all(error_of(result, results[0]) < 0.01 for result in results)


@pytest.mark.parametrize("seed", range(5000, 5600 if FULL else 5006))
def test_random_networks(tmp_path, monkeypatch, seed):
    nnc.compile(perceptron(), tmp_path / "model.so", cpu="portable", O=0)
    paths = [loaded.cpu for loaded in on_each_path(tmp_path / "model.so", FLOAT_PATHS, monkeypatch)]
    monkeypatch.setenv("NNC_CPU", paths[seed % len(paths)])
    trial = Trial(seed)
    trial.options["cpu"] = "portable"
    assert trial.problem() is None


def test_a_list_is_put_in_order_and_each_path_can_be_profiled(cli, tmp_path):
    artifact = tmp_path / "model.so"
    cli(
        "compile",
        saved(perceptron(), tmp_path),
        "-o",
        artifact,
        "--cpu",
        "x86-64,icelake-server,nehalem,x86-64",
    )
    assert report(cli, "inspect", artifact)["code"] == ["icelake-server", "nehalem", "x86-64"]
    for path in "nehalem", "x86-64":
        found = report(cli, "profile", artifact, "--iterations", "1", env={**os.environ, "NNC_CPU": path})
        assert [kernel["name"].split(".")[1] for kernel in found["kernels"]] == [path] * 3
    assert (
        "only for icelake-server, nehalem, x86-64"
        in cli("bench", artifact, status=1, env={**os.environ, "NNC_CPU": "k8"}).stderr
    )


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--cpu haswell,neoverse-n1", 1, "cannot share an artifact"),
        ("--cpu haswell --triple aarch64-linux-gnu", 1, "does not go with"),
        ("--cpu haswell,,k8", 1, "unknown processor ''"),
        ("--triple riscv64-linux-gnu", 2, "aarch64-linux-gnu"),
        ("--cpu portable -O3", 0, "timings on one processor"),
    ],
)
def test_what_does_not_go_together_is_explained(cli, tmp_path, flags, status, words):
    assert (
        words
        in cli(
            "compile",
            saved(perceptron(), tmp_path),
            "-o",
            tmp_path / "model.so",
            *flags.split(),
            status=status,
        ).stderr
    )


def test_the_choice_of_a_path_does_not_upset_a_compile_that_measures(cli, tmp_path):
    flags = ["--quantize", "int8", "--calibrate", sample(tmp_path), "-o", tmp_path / "model.so"]
    built = report(cli, "compile", saved(perceptron(), tmp_path), *flags, env={**os.environ, "NNC_CPU": "k8"})
    assert built["lossy"]["unmeasured"] == {}


@pytest.fixture(scope="module")
def pipe_model(plain_build, tmp_path_factory):
    needs("qemu-x86_64")
    program = tmp_path_factory.mktemp("portable") / "pipe_model"
    output_of(
        "cc",
        f"-I{ROOT}",
        ROOT / "tests/pipe_model.c",
        plain_build / "libnnc.a",
        "-static",
        "-lm",
        "-o",
        program,
    )
    return program


@pytest.mark.parametrize("processor", ["Opteron_G1", "Nehalem"])
def test_it_runs_on_an_emulated_processor_without_avx(pipe_model, tmp_path, processor):
    model, feed = convolutional()
    expected, command = (
        run_reference(model, feed),
        ["qemu-x86_64", "-cpu", processor, pipe_model, tmp_path / "model.so"],
    )
    nnc.compile(model, tmp_path / "model.so", cpu="portable", compress=True)
    assert error_of(through_pipes(command, feed, expected), expected) < 1e-4
    nnc.compile(model, tmp_path / "model.so", cpu="x86-64-v3")
    with pytest.raises(nnc.Error, match="which this processor lacks"):
        through_pipes(command, feed, expected)
