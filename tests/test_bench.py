"""The arithmetic behind the figures that bench/ reports. Every time here is made up."""

from xml.etree import ElementTree

import numpy as np
import onnx
import onnx.parser
import pytest

from bench import chart, results
from bench.machine import Peaks
from bench.models import MODELS
from bench.results import Race, Result
from bench.work import Work, count_work

SVG = "{http://www.w3.org/2000/svg}"


def race(model, nnc, work=None):
    """ONNX Runtime takes one second, on a machine of 100 GFLOP/s and 10 GB/s. None is a failure."""
    times = {"nnc": Result([nnc] if nnc else []), "onnxruntime": Result([1]), "openvino": Result([2])}
    return Race(MODELS[model], {}, work or Work(1, 1), 1, times, [Peaks(100e9, 10e9)])


def means(*races):
    return {mean["group"]: mean["speedups"]["nnc"]["onnxruntime"] for mean in results.means_json(races)}


def test_variants_share_a_vote_and_groups_stay_apart():
    races = race("resnet18", 1 / 9), race("gpt2", 1 / 2), race("gpt2_state", 1 / 8), race("mlp", 1 / 100)
    assert means(*races) == {"part of headline": pytest.approx(6)}


def test_a_failure_leaves_no_mean():
    assert means(race("resnet18", 0.5), race("resnet50", None)) == {"part of headline": None}


@pytest.mark.parametrize(
    ("work", "limit", "share"), [(Work(80e9, 2e9), "FMA", 0.4), (Work(10e9, 5e9), "memory", 0.25)]
)
def test_the_share_is_of_the_peak_that_binds(work, limit, share):
    summary = results.race_json(race("gpt2", 2, work))
    assert (summary["limit"], summary["engines"]["nnc"]["share_of_peak"]) == (limit, pytest.approx(share))


def test_work_counts_products_but_not_tables(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        net (int64[1, 4] words) => (float[1, 2, 7] y) {
            rows = Gather(table, words)
            narrow = Conv<group = 2>(rows, filters)
            wide = ConvTranspose<strides = [2]>(narrow, spreads)
            y = MatMul(wide, matrix)
        }""")
    shapes = {"table": (99, 10), "filters": (6, 2, 3), "spreads": (6, 2, 2), "matrix": (16, 7)}
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    onnx.save(model, tmp_path / "model.onnx")
    work = count_work(tmp_path / "model.onnx", {"words": np.zeros((1, 4), np.int64)})
    assert work == Work(flops=2 * (8 * 36 + 8 * 24 + 2 * 112), weight_bytes=4 * (36 + 24 + 112))


def test_bars_are_in_proportion_to_the_speed_over_onnx_runtime():
    races = [results.race_json(race("resnet18", 0.25)), results.race_json(race("resnet50", None))]
    svg = ElementTree.fromstring(chart.draw({"processor": "<A & B>", "races": races, "geometric_means": []}))
    widths = [float(bar.get("width")) for bar in svg.iter(f"{SVG}rect")][2:]  # after the legend's
    assert [4 * width / widths[0] for width in widths] == pytest.approx([4, 0.5, 0, 0.5], abs=0.01)
    assert {"4.00", "0.50", "failed"} <= {text.text for text in svg.iter(f"{SVG}text")}
