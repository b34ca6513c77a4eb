"""Artifacts for Arm, run under qemu-user by a runtime that is built for it here."""

import numpy as np
import pytest
from fleet_models import convolutional, error_of, transformer
from lossy_models import classifier, model_of, noise
from onnx_models import assert_same, run, run_reference
from programs import ROOT, needs, output_of, through_pipes

import nnc

COMPILER, EMULATOR, TRIPLE = "aarch64-linux-gnu-gcc", "qemu-aarch64", "aarch64-linux-gnu"
TOOLCHAIN = f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/packaging/aarch64.cmake"
WITH_DOT_PRODUCT, WITHOUT = "neoverse-n1", "cortex-a72"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The runtime, built as the docs say."""
    needs(COMPILER, EMULATOR)
    folder = tmp_path_factory.mktemp("arm")
    output_of("cmake", "-S", ROOT, "-B", folder / "build", TOOLCHAIN, "-DNNC_WERROR=ON")
    output_of("cmake", "--build", folder / "build")
    output_of("cmake", "--install", folder / "build", "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def emulate(installed):
    program, artifact = installed / "pipe_model", installed / "model.so"
    output_of(
        COMPILER,
        f"-I{ROOT}",
        ROOT / "tests/pipe_model.c",
        installed / "lib/libnnc.a",
        "-static",
        "-lm",
        "-o",
        program,
    )

    def outputs(model, feed, like, cpu, runs_on=None, **options):
        nnc.compile(model, artifact, cpu=cpu, **options)
        return through_pipes([EMULATOR, "-cpu", runs_on or cpu, program, artifact], feed, like)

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


@pytest.mark.parametrize("make", [convolutional, transformer])
def test_floats_agree_with_onnx_runtime(emulate, make):
    model, feed = make()
    expected = run_reference(model, feed)
    assert error_of(emulate(model, feed, expected, None, WITHOUT, triple=TRIPLE), expected) < 1e-4


@pytest.mark.parametrize("processor", [WITH_DOT_PRODUCT, WITHOUT])
def test_one_int8_artifact_runs_with_and_without_the_dot_product(emulate, processor):
    model, feed = convolutional()
    options = {"quantize": "int8", "calibrate": [feed], "no_report": True}
    expected = run_reference(model, feed)
    assert (
        0
        < error_of(emulate(model, feed, expected, None, processor, triple=TRIPLE, **options), expected)
        < 0.05
    )


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests/released").glob("format-*")), ids=lambda folder: folder.name
)
def test_released_artifacts_run(emulate, installed, folder):
    answers = np.load(folder / "answers.npz")
    command = [EMULATOR, installed / "pipe_model", folder / "arm.artifact"]
    assert (
        error_of(through_pipes(command, {"ids": answers["ids"]}, [answers["first"]]), [answers["first"]])
        < 1e-5
    )


def test_the_static_example_builds_for_arm(installed, plain_build, tmp_path):
    flags = [TOOLCHAIN, f"-DCMAKE_PREFIX_PATH={installed}", f"-DNNC_EXECUTABLE={plain_build}/nnc"]
    output_of("cmake", "-S", ROOT / "examples/static", "-B", tmp_path, *flags)
    output_of("cmake", "--build", tmp_path)
    assert output_of(EMULATOR, tmp_path / "two_models").count("reads a 0") == 2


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
