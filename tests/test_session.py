"""nnc.InferenceSession, held to ONNX Runtime's; and pickling."""

import copy
import gc
import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from lossy_models import noise
from report_models import decoder, perceptron, saved

import nnc

FEED = {"x": noise(3, 16)}


@pytest.fixture
def source(tmp_path):
    model = perceptron()
    model.producer_name, model.producer_version, model.domain, model.model_version = (
        "a maker",
        "2",
        "org.example",
        7,
    )
    model.doc_string, model.graph.doc_string = "Three layers", "Größe"
    onnx.helper.set_model_props(model, {"labels": "a,b"})
    return saved(model, tmp_path)


def typical_script(ort, model):
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads, options.log_severity_level = 2, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 3)
    assert "CPUExecutionProvider" in ort.get_available_providers()
    session = ort.InferenceSession(model, sess_options=options, providers=["CPUExecutionProvider"])
    meta = session.get_modelmeta()
    facts = [
        [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()],
        [
            meta.producer_name,
            meta.graph_name,
            meta.domain,
            meta.description,
            meta.graph_description,
            meta.version,
        ],
        meta.custom_metadata_map,
        session.get_providers(),
        session.get_provider_options(),
        session.get_session_options().intra_op_num_threads,
    ]
    return facts, session.run([session.get_outputs()[0].name], FEED, ort.RunOptions())


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_script_changes_only_its_import(source, form):
    (facts, outputs), (expected_facts, expected) = (
        typical_script(ort, form(source)) for ort in (nnc, onnxruntime)
    )
    assert facts == expected_facts
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_onnx_runtimes_own_options_and_compile_keywords_are_taken(source):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = nnc.InferenceSession(source, options, dim={"batch": 3}, keep_output=["a"], cpu="x86-64")
    assert session.cpu == "x86-64" and [port.shape for port in session.get_outputs()] == [[3, 64]]


def test_a_missing_provider_is_passed_over_with_a_warning(source):
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider is not available"):
        session = nnc.InferenceSession(
            source, providers=[("CoreMLExecutionProvider", {}), "CPUExecutionProvider"]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_an_artifact_will_do(source, tmp_path):
    nnc.compile(source, tmp_path / "model.so")
    for artifact in tmp_path / "model.so", (tmp_path / "model.so").read_bytes():
        assert nnc.InferenceSession(artifact, threads=1).get_modelmeta().version == 7
        with pytest.raises(nnc.Error, match="quantize can have no effect"):
            nnc.InferenceSession(artifact, quantize="fp16")


@pytest.mark.parametrize(
    "arguments",
    [("absent.onnx",), (b"junk",), (5,), ("m.onnx", ["CPUExecutionProvider"]), ("m.onnx", None, "CPU")],
)
def test_every_failure_is_an_error(arguments):
    with pytest.raises(nnc.Error):
        nnc.InferenceSession(*arguments)


def test_a_second_session_needs_no_linker(source, tmp_path, monkeypatch):
    monkeypatch.setenv("NNC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("NNC_CACHE_SIZE")
    monkeypatch.delenv("NNC_VERIFY", raising=False)
    first = nnc.InferenceSession(source).run(None, FEED)
    monkeypatch.setenv("NNC_LLD", "false")
    np.testing.assert_array_equal(nnc.InferenceSession(source.read_bytes()).run(None, FEED), first)


def test_a_pickle_has_the_artifact_that_was_loaded(source, tmp_path):
    nnc.compile(source, tmp_path / "model.so")
    for model in nnc.load(tmp_path / "model.so", threads=1), nnc.InferenceSession(source):
        nnc.compile(decoder(), tmp_path / "model.so")
        twin = copy.deepcopy(pickle.loads(pickle.dumps(model)))
        assert type(twin) is type(model)
        np.testing.assert_array_equal(twin.run(None, FEED), model.run(None, FEED))


def test_a_model_that_is_dropped_keeps_no_file_open(source):
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    pickle.loads(pickle.dumps(nnc.InferenceSession(source)))
    assert len(os.listdir("/proc/self/fd")) == before


def test_the_package_runs_as_the_command(build):
    environment = {**os.environ, "PYTHONPATH": str(build / "python")}
    version = subprocess.check_output([sys.executable, "-m", "nnc", "--version"], env=environment, text=True)
    assert version == f"nnc {nnc.__version__}\n"
