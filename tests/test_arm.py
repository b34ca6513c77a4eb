"""Artifacts for Arm, run under qemu-user by a runtime that is built for it here."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from lossy_models import classifier, model_of, noise
from onnx_models import assert_same, run, run_reference

import nnc

ROOT = Path(__file__).resolve().parent.parent
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
WITH_DOT_PRODUCT, WITHOUT = "neoverse-n1", "cortex-a72"
UNSANITIZED = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}

pytestmark = pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)), reason=f"needs {COMPILER} and {EMULATOR}"
)


@pytest.fixture(scope="module")
def emulate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    program, artifact = folder / "pipe_model", folder / "model.so"
    sources = [ROOT / "tests/pipe_model.c", *(ROOT / "runtime").rglob("*.c")]
    flags = ["-D_GNU_SOURCE", '-DNNC_VERSION="0"', f"-I{ROOT}", "-idirafter", "/usr/include", "-static"]
    subprocess.run([COMPILER, *flags, *sources, "-lm", "-o", program], check=True, env=UNSANITIZED)

    def outputs(model, feed, like, cpu, runs_on=None, **options):
        nnc.compile(model, artifact, cpu=cpu, **options)
        command = [EMULATOR, "-cpu", runs_on or cpu, program, artifact]
        data = b"".join(array.tobytes() for array in feed.values())
        done = subprocess.run(command, input=data, capture_output=True, check=False, env=UNSANITIZED)
        if done.returncode:
            raise nnc.Error(done.stderr.decode())
        parts = np.split(
            np.frombuffer(done.stdout, np.uint8), np.cumsum([y.nbytes for y in like[:-1]], dtype=int)
        )
        return [part.view(y.dtype).reshape(y.shape) for part, y in zip(parts, like, strict=True)]

    return outputs


def whole_range(random, dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def integer_products(seed):
    """A matmul for each pair of signs, with NumPy's sums; and a padded convolution."""
    random, inputs, nodes, weights, feed, sums = np.random.default_rng(seed), [], [], {}, {}, []
    for i, (left, right) in enumerate((a, b) for a in ("uint8", "int8") for b in ("uint8", "int8")):
        rows, depth, columns = (int(random.integers(1, most)) for most in (30, 300, 70))
        x, w = whole_range(random, left, rows, depth), whole_range(random, right, depth, columns)
        a, b = whole_range(random, left), whole_range(random, right, columns)
        inputs.append(f"{left}[{rows}, {depth}] x{i}")
        nodes.append(f"y{i} = MatMulInteger(x{i}, w{i}, a{i}, b{i})")
        feed[f"x{i}"], weights = x, weights | {f"w{i}": w, f"a{i}": np.asarray(a), f"b{i}": b}
        sums.append((x.astype("i") - a) @ (w.astype("i") - b))
    image, filters = whole_range(random, "uint8", 1, 7, 6, 5), whole_range(random, "int8", 21, 7, 3, 3)
    padded = np.pad(image.astype("i") - 9, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    sums.append(np.einsum("ncyxij,mcij->nmyx", windows, filters.astype("i")))
    inputs, outputs = ", ".join(inputs), ", ".join(f"int32[] y{i}" for i in range(5))
    text = f"""({inputs}, uint8[1, 7, 6, 5] image) => ({outputs}) <uint8 zero = {{9}}> {{
        {" ".join(nodes)}  y4 = ConvInteger<pads = [1, 1, 1, 1]>(image, filters, zero) }}"""
    return model_of(text, filters=filters, **weights), feed | {"image": image}, sums


@pytest.mark.parametrize(("cpu", "seed"), [(WITH_DOT_PRODUCT, 0), (WITH_DOT_PRODUCT, 1), (WITHOUT, 2)])
def test_integer_products_are_exact(emulate, cpu, seed):
    model, feed, sums = integer_products(seed)
    assert_same(emulate(model, feed, sums, cpu), sums)


def test_floats_agree_with_onnx_runtime(emulate):
    text = """(float[1, 16, 12, 12] x) => (float[] y) <int64[3] tokens = {1, 16, 144}> {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1)  b = Gelu(a)  c = Conv<pads = [1, 1, 1, 1], group = 16>(b, w2)
        q = Reshape(c, tokens)  k = Transpose<perm = [0, 2, 1]>(q)
        scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, q)
    }"""
    model = model_of(text, w1=noise(16, 16, 3, 3) / 12, w2=noise(16, 1, 3, 3) / 9)
    feed = {"x": noise(1, 16, 12, 12)}
    expected = run_reference(model, feed)
    assert_same(emulate(model, feed, expected, WITHOUT), expected)


@pytest.mark.parametrize(("quantize", "rows"), [("fp16", 1), ("int8-weights", 9), ("int4-weights", 1)])
def test_narrow_weights_agree_with_this_machine(emulate, quantize, rows):
    model, feed, options = classifier(rows), {"x": noise(rows, 64)}, {"quantize": quantize, "no_report": True}
    expected = run(model, feed, quantize=quantize)
    np.testing.assert_allclose(
        emulate(model, feed, expected, WITH_DOT_PRODUCT, **options), expected, atol=1e-3
    )


def test_a_missing_feature_or_another_processor_is_refused(emulate, tmp_path):
    with pytest.raises(nnc.Error, match="dot-product extension"):
        emulate(*integer_products(0), WITH_DOT_PRODUCT, runs_on=WITHOUT)
    nnc.compile(classifier(), tmp_path / "arm.so", cpu=WITHOUT, O=3)
    with pytest.raises(nnc.Error, match="AArch64"):
        nnc.load(tmp_path / "arm.so")
