"""--prune. Where channels are dead, or copies of others, removing them must change nothing."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_models import refusal, run, run_reference
from test_half import error, graph_text, matrix, model_of, noise, verify_each_pass  # noqa: F401
from test_shuffles import Network

import nnc

IMAGE = {"x": noise(2, 3, 9, 7)}
ROWS = {"x": noise(5, 24)}


def is_read(count):
    """Half of any number of channels."""
    return np.isin(np.arange(count) % 4, (1, 2))


def deaf(rows, columns, seed=0):
    """Weights that ignore half of their inputs."""
    return matrix(rows, columns, seed) * is_read(rows)[:, None]


class HalfDead(Network):
    """Only depthwise convolutions read the dead channels."""

    def conv(self, x, channels, filters, taps=1, group=1):
        y = super().conv(x, channels, filters, taps, group)
        if group == 1 and x != "x":
            stored = self.graph.initializer[-2]
            weights = numpy_helper.to_array(stored) * is_read(channels)[:, None, None]
            stored.CopyFrom(numpy_helper.from_array(weights, stored.name))
        return y


def residual(n):
    x = n.stem
    for _ in range(2):
        x = n.op("Add", x, n.conv(n.conv(x, 32, 16, 3), 16, 32, 3))
    return n.head(n.op("MaxPool", x, kernel_shape=[2, 2]), 32)


def squeeze_and_excite(n):
    y = n.conv(n.conv(n.stem, 32, 64), 64, 64, 3, group=64)
    gate = n.op("Sigmoid", n.conv(n.conv(n.op("GlobalAveragePool", y), 64, 8), 8, 64))
    return n.head(n.op("Add", n.stem, n.conv(n.op("Mul", y, gate), 64, 32)), 32)


def dense_block(n):
    x = n.stem
    for width in 32, 48:
        scaled = n.op("BatchNormalization", x, *(1 + noise(width, seed=k) ** 2 for k in range(4)))
        x = n.op("Concat", x, n.conv(n.op("PRelu", scaled, noise(width, 1, 1)), width, 16, 3), axis=1)
    return n.head(x, 64)


def split(n):
    first, second = (n.op("Slice", n.stem, [start], [start + 16], [1]) for start in (0, 16))
    return n.head(n.op("Concat", n.conv(second, 16, 8), first, axis=1), 24)


def flattened(n):
    cells = n.op("MaxPool", n.conv(n.stem, 32, 16), kernel_shape=[3, 3], strides=[3, 3])
    weights = matrix(16 * 6, 10) * np.repeat(is_read(16), 6)[:, None]
    return n.op("MatMul", n.op("Reshape", cells, [-1, 16 * 6]), weights)


def widths(text):
    """Of the products' results, in order of size."""
    return sorted(map(int, re.findall(r"= (?:conv|matmul)\b.*?f\d\d\[(?:[^]]*, )?(\d+)\]", text)))


def assert_exact(model, feed, **options):
    assert error(run(model, feed, prune=0.5, **options), run_reference(model, feed)) < 1e-5


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        (residual, ["n", 3, "height", "width"], [8, 8, 16, 16, 16, 24]),
        (squeeze_and_excite, ["n", 3, "height", "width"], [4, 16, 16, 24, 32, 32, 32]),
        (dense_block, [2, 3, 9, 7], [8, 8, 16, 24]),
        (split, [2, 3, 9, 7], [4, 16, 24]),
        (flattened, ["n", 3, 9, 7], [8, 10, 16]),
    ],
)
@pytest.mark.parametrize("level", [0, 2])
def test_dead_channels_go(graph_text, body, shape, expected, level):  # noqa: F811
    network = HalfDead(shape, 32)
    model = network.model(body(network))
    assert widths(graph_text(model, prune=0.5, O=level)) == expected
    assert_exact(model, IMAGE, O=level)


def transformer():
    """A plain feed-forward block, then a gated one."""
    text = """(float[n, 24] x) => (y) {
        embedded = MatMul(x, w0)
        normal = LayerNormalization(embedded, gain)
        up = MatMul(normal, w1)
        biased = Add(up, bias)
        active = Gelu(biased)
        down = MatMul(active, w2)
        sum = Add(down, embedded)
        again = LayerNormalization(sum, gain)
        gate = MatMul(again, w3)
        value = MatMul(again, w4)
        open = Sigmoid(gate)
        gated = Mul(open, value)
        y = MatMul(gated, w5)
    }"""
    wide = {f"w{k}": matrix(40, 96, k) for k in (1, 3, 4)}
    narrow = {f"w{k}": deaf(96, 40, k) for k in (2, 5)}
    return model_of(text, w0=matrix(24, 40), gain=noise(40), bias=noise(96), **wide, **narrow)


@pytest.fixture
def report(tmp_path):
    return lambda model, **options: nnc.compile(model, tmp_path / "model.so", **options)["lossy"]


def test_a_transformer_loses_hidden_units_and_says_what_stays(report):
    assert_exact(transformer(), ROWS)
    pruning = report(transformer(), prune=0.5)["pruning"]
    assert pruning["weights"] == {"before": 24 * 40 + 8 * 48 * 40, "after": 24 * 40 + 5 * 48 * 40}
    assert pruning["unpruned"] == {
        "channels read by a normalization": ["embedded", "down"],
        "channels part of an output": ["y"],
    }


def chain(between="b = Relu(a)", **weights):
    """Only the first layer's channels meet what comes between, and half of the second's are dead."""
    text = f"""(float[n, 24] x) => (y) {{
        a = MatMul(x, w1)
        {between}
        c = MatMul(b, w2)
        d = Relu(c)
        y = MatMul(d, w3)
    }}"""
    return model_of(text, **{"w1": matrix(24, 32), "w2": matrix(32, 64), "w3": deaf(64, 10)} | weights)


@pytest.mark.parametrize(
    ("between", "constant"),
    [
        ("b = LogSoftmax(a)", 0),
        ("b = CumSum(a, k)", 1),
        ("b = Gather <axis = 1> (a, k)", np.arange(32) // 2),
        ("most = ReduceMax(a, k) b = Sub(a, most)", [1]),
        ("b = Trilu(a, k)", 9),
    ],
)
def test_channels_that_are_mixed_or_told_apart_stay(between, constant):
    assert_exact(chain(between, k=constant), ROWS)


def test_channels_that_are_added_to_an_input_stay():
    assert_exact(chain("b = Add(a, x)", w1=matrix(24, 24), w2=matrix(24, 64)), ROWS)


def test_a_kept_layer_keeps_its_inputs_and_outputs(graph_text):  # noqa: F811
    assert widths(graph_text(chain(), prune=0.5)) == [10, 16, 32]
    assert widths(graph_text(chain(), prune=0.5, keep_float="y")) == [10, 16, 64]
    assert widths(graph_text(chain(), prune=0.5, keep_float="a")) == [10, 32, 32]


def test_what_cannot_be_pruned_is_refused():
    layer = model_of("(float[n, 24] x) => (y) { y = MatMul(x, w) }", w=matrix(24, 64))
    assert "Try --prune-style unstructured" in refusal(layer, prune=0.5)
    assert "no layer to prune" in refusal(layer, prune=0.5, keep_float="y")
    assert "needs --prune" in refusal(layer, prune_style="unstructured")
    assert "structured|unstructured" in refusal(layer, prune=0.5, prune_style="heads")


def with_copies():
    """Half of the channels of each layer are multiples of the others, but for one that is constant."""
    text = """(float[n, 3, 9, 7] x) => (y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w1, bias)
        b = Relu(a)
        c = Conv <strides = [2, 1], dilations = [1, 2]> (b, w2)
        d = Relu(c)
        y = Conv(d, w3)
    }"""
    w1, w2 = (np.concatenate([w, 2 * w]) / 5 for w in (noise(16, 3, 3, 3), noise(16, 32, 2, 2)))
    w1[-1] = 0
    return model_of(text, w1=w1, bias=np.eye(32, dtype="f")[-1], w2=w2, w3=noise(5, 32, 1, 1))


def test_calibration_finds_copies_and_makes_up_for_them():
    model, samples = with_copies(), noise(64, 3, 9, 7)
    expected = run_reference(model, IMAGE)
    assert error(run(model, IMAGE, prune=0.5), expected) > 0.1
    assert error(run(model, IMAGE, prune=0.5, calibrate=samples), expected) < 1e-4


def test_a_budget_lowers_the_fraction(report):
    summary = report(transformer(), prune=0.99, validate=noise(8, 24), max_error=1e-4)
    assert summary["budget"]["prune"] == 0.495
    assert summary["pruning"]["weights"]["after"] == 24 * 40 + 5 * 48 * 40


@pytest.mark.parametrize(("mode", "tolerance"), [("fp16", 3e-3), ("int8-weights", 0.03)])
def test_pruned_layers_can_be_quantized(mode, tolerance):
    outputs = run(transformer(), ROWS, prune=0.5, quantize=mode)
    assert 1e-5 < error(outputs, run_reference(transformer(), ROWS)) < tolerance


def one_layer(w):
    return model_of(f"(float[n, {len(w)}] x) => (y) {{ y = MatMul(x, w) }}", w=w)


def zeroed(w, fraction, **options):
    feed = {"x": np.eye(len(w) + 1, len(w), dtype="f")}
    sums = run(one_layer(w), feed, prune=fraction, prune_style="unstructured", **options)[0]
    return sums[:-1] - sums[-1]


def largest(w, fraction):
    return w * (np.abs(w) > np.quantile(np.abs(w), fraction))


@pytest.mark.parametrize("fraction", [0.3, 0.95])
def test_the_smallest_weights_become_zero(fraction):
    w = matrix(100, 60)
    np.testing.assert_array_equal(zeroed(w, fraction), largest(w, fraction))


def test_calibration_lets_the_other_weights_stand_in():
    w, mixing = matrix(100, 60), matrix(12, 100)
    fitted = zeroed(w, 0.7, calibrate=noise(600, 12) @ mixing)
    assert np.count_nonzero(fitted) == 1800
    assert error([mixing @ fitted], [mixing @ w]) < error([mixing @ largest(w, 0.7)], [mixing @ w]) / 4


def test_sparse_weights_take_less_room(cuda_driver, tmp_path):
    if cuda_driver:
        pytest.skip("only the CPU has a sparse kernel")

    def size(w, **options):
        return nnc.compile(one_layer(w), tmp_path / "model.so", no_report=True, **options)["weight_bytes"]

    w = matrix(256, 256)
    assert size(w, prune=0.97, prune_style="unstructured") < 0.06 * w.nbytes
    assert size(largest(w, 0.97)) < 0.06 * w.nbytes
    assert size(largest(w, 0.97), quantize="int8-weights") < 0.04 * w.nbytes
    assert size(largest(w, 0.97), disable="sparse-kernels") >= w.nbytes
    assert size(largest(w, 0.3)) >= w.nbytes
