"""Every way to make a model smaller, with CUDA as the target, against the same on the CPU."""

import os

import numpy as np
import onnx
import pytest
from lossy_models import model_of, noise
from onnx_models import run_reference

import nnc

pytestmark = pytest.mark.cuda


def network():
    """Each kind of layer, with one row and with many, and a table that is also the last layer's weights."""
    text = """(float[1, 16, 6, 6] image, int64[1] word) => (float[1, 1024] logits) {
        a = Conv <pads = [1, 1, 1, 1]> (image, window)  b = Relu(a)
        c = Conv <pads = [1, 1, 1, 1], group = 64> (b, depthwise)  d = Relu(c)
        e = Conv (d, pointwise)  f = GlobalAveragePool(e)  g = Flatten(f)
        row = Gather(table, word)  h = Add(g, row)
        i = MatMul(h, up)  j = Relu(i)  k = MatMul(j, down)
        logits = Gemm <transB = 1> (k, table) }"""
    shapes = {"window": (64, 16, 3, 3), "depthwise": (64, 1, 3, 3), "pointwise": (64, 64, 1, 1)}
    shapes |= {"up": (64, 128), "down": (128, 64), "table": (1024, 64)}
    return model_of(text, **{name: noise(*shape) / 8 for name, shape in shapes.items()})


def feed(count):
    return {"image": noise(count, 16, 6, 6), "word": np.arange(count)}


def error(actual, wanted):
    return np.linalg.norm(actual - wanted) / np.linalg.norm(wanted)


# Flags, the greatest error, and a text that shows the kernels meant. Where activations are rounded, the
# targets may choose other layers for that, or round a tie the other way. For coded weights the CPU rounds
# rows to 16 bits.
CASES = [
    ("--quantize int8 --calibrate samples.npz", 5e-2, "Element = Bytes<"),
    ("--quantize int4-weights --compress", 2e-4, "repeat<8>"),
]
if os.environ.get("NNC_TEST_FULL"):
    CASES += [
        ("--quantize fp16", 5e-3, "Element = f16"),
        ("--quantize bf16", 3e-2, "Element = bf16"),
        ("--quantize int8-dynamic", 5e-2, "Element = Bytes<"),
        ("--quantize int8-weights", 2e-4, "matmul_dots"),
        ("--share-weights 3", 1e-5, "matmul_dots"),
        ("--share-weights 8", 1e-5, "matmul_dots"),
        ("--prune 0.5 --calibrate samples.npz", 1e-5, "conv_"),
    ]


@pytest.mark.parametrize(("flags", "tolerance", "kernel"), CASES)
def test_the_targets_agree(cli, tmp_path, monkeypatch, flags, tolerance, kernel):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "model.onnx")
    np.savez("samples.npz", **feed(8))
    command = "compile", "model.onnx", "--quiet", *flags.split()
    assert kernel in cli(*command, "--emit=cuda").stdout
    outputs = []
    for target in "cpu", "cuda":
        cli(*command, f"--target={target}", "-o", f"{target}.so")
        outputs += nnc.load(f"{target}.so").run(None, feed(1))
    (exact,) = run_reference(network(), feed(1))
    assert error(outputs[1], outputs[0]) < tolerance and error(outputs[1], exact) > 1e-5


@pytest.mark.parametrize(
    ("flag", "share"),
    [("--quantize=int8-weights", 0.27), ("--quantize=int4-weights", 0.17), ("--share-weights=4", 0.15)],
)
def test_tied_weights_are_stored_once_and_narrow(cli, tmp_path, flag, share):
    table = noise(4096, 256)
    text = """(int64[1] word) => (logits) {
        row = Gather(table, word)  h = Tanh(row)  logits = Gemm <transB = 1> (h, table) }"""
    onnx.save(model_of(text, table=table), tmp_path / "model.onnx")
    cli("compile", tmp_path / "model.onnx", "--target=cuda", flag, "--quiet", "-o", tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size < share * table.nbytes
