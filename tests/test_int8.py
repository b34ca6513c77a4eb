"""--quantize int8 and int8-dynamic, against ONNX Runtime in float32."""

import re

import numpy as np
import pytest
from lossy_models import classifier, model_of, noise, recurrent
from onnx_models import run, run_reference
from test_half import error, graph_text, matrix, verify_each_pass  # noqa: F401

import nnc.backend

MODES = ["int8", "int8-dynamic"]
WITH_VNNI, WITH_AVX2, WITHOUT_DOT_PRODUCTS = "cascadelake", "haswell", "cortex-a53"


def options(mode, samples):
    """As their own validation, none of the samples are kept apart."""
    return {"quantize": mode} | ({"calibrate": samples, "validate": samples} if mode == "int8" else {})


def filters(count, channels, side):
    return noise(count, channels, side, side) / np.float32(side * channels**0.5)


def layer(w):
    rows, columns = w.shape
    return model_of(f"(float[n, {rows}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}", w=w)


def error_of(model, x, **chosen):
    return error(run(model, {"x": x}, **chosen), run_reference(model, {"x": x}))


def nodes(text, operation):
    """For each such node: the type of its result, and whether it multiplies integers."""
    found = re.findall(rf"= {operation}\S*(?: \S+\))*? (\w+)\[.*\n(.*)", re.sub(r"\([a-z]+=.*?\)", "", text))
    return [(dtype, "i32(" in factor and "f32(" not in factor) for dtype, factor in found]


def network():
    """A stem, a max pool, a residual block with a depthwise convolution, a concat and a head."""
    text = """(float[n, 3, 16, 16] x) => (float[n, 64, 8, 8] y) {
        stem = Conv<pads = [1, 1, 1, 1]>(x, w1, bias)
        a = Relu(stem)
        pool = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a)
        wide = Conv(pool, w2)
        b = Relu(wide)
        each = Conv<group = 64, pads = [1, 1, 1, 1]>(b, w3)
        c = Relu(each)
        narrow = Conv(c, w4)
        sum = Add(narrow, pool)
        side = Conv<pads = [1, 1, 1, 1]>(sum, w5)
        both = Concat<axis = 1>(side, sum)
        y = Conv(both, w6)
    }"""
    sizes = [(32, 3, 3), (64, 32, 1), (64, 1, 3), (32, 64, 1), (32, 32, 3), (64, 64, 1)]
    return model_of(text, bias=noise(32), **{f"w{k + 1}": filters(*size) for k, size in enumerate(sizes)})


IMAGES = noise(12, 3, 16, 16)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", [0, 2])
def test_a_layer_has_the_error_of_bytes(mode, level):
    chosen = options(mode, noise(200, 128))
    assert 0.007 < error_of(layer(matrix(128, 37)), noise(9, 128), O=level, **chosen) < 0.016


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", [1, 2])
def test_a_convolutional_network(mode, level):
    assert 0.002 < error_of(network(), noise(3, 3, 16, 16), O=level, **options(mode, IMAGES)) < 0.03


def test_activations_stay_bytes_through_pools_sums_and_concats(graph_text):  # noqa: F811
    text = graph_text(network(), cpu=WITH_VNNI, **options("int8", IMAGES))
    assert nodes(text, "conv") == [("u8", True)] * 5 + [("f32", True)]
    assert [dtype for name in ("reduce", "concat", "map") for dtype, _ in nodes(text, name)].count("f32") <= 1
    assert [nodes(text, name)[0][0] for name in ("reduce", "concat")] == ["u8", "u8"]


@pytest.mark.parametrize("mode", MODES)
def test_where_integers_are_slower_only_weights_are_rounded(mode, graph_text):  # noqa: F811
    text = graph_text(network(), cpu=WITHOUT_DOT_PRODUCTS, **options(mode, IMAGES))
    assert "u8" not in text
    assert len(re.findall(r"const i8", text)) == 5  # the depthwise one has too few


@pytest.mark.parametrize(("cpu", "pays"), [(WITH_VNNI, True), (WITH_AVX2, False)])
def test_two_channels_pay_only_with_a_dot_product(cpu, pays, graph_text):  # noqa: F811
    model = model_of(
        "(float[n, 2, 9, 9] x) => (float[n, 32, 7, 7] y) { y = Conv(x, w) }", w=filters(32, 2, 3)
    )
    text = graph_text(model, cpu=cpu, **options("int8", noise(4, 2, 9, 9)))
    assert nodes(text, "conv") == [("f32", pays)]


def test_dynamic_scales_keep_the_samples_of_a_batch_apart():
    x = noise(3, 3, 16, 16) * np.float32([1, 1000, 0.001]).reshape(3, 1, 1, 1)
    prepared = nnc.backend.prepare(network(), quantize="int8-dynamic")
    together = prepared.run({"x": x})[0]
    for k in range(3):
        np.testing.assert_array_equal(together[k], prepared.run({"x": x[k : k + 1]})[0][0])


def test_each_row_has_its_own_dynamic_scale():
    w, x = matrix(64, 32), noise(6, 64)
    sizes = np.float32([1, 1e-20, 1e20, 0, 1, 1])[:, None]
    x[4, 7], x[5, 9] = np.nan, np.inf
    y = run(layer(w), {"x": x * sizes}, quantize="int8-dynamic")[0]
    for row in range(3):
        assert error([y[row] / sizes[row]], [x[row] @ w]) < 0.02
    assert not y[3].any()
    assert not np.isfinite(y[4:]).any()


LOUDNESS = np.where(np.arange(64) % 35 == 5, 100, 1).astype(np.float32)


@pytest.mark.parametrize(
    ("ranges", "least", "most"), [(None, 0, 0.03), ("percentile", 0, 0.03), ("min-max", 0.3, 9)]
)
def test_each_channel_has_a_range_unless_min_max_is_asked_for(ranges, least, most):
    model, x = layer(matrix(64, 48) / LOUDNESS[:, None]), noise(300, 64) * LOUDNESS
    assert least < error_of(model, x[250:], ranges=ranges, **options("int8", x[:250])) < most


@pytest.mark.parametrize("ranges", ["least-error", "percentile"])
@pytest.mark.parametrize(("samples", "rows"), [(2, 4), (20, 50), (4, 500_000)])
@pytest.mark.parametrize("loud_first", [True, False])
def test_loud_samples_are_not_clipped_for_quiet_ones(ranges, samples, rows, loud_first):
    loud = np.random.default_rng(0).uniform(-1, 1, (rows, 32)).astype(np.float32)
    feeds = [{"x": loud}] * (samples // 2) + [{"x": loud / 4}] * (samples // 2)
    chosen = options("int8", feeds if loud_first else feeds[::-1])
    assert 1e-3 < error_of(layer(matrix(32, 48)), loud[:100], ranges=ranges, **chosen) < 0.02


@pytest.mark.parametrize("mode", MODES)
def test_a_norm_with_outlier_gains(mode):
    text = "(float[n, 64] x) => (float[n, 48] y) { a = LayerNormalization(x, gain) y = MatMul(a, w) }"
    model = model_of(text, gain=LOUDNESS, w=matrix(64, 48) / LOUDNESS[:, None] ** 0.5)
    assert error_of(model, noise(9, 64), **options(mode, noise(250, 64))) < 0.02


def test_the_mean_error_of_the_weights_is_made_up_for():
    """Every weight but a column's largest rounds down by 0.4 steps, and every input is positive."""
    w = np.full((256, 128), 1.4 / 127, np.float32)  # wide enough for integers to pay on every processor
    w[0] = 1
    x = np.random.default_rng(0).uniform(1, 2, (120, 256)).astype(np.float32)
    assert error_of(layer(w), x[100:], quantize="int8-dynamic") > 0.15
    assert error_of(layer(w), x[100:], ranges="min-max", **options("int8", x[:100])) < 0.01


@pytest.mark.parametrize("value", [0, 3, -3, 1e-30, 1e30])
def test_constant_activations(value):
    text = "(float[n, 64] x) => (float[n, 32] y) { sums = MatMul(x, w) y = Add(sums, bias) }"
    model = model_of(text, w=matrix(64, 32), bias=noise(32) * np.float32(abs(value) or 1))
    x = np.full((4, 64), value, np.float32)
    assert error_of(model, x, **options("int8", x)) < 0.01


@pytest.mark.parametrize("mode", MODES)
def test_tiny_weights_beside_a_large_bias(mode):
    """In steps of such weights, the bias would overflow any integer."""
    text = """(float[n, 64] x) => (float[n, 32] y) {
        sums = MatMul(x, w1) shifted = Add(sums, bias) hidden = Relu(shifted) y = MatMul(hidden, w2)
    }"""
    sizes = np.tile(np.float32([0, 1e-44, 1e-38, 1e-20, 1e-9, 1, 1, 1]), 8)
    model = model_of(text, w1=matrix(64, 64) * sizes, bias=noise(64) * 5, w2=matrix(64, 32))
    assert error_of(model, noise(7, 64), **options(mode, noise(100, 64))) < 0.03


def test_a_channel_that_was_silent_in_calibration_still_counts():
    samples, w = np.abs(noise(100, 64)), matrix(64, 32)
    samples[:, 3] = 0
    x = np.zeros((1, 64), np.float32)
    x[0, 3] = 0.5
    assert error_of(layer(w), x, **options("int8", samples)) < 0.2


@pytest.mark.parametrize("mode", MODES)
def test_a_layer_in_a_loop(mode):
    samples = {"x": noise(30, 64), "past": noise(30, 64, seed=1)}
    feed = {name: array[:1] for name, array in samples.items()}
    assert (
        1e-3 < error(run(recurrent(), feed, **options(mode, samples)), run_reference(recurrent(), feed)) < 0.1
    )


@pytest.mark.parametrize("mode", MODES)
def test_embedding_tables_shrink(mode, graph_text):  # noqa: F811
    text = "(int64[n] x) => (float[n, 32] y) { rows = Gather(table, x) y = MatMul(rows, w) }"
    model, ids = model_of(text, table=noise(100, 64), w=matrix(64, 32)), np.arange(100)
    assert "const i8[100, 64]" in graph_text(model, **options(mode, ids))
    assert error_of(model, ids, **options(mode, ids)) < 0.02


def test_kept_layers_have_float_weights_and_inputs(graph_text):  # noqa: F811
    text = graph_text(classifier(), cpu=WITH_VNNI, keep_float="touchy", **options("int8", noise(20, 64)))
    assert nodes(text, "matmul") == [("f32", True), ("u8", False), ("u8", True), ("f32", True)]


def test_a_table_shares_the_bytes_of_its_output_matrix(graph_text):  # noqa: F811
    text = """(int64[n] x) => (float[n, 100] y) {
        rows = Gather(table, x) w = Transpose(table) y = MatMul(rows, w)
    }"""
    model = model_of(text, table=noise(100, 64))
    assert len(re.findall(r"const \w+\[\d+, \d+\]", graph_text(model, quantize="int8-dynamic"))) == 1
    assert error_of(model, np.arange(100), quantize="int8-dynamic") < 0.02
