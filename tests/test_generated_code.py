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


def inner_blocks(assembly):
    """The basic blocks of innermost loops, going by LLVM's comments."""
    blocks = re.split(r"^(?=\.LBB\w+:|(?:#|//) %bb\.)", assembly, flags=re.M)
    headers = [block for block in blocks if "Inner Loop Header" in block]
    members = tuple(f"in Loop: Header={block[2 : block.index(':')]} " for block in headers)
    return headers + [block for block in blocks if any(mark in block for mark in members)]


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
    "depthwise": (
        "(float[n, 64, 56, 56] x) => (float[] y) {y = Conv<pads = [1, 1, 1, 1], group = 64>(x, w)}",
        {"w": (64, 1, 3, 3)},
    ),
    "attention": (
        """(float[n, 4, s, 64] q, float[n, 4, 64, s] k, float[n, 4, s, 64] v) => (float[] y)
           {p = MatMul(q, k) e = Softmax(p) y = MatMul(e, v)}""",
        {},
    ),
}

# For each row of the table of instruction sets: a multiplication of whole vectors, and the sums in its tile.
INSTRUCTION_SETS = {
    "x86-64": (r"mulps", 8),
    "x86-64-v2": (r"mulps", 8),
    "x86-64-v3": (r"vfmadd.*%ymm", 12),
    "x86-64-v4": (r"vfmadd.*%zmm", 24),
    "neoverse-n1": (r"fmla\tv\d+\.4s", 20),
    "cortex-a72": (r"fmla\tv\d+\.4s", 20),
}
VECTOR_SPILL = r"(%[xyz]mm|\b[qds])\d+\b.*(Spill|Reload)"
LEAST_PRODUCTS = 16  # in a loop that sums
EXPONENTIAL = r"(pslld|shl)\s.*[$#]23\b"  # Softmax interleaves more polynomials than there are registers for.


@pytest.mark.parametrize("cpu", INSTRUCTION_SETS)
@pytest.mark.parametrize("product", PRODUCTS)
def test_sums_stay_in_registers(cli, save, product, cpu):
    (graph, shapes), (multiply, sums) = PRODUCTS[product], INSTRUCTION_SETS[cpu]
    assembly = cli("compile", save(graph, **shapes), "--cpu", cpu, "--emit", "asm", "-o", "-").stdout
    blocks = [block for block in inner_blocks(assembly) if not re.search(EXPONENTIAL, block)]
    products = {block: len(re.findall(multiply, block)) for block in blocks}
    assert max(products.values()) >= (LEAST_PRODUCTS if product == "depthwise" else 4 * sums)
    for block, count in products.items():
        assert count < LEAST_PRODUCTS or not re.search(VECTOR_SPILL, block), block


BYTE_INSTRUCTIONS = {
    "x86-64": (r"pmaddwd", 6),
    "x86-64-v2": (r"pmaddubsw", 6),
    "x86-64-v3": (r"vpmaddubsw.*%ymm", 6),
    "x86-64-v4": (r"vpmaddubsw.*%zmm", 12),
    "alderlake": (r"\{vex\}\s+vpdpbusd.*%ymm", 12),
    "cascadelake": (r"vpdpbusd.*%zmm", 24),
    "neoverse-n1": (r"sdot\tv\d+\.4s", 20),
}


@pytest.fixture
def quantized_matmul(tmp_path):
    model = parse("""(uint8[rows, 384] x) => (float[] y) <float scale = {0.1}, uint8 zero = {3}> {
        a = DequantizeLinear(x, scale, zero)  b = DequantizeLinear(w, scale)  y = MatMul(a, b)}""")
    weights = np.random.default_rng(0).normal(0, 12, (384, 512)).astype(np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("cpu", BYTE_INSTRUCTIONS)
def test_bytes_are_multiplied_in_registers(cli, quantized_matmul, cpu):
    multiply, sums = BYTE_INSTRUCTIONS[cpu]
    assembly = cli("compile", quantized_matmul, "--cpu", cpu, "--emit", "asm", "-o", "-").stdout
    busiest = max(inner_blocks(assembly), key=lambda block: len(re.findall(multiply, block)))
    assert len(re.findall(multiply, busiest)) >= 2 * sums
    if multiply.startswith("pmadd"):
        return  # SSE overwrites an operand, so its tiles are a few registers short
    assert not re.search(VECTOR_SPILL, busiest), busiest


def test_without_a_dot_product_arm_multiplies_floats(cli, quantized_matmul):
    flags = ["--cpu", "cortex-a72", "--emit", "asm", "-o", "-"]
    assert "fmla\tv" in cli("compile", quantized_matmul, *flags).stdout
    assert "fmla\tv" not in cli("compile", quantized_matmul, *flags, "--enable", "integer-products").stdout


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
    ordered = summary(cli, model, "--disable", "merge-projections")
    assert TENSOR_BYTES <= ordered["live_bytes"] <= 1.25 * TENSOR_BYTES
    unordered = summary(cli, model, "-O1", "--disable", "reuse-memory")
    assert 4 * TENSOR_BYTES <= unordered["live_bytes"] <= 4.0625 * TENSOR_BYTES


def test_unfused_maps_run_in_place(cli, save):
    layers = " ".join(f"t{i + 1} = Tanh(t{i})" for i in range(8))
    assert workspace(cli, save(f"(float[64, 256] t0) => (float[] t8) {{{layers}}}"), "-O1") == TENSOR_BYTES


def unrolled_recurrence(save, steps):
    layers = " ".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Tanh(m{i})" for i in range(steps))
    joined = f"y = Concat<axis = 0>({', '.join(f'h{i + 1}' for i in range(steps))})"
    return save(f"(float[8, 64] h0) => (float[] y) {{{layers} {joined}}}", w=(64, 64))


def test_a_weight_with_many_readers_is_stored_once(cli, save):
    assert summary(cli, unrolled_recurrence(save, 10))["weight_bytes"] == 64 * 64 * 4


def test_the_parts_of_a_concat_share_their_kernel(cli, save):
    report = summary(cli, unrolled_recurrence(save, 10))
    assert (report["kernels"], report["distinct_kernels"]) == (10, 1)
