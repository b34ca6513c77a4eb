"""Properties of the generated code that speed and memory depend on, read off the assembly and the summary."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import parse


@pytest.fixture
def save(tmp_path):
    def write(graph, **shapes):
        model, random = parse(graph), np.random.default_rng(0)
        for name, shape in shapes.items():
            model.graph.initializer.append(
                numpy_helper.from_array(random.normal(size=shape).astype("f"), name)
            )
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


def straight_loops(assembly):
    """The bodies of loops that have no branch inside."""
    return [
        body for _, body in re.findall(r"^(\.LBB\w+):.*\n((?:[\t #](?!j).*\n)+?)\tj\w+\t\1$", assembly, re.M)
    ]


PRODUCTS = {
    "matmul": (
        "(float[rows, 384] x) => (float[] y) {p = MatMul(x, w) q = Add(p, b) y = Gelu(q)}",
        {"w": (384, 512), "b": (512,)},
    ),
    "direct": (
        "(float[n, 32, 29, 29] x) => (float[] y) {p = Conv<strides = [2, 2]>(x, w) y = Relu(p)}",
        {"w": (64, 32, 3, 3)},
    ),
    "winograd": (
        "(float[n, 64, 28, 28] x) => (float[] y) {y = Conv<pads = [1, 1, 1, 1]>(x, w)}",
        {"w": (64, 64, 3, 3)},
    ),
}


@pytest.mark.parametrize(("cpu", "register", "sums"), [("x86-64-v3", "ymm", 12), ("x86-64-v4", "zmm", 24)])
@pytest.mark.parametrize("product", PRODUCTS)
def test_register_tiles_do_not_spill(cli, save, product, cpu, register, sums):
    graph, shapes = PRODUCTS[product]
    assembly = cli("compile", save(graph, **shapes), "--cpu", cpu, "--emit", "asm", "-o", "-").stdout
    tiles = [
        body
        for body in straight_loops(assembly)
        if len(re.findall(rf"vfmadd.*%{register}", body)) >= 4 * sums
    ]
    assert tiles
    for body in tiles:
        assert not re.search(r"vmov\w+\t%[xyz]mm\d+, .*\(", body), body


@pytest.mark.parametrize(
    ("flags", "expected"), [([], True), (["-O1"], False), (["--disable", "fast-convolution"], False)]
)
def test_winograd_is_a_choice_of_the_default_level(cli, save, flags, expected):
    graph, shapes = PRODUCTS["winograd"]
    listing = cli("compile", save(graph, **shapes), *flags, "--emit", "llvm", "-o", "-").stdout
    assert ("@winograd" in listing) == expected


def summary(cli, model, *flags):
    return json.loads(cli("compile", model, *flags, "--json", "-o", model.with_suffix(".so")).stdout)


def workspace(cli, model, *flags):
    return summary(cli, model, *flags)["workspace_bytes"]


TENSOR_BYTES = 64 * 256 * 4


def test_a_chain_of_products_takes_turns_between_two_buffers(cli, save):
    layers = " ".join(f"t{i + 1} = MatMul(t{i}, w)" for i in range(8))
    model = save(f"(float[64, 256] t0) => (float[] t8) {{{layers}}}", w=(256, 256))
    assert workspace(cli, model) == 2 * TENSOR_BYTES
    assert workspace(cli, model, "--disable", "reuse-memory") == 7 * TENSOR_BYTES


def test_the_summary_has_the_peak_of_live_bytes(cli, save):
    """Side by side, the four wide tensors are alive together. In turn, one is, beside the narrow ones."""
    wide = " ".join(f"a{i} = MatMul(x, w{i})" for i in range(4))
    narrow = " ".join(f"b{i} = MatMul(a{i}, down)" for i in range(4))
    graph = f"(float[64, 16] x) => (float[] y) {{{wide} {narrow} y = Concat<axis = 0>(b0, b1, b2, b3)}}"
    model = save(graph, down=(256, 16), **{f"w{i}": (16, 256) for i in range(4)})
    assert TENSOR_BYTES <= summary(cli, model)["live_bytes"] <= 1.25 * TENSOR_BYTES
    unordered = summary(cli, model, "-O1", "--disable", "reuse-memory")
    assert 4 * TENSOR_BYTES <= unordered["live_bytes"] <= 4.0625 * TENSOR_BYTES


def test_unfused_maps_run_in_place(cli, save):
    layers = " ".join(f"t{i + 1} = Tanh(t{i})" for i in range(8))
    assert workspace(cli, save(f"(float[64, 256] t0) => (float[] t8) {{{layers}}}"), "-O1") == TENSOR_BYTES
