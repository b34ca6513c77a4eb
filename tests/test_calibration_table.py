"""--save-calibration and --load-calibration."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from lossy_models import LAYERS, classifier, model_of, noise

import nnc
import nnc.backend

# As the first release wrote it, for `projections`. Never write it again.
VERSION_1 = Path(__file__).with_name("calibration-v1.json")


def projections():
    """-O2 merges its two layers."""
    text = """(float[n, 16] x) => (float[n, 16] y, float[n, 16] z) {
        a = MatMul(x, w1) b = MatMul(x, w2) gated = Mul(a, b) y = MatMul(gated, w3) z = Relu(y)
    }"""
    waves = np.sin(np.arange(3 * 256, dtype=np.float64) ** 2).astype(np.float32).reshape(3, 16, 16)
    return model_of(text, w1=waves[0], w2=waves[1], w3=waves[2])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cli):
    """Holds model.onnx and its table.json."""
    folder = tmp_path_factory.mktemp("table")
    onnx.save(classifier(), folder / "model.onnx")
    np.save(folder / "x.npy", noise(40, 64))
    flags = "--quantize int8 --calibrate x.npy --save-calibration table.json --keep-float last --no-report"
    cli("compile", "model.onnx", *flags.split(), cwd=folder)
    return folder


@pytest.fixture
def load(cli, folder, tmp_path):
    """Compiles with a table of these bytes, and returns the graph or the complaint."""

    def compile_with(content, status=0, model=folder / "model.onnx"):
        (tmp_path / "table.json").write_bytes(content)
        flags = "--quantize", "int8", "--load-calibration", tmp_path / "table.json", "--emit", "ir"
        done = cli("compile", model, *flags, status=status)
        assert status == 0 or "table.json" in done.stderr
        return done.stderr if status else done.stdout

    return compile_with


@pytest.mark.parametrize(
    "flags", [[], ["--ranges", "percentile"], ["--keep-float", "first", "--cpu", "haswell"]]
)
def test_a_table_stands_for_the_samples(cli, folder, flags):
    assert list(json.loads((folder / "table.json").read_text())["layers"]) == LAYERS
    graphs = [
        cli("compile", "model.onnx", "--quantize", "int8", "--emit", "ir", *flags, *source, cwd=folder).stdout
        for source in (["--calibrate", "x.npy"], ["--load-calibration", "table.json"])
    ]
    assert "u8[" in graphs[0]
    assert graphs[0] == graphs[1]


def test_a_budget_needs_only_a_table_and_validation(folder, tmp_path):
    chosen = {"load_calibration": folder / "table.json", "validate": noise(20, 64), "max_error": 0.03}
    report = nnc.compile(classifier(), tmp_path / "model.so", preset="speed", **chosen)["lossy"]
    assert 0.005 < report["error"]["l2"] <= 0.03


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_first_version_is_read_at_every_level(level):
    x = noise(50, 16)
    expected = nnc.backend.prepare(projections()).run({"x": x})[0]
    y = nnc.backend.prepare(projections(), quantize="int8", load_calibration=VERSION_1, O=level).run(
        {"x": x}
    )[0]
    assert 0.002 < np.linalg.norm(y - expected) / np.linalg.norm(expected) < 0.05


def test_spelling_order_and_new_members_do_not_matter(folder, load):
    original = (folder / "table.json").read_bytes()
    table = json.loads(original) | {"comment": "later"}
    respelled = json.dumps(table, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig")
    assert load(respelled) == load(original)


def edit(change):
    def edited(content):
        table = json.loads(content)
        change(table, table["layers"]["third"])
        return json.dumps(table).encode()

    return edited


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "is empty"),
        (lambda content: content[:-200], "is damaged, or is not a table"),
        (lambda _: b"\x93NUMPY\x01\x00", "is not a table"),
        (lambda _: b'{"conv1": [0, 6]}', "is not a table"),
        (lambda _: b"[]", "is not a table"),
        (edit(lambda table, _: table.update(version=2)), "has version 2 of the format"),
        (edit(lambda table, _: table.pop("version")), "lacks a valid 'version'"),
        (edit(lambda table, _: table["layers"].pop("last")), "checksum does not match"),
        (edit(lambda _, layer: layer.update(max=[x * 2 for x in layer["max"]])), "checksum does not match"),
        (edit(lambda _, layer: layer["mean"].pop()), "layer 'third': 'mean' has 63 numbers, where 64 belong"),
        (edit(lambda _, layer: layer.pop("deviation")), "the list 'deviation' is missing"),
        (edit(lambda _, layer: layer.update(max=[1e39] * 64)), "other than a float32 number"),
        (edit(lambda _, layer: layer.update(min=[1] * 64)), "must include 0"),
        (edit(lambda _, layer: layer.update(percentile=[0, 0])), "must be from 1/1024"),
    ],
)
def test_damaged_and_foreign_files_are_refused(folder, load, damage, message):
    assert message in load(damage((folder / "table.json").read_bytes()), status=1)


def test_a_table_without_its_checksum_may_be_edited(folder, load):
    original = (folder / "table.json").read_bytes()
    widen = edit(
        lambda table, layer: (table.pop("checksum"), layer.update(max=[x * 2 for x in layer["max"]]))
    )
    assert load(widen(original)) != load(original)


def test_the_table_of_another_model_is_refused(folder, load, tmp_path):
    assert "lacks the layer 'first'" in load(VERSION_1.read_bytes(), status=1)
    retrained = classifier()
    retrained.graph.initializer[2].raw_data = (noise(64, 64, seed=2) / 6 + noise(64, 64) / 600).tobytes()
    onnx.save(retrained, tmp_path / "retrained.onnx")
    complaint = load((folder / "table.json").read_bytes(), status=1, model=tmp_path / "retrained.onnx")
    assert "describes other weights in layer 'third'" in complaint


@pytest.mark.parametrize(
    "flags",
    [
        "--save-calibration t",
        "--quantize int8-dynamic --load-calibration t",
        "--quantize fp16 --ranges min-max",
    ],
)
def test_the_options_serve_only_int8(cli, folder, flags):
    assert "needs --quantize int8" in cli("compile", folder / "model.onnx", *flags.split(), status=2).stderr
