"""--quantize int8-weights and int4-weights, and --share-weights, against ONNX Runtime in float32."""

import re

import numpy as np
import pytest
from lossy_models import model_of, noise
from onnx_models import run, run_reference
from report_models import perceptron, report, saved
from test_half import error, graph_text, matrix, verify_each_pass  # noqa: F401

import nnc

BYTES, NIBBLES, SHARED = {"quantize": "int8-weights"}, {"quantize": "int4-weights"}, {"share_weights": 4}
# The options, the error for normal weights with a little to spare, and the bits that are stored for each.
MODES = [(BYTES, 0.009, 8), (NIBBLES, 0.085, 4.75), (SHARED, 0.105, 4)]
each_mode = pytest.mark.parametrize(("options", "bound", "bits"), MODES, ids=["int8", "int4", "shared"])


def layer(w):
    rows, columns = w.shape
    return model_of(f"(float[n, {rows}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}", w=w)


def rounded(w, **options):
    """The weights that the compiled layer multiplies by."""
    return run(layer(w), {"x": np.eye(len(w), dtype=np.float32)}, **options)[0]


@pytest.fixture
def measure(tmp_path):
    """Gives the compile summary, with the error."""

    def compile_and_run(model, x, **options):
        summary = nnc.compile(model, tmp_path / "model.so", no_report=True, **options)
        feed = {"x": x}
        return summary | {
            "error": error(nnc.load(tmp_path / "model.so").run(None, feed), run_reference(model, feed))
        }

    return compile_and_run


@each_mode
@pytest.mark.parametrize(("level", "depth"), [(0, 128), (2, 75)])
def test_a_layer_has_the_error_of_its_bits(measure, options, bound, bits, level, depth):
    assert bound / 2 < measure(layer(matrix(depth, 37)), noise(9, depth), O=level, **options)["error"] < bound


@each_mode
@pytest.mark.parametrize(
    ("text", "x", "w"),
    [
        ("(float[1, 256] x) => (float[1, 128] y) { y = MatMul(x, w) }", (1, 256), (256, 128)),
        (
            "(float[1, 64, 6, 6] x) => (float[1, 64, 4, 4] y) { y = Conv(x, w) }",
            (1, 64, 6, 6),
            (64, 64, 3, 3),
        ),
    ],
    ids=["matmul", "conv"],
)
def test_the_artifact_holds_only_those_bits(measure, options, bound, bits, text, x, w):
    alike = noise(*x[:2], *[1] * (len(x) - 2), seed=1)  # as neighbouring pixels are, which rounding expects
    summary = measure(model_of(text, w=noise(*w)), alike + noise(*x), **options)
    assert summary["weight_bytes"] * 8 / np.prod(w) < 1.03 * bits
    assert summary["error"] < 1.3 * bound


def correlated(count, *shape, seed):
    """Samples whose last axis has a large mean, and mostly varies in eight directions."""
    *rows, width = shape
    return 2 + noise(count, *rows, 8, seed=seed) @ noise(8, width) / 3 + noise(count, *shape, seed=seed) / 10


@each_mode
def test_calibration_lets_errors_cancel(measure, options, bound, bits):
    model, x = layer(matrix(128, 40)), correlated(1, 64, 128, seed=1)[0]
    calibrated = measure(model, x, calibrate=list(correlated(4, 256, 128, seed=2)), **options)
    assert calibrated["error"] < 0.2 * measure(model, x, **options)["error"]


def test_the_taps_of_a_window_cancel_each_other_too(measure):
    """Rounding each weight to its nearest would leave over 0.1."""
    text = "(float[1, 32, 12, 12] x) => (float[1, 16, 10, 10] y) { y = Conv(x, w) }"
    model = model_of(text, w=noise(16, 32, 3, 3))
    x, *samples = noise(200, 1, 32, 1, 1) + noise(200, 1, 32, 12, 12) / 20
    assert measure(model, x, calibrate=samples, **NIBBLES)["error"] < 0.04
    assert measure(model, x, **NIBBLES)["error"] < 0.05


def test_errors_cancel_for_positive_inputs_without_samples(measure):
    assert measure(layer(matrix(512, 64)), 3 + noise(9, 512), **NIBBLES)["error"] < 0.04


@pytest.mark.parametrize(
    ("sample", "size"), [(np.zeros((64, 64)), 1), (noise(1, 64), 1), (noise(64, 64), 1e30)]
)
def test_dead_few_or_huge_samples_do_no_harm(measure, sample, size):
    samples, x = [np.float32(sample * size)] * 2, np.float32(noise(9, 64) * size)
    assert measure(layer(matrix(64, 32)), x, calibrate=samples, **NIBBLES)["error"] < 0.1


@pytest.mark.parametrize(("options", "bound"), [(BYTES, 0.015), (NIBBLES, 0.15)])
def test_huge_channels_after_a_norm_cost_neither_accuracy_nor_a_node(graph_text, options, bound):  # noqa: F811
    """As in a language model's output matrix, where only the differences between columns count."""
    gain, w = np.ones(128, np.float32), matrix(128, 200)
    gain[[3, 70]], w[[3, 70]] = 200, 0.2 + w[[3, 70]] / 200
    text = "(float[n, 128] x) => (float[n, 200] y) { h = LayerNormalization(x, gain) y = MatMul(h, w) }"
    model, feed = model_of(text, gain=gain, w=w), {"x": noise(9, 128)}
    assert re.findall(r" = (?!const)(\w+)", graph_text(model, **options)) == ["norm", "matmul"]
    [y], [expected] = run(model, feed, **options), run_reference(model, feed)
    assert np.linalg.norm(y - expected) < bound * np.linalg.norm(expected - expected.mean(1, keepdims=True))


@each_mode
@pytest.mark.parametrize("size", [1e-30, 1e25])
def test_the_size_of_the_weights_does_not_matter(options, bound, bits, size):
    w = noise(64, 32) * np.float32(size)
    assert error([rounded(w, **options)], [w]) < bound


@each_mode
def test_zeros_stay_zero(options, bound, bits):
    w = np.where(noise(64, 32, seed=1) < 0, 0, noise(64, 32))
    w[:, 5] = 0
    x = correlated(1, 256, 64, seed=1)[0]
    result = run(layer(w), {"x": np.eye(65, 64, dtype=np.float32)}, calibrate=[x, x], **options)[0]
    np.testing.assert_allclose((result[:-1] - result[-1])[w == 0], 0, atol=1e-5)


@each_mode
def test_a_column_of_zeros_gives_zero(options, bound, bits):
    """Kernels sum codes and zero points apart, and its scale must not magnify what they leave."""
    w = matrix(64, 40) / 1000
    w[:, 5] = 0
    assert abs(run(layer(w), {"x": noise(1, 64)}, **options)[0][0, 5]) < 1e-30


def test_weights_that_are_not_finite_stay_as_they_are():
    w = noise(64, 32)
    w[3, 4] = np.inf
    np.testing.assert_array_equal(np.delete(rounded(w, **NIBBLES), 4, 1), np.delete(w, 4, 1))


def test_a_table_has_a_scale_for_each_row(measure):
    table = noise(500, 64) * np.exp(noise(500, 1))
    text = """(int64[n] x) => (float[n, 8] y) {
        rows = Gather(table, x) h = LayerNormalization<epsilon = 0.0>(rows, gain) y = MatMul(h, w) }"""
    model = model_of(text, table=table, gain=np.ones(64, np.float32), w=matrix(64, 8))
    summary = measure(model, np.arange(500), **NIBBLES)
    assert summary["error"] < 0.009
    assert summary["weight_bytes"] < 1.5 * table.size


# The errors of the best quantizers for a normal distribution (Max, 1960), and their limit, 1.65 / 2^bits.
@pytest.mark.parametrize(("bits", "best"), [(1, 0.6028), (2, 0.3428), (3, 0.1859), (5, 0.0500), (8, 0.0064)])
def test_a_codebook_is_near_the_best(bits, best):
    w = noise(128, 256)
    result = rounded(w, share_weights=bits)
    assert len(np.unique(result)) == 2**bits
    assert error([result], [w]) < 1.04 * best


@pytest.mark.parametrize("values", [[1.5], [-3, 0.25, 0.5, 7, 40], [0, 1, 2, 3, 4, 5, 6, 100]])
def test_weights_that_are_shared_already_do_not_change(values):
    w = np.random.default_rng(0).choice(np.float32(values), (64, 32))
    np.testing.assert_array_equal(rounded(w, share_weights=3), w)


def test_a_codebook_goes_with_half_precision(measure):
    summary = measure(layer(matrix(256, 128)), noise(9, 256), quantize="fp16", **SHARED)
    assert summary["weight_bytes"] * 8 / (256 * 128) < 4.1
    assert summary["error"] < 0.105


def test_codes_compress_to_their_entropy(measure):
    """Nine in ten weights are zero, which takes 0.47 bits to say; the others take under 4."""
    w = np.where(noise(512, 512, seed=1) < 1.28, 0, noise(512, 512))
    plain, packed = (measure(layer(w), noise(9, 512), compress=on, **SHARED) for on in (False, True))
    assert packed["error"] == plain["error"]
    assert packed["compressed_weight_bytes"] * 8 / w.size < 1


def test_a_codebook_is_decoded_into_scratch_and_not_for_each_tile(cli, tmp_path):
    def workspace(*flags):
        measuring = ["--batch", "64", "--threads", "1", "--iterations", "1", "--warmup", "0"]
        return report(cli, "bench", source, *flags, *measuring)["results"][0]["workspace_bytes"]

    source = saved(perceptron(512), tmp_path)
    assert workspace("--share-weights", "6") == workspace("--quantize", "int8-weights") > workspace()
