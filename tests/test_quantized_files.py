"""What ONNX Runtime's quantizer writes, against ONNX Runtime.

Weights keep to 7 bits, since some of its kernels saturate sums of two products at 16.
"""

import functools

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import assert_same, check, node_model, parse, refusal, run, run_reference
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

NETWORK = """(float[N, 3, 8, 8] x, bool[N, 4, 8, 8] mask) => (float[N, 5] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, filters, shifts)  leaky = LeakyRelu<alpha = 0.2>(c)  gate = Sigmoid(c)
    gated = Mul(leaky, gate)  sum = Add(gated, c)  chosen = Where(mask, sum, leaky)
    both = Concat<axis = 1>(chosen, gate)  pooled = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(both)
    mean = GlobalAveragePool(pooled)  flat = Flatten(mean)  hidden = MatMul(flat, first)
    scores = Gemm<transB = 1>(hidden, second, bias)  y = Softmax(scores) }"""
WEIGHTS = {"filters": (4, 3, 3, 3), "shifts": (4,), "first": (8, 6), "second": (5, 6), "bias": (5,)}
QLINEAR = "Add AveragePool Concat Conv GlobalAveragePool LeakyRelu MatMul Mul Sigmoid Softmax Where"


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype("f")


def steps(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def sample(batch):
    return {"x": noise(batch, 3, 8, 8), "mask": noise(batch, 4, 8, 8) > 0}


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.rest = map(sample, [2, 2])

    def get_next(self):
        return next(self.rest, None)


@pytest.fixture
def quantize(tmp_path):
    def quantized_network(quantizer, *arguments, network=NETWORK, weights=WEIGHTS, **options):
        model = parse(network, 17, ', "com.microsoft" : 1')
        model.graph.initializer.extend(numpy_helper.from_array(noise(*s), k) for k, s in weights.items())
        onnx.save(model, tmp_path / "float.onnx")
        quantizer(tmp_path / "float.onnx", tmp_path / "small.onnx", *arguments, reduce_range=True, **options)
        return onnx.load(tmp_path / "small.onnx")

    return quantized_network


def operators(model):
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in model.graph.node}


def assert_within_a_step(model):
    """Of the last DequantizeLinear. Ties may round either way."""
    [last] = [node for node in model.graph.node if "y" in node.output]
    [step] = [numpy_helper.to_array(each) for each in model.graph.initializer if each.name == last.input[1]]
    feed = sample(3)
    np.testing.assert_allclose(run(model, feed)[0], run_reference(model, feed)[0], 0, 1.01 * step)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_operator_style(quantize, activations, per_channel):
    options = {"activation_type": activations, "per_channel": per_channel}
    options["extra_options"] = {"ForceQuantizeNoInputCheck": True}  # or it fails on Where
    model = quantize(quantization.quantize_static, Samples(), QuantFormat.QOperator, **options)
    assert {node.op_type for node in model.graph.node} >= {"QGemm", *(f"QLinear{k}" for k in QLINEAR.split())}
    assert_within_a_step(model)


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_qdq_style(quantize, domain):
    options = {"per_channel": True, "extra_options": {"UseQDQContribOps": bool(domain)}}
    model = quantize(quantization.quantize_static, Samples(), QuantFormat.QDQ, **options)
    assert operators(model) >= {f"{domain}QuantizeLinear", f"{domain}DequantizeLinear", "Conv"}
    assert_within_a_step(model)


def test_dynamic_style(quantize):
    model = quantize(quantization.quantize_dynamic, weight_type=QuantType.QUInt8)
    assert operators(model) >= {"DynamicQuantizeLinear", "ConvInteger", "MatMulInteger"}
    assert_same(run(model, sample(3)), run_reference(model, sample(3)))


@pytest.fixture(params=["int8", "uint8", "int8 per channel", "uint8 per channel"])
def quantize_dynamically(quantize, request):
    options = {
        "weight_type": QuantType.QUInt8 if request.param.startswith("u") else QuantType.QInt8,
        "per_channel": request.param.endswith("channel"),
        "extra_options": {
            "DefaultTensorType": onnx.TensorProto.FLOAT
        },  # it cannot infer fused operators' types
    }
    return functools.partial(quantize, quantization.quantize_dynamic, **options)


def quantized_lstm(quantize, direction, more_inputs="", more_operands=""):
    count = 2 if direction == "bidirectional" else 1
    network = f"""(float[T, N, 6] x {more_inputs})
        => (float[T, D, N, 5] y, float[D, N, 5] h, float[D, N, 5] c) {{
        y, h, c = LSTM<hidden_size = 5, direction = "{direction}">(x, w, r, b {more_operands}) }}"""
    weights = {"w": (count, 20, 6), "r": (count, 20, 5), "b": (count, 40), "p": (count, 15)}
    model = quantize(network=network, weights=weights)
    assert operators(model) == {"com.microsoft.DynamicQuantizeLSTM"}
    return model


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_dynamic_lstm(quantize_dynamically, direction):
    model, feed = quantized_lstm(quantize_dynamically, direction), {"x": noise(4, 3, 6)}
    assert_same(run(model, feed), run_reference(model, feed))


def test_dynamic_lstm_with_every_input(quantize):
    quantize = functools.partial(quantize, quantization.quantize_dynamic, per_channel=True)
    inputs = ", int32[N] lengths, float[1, N, 5] h0, float[1, N, 5] c0"
    model = quantized_lstm(quantize, "reverse", inputs, ", lengths, h0, c0, p")
    feed = {"x": noise(4, 3, 6), "lengths": np.int32([4, 4, 4]), "h0": noise(1, 3, 5), "c0": -noise(1, 3, 5)}
    assert_same(run(model, feed), run_reference(model, feed))
    feed["lengths"] = np.int32([2, 4, 1])  # now the states that share a range differ
    for output, expected in zip(run(model, feed), run_reference(model, feed), strict=True):
        np.testing.assert_allclose(output, expected, 0, 0.02)


def test_dynamic_encoder(quantize_dynamically):
    network = """(int32[N, T] ids, int32[N, T] kinds, int32[N, T] mask)
        => (float[N, T, 8] x, float[N, T, 8] y) {
        x, ends = com.microsoft.EmbedLayerNormalization<epsilon = 0.01>(
            ids, kinds, words, places, segments, gain, shift, mask)
        y = com.microsoft.Attention<num_heads = 2>(x, w, b, ends) }"""
    weights = {"words": (9, 8), "places": (6, 8), "segments": (2, 8), "w": (8, 24), "b": (24,)}
    model = quantize_dynamically(network=network, weights=weights | {"gain": (8,), "shift": (8,)})
    assert operators(model) >= {"com.microsoft.QEmbedLayerNormalization", "com.microsoft.QAttention"}
    ids = np.int32([[3, 8, 0, 5], [1, 1, 7, 2]])
    feed = {"ids": ids, "kinds": ids % 2, "mask": np.int32([[1, 1, 1, 1], [1, 1, 0, 0]])}
    assert_same(run(model, feed), run_reference(model, feed))


def test_dynamic_decoder(quantize_dynamically):
    network = """(float[N, T, 8] x, int32[N, S] mask, float[2, N, 2, P, 4] past)
        => (float[N, T, 8] y, float[2, N, 2, S, 4] present) {
        y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, mask, past) }"""
    model = quantize_dynamically(network=network, weights={"w": (8, 24), "b": (24,)})
    assert "com.microsoft.QAttention" in operators(model)
    feed = {"x": noise(2, 3, 8), "mask": np.int32([[1] * 5, [0] + [1] * 4]), "past": noise(2, 2, 2, 2, 4)}
    assert_same(run(model, feed), run_reference(model, feed))


# Single operators, in the forms that the network does not reach.


def grid(scale, zero, dtype):
    return np.float32(scale), dtype(zero)


def check_steps(operator, *inputs, **node):
    """Rounding may differ by a step, but only for the few results that are near a tie."""
    operator = f"com.microsoft.{operator}"
    [expected] = run_reference(*node_model(operator, inputs, ["fixed"], **node))
    for output in run(*node_model(operator, inputs, ["fixed", "dynamic", "late"], **node)):
        assert (output.dtype, output.shape) == (expected.dtype, expected.shape)
        distance = abs(output.astype(int) - expected)
        assert distance.max() <= 1 and distance.mean() <= 0.1


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_elementwise(dtype):
    a, b = (steps(dtype, 5, 1, 7), *grid(0.031, 9, dtype)), (steps(dtype, 4, 1), *grid(0.017, 70, dtype))
    check_steps("QLinearAdd", *a, *b, *grid(0.037, 9, dtype))
    check_steps("QLinearMul", *b, *a, *grid(0.11, 9, dtype))
    check_steps("QLinearSigmoid", *a, *grid(0.0071, 9, dtype))
    check_steps("QLinearLeakyRelu", *a, *grid(0.023, 9, dtype), alpha=0.3)


def test_an_absent_zero_point_is_zero():
    inputs = np.int8([-8, 3]), np.float32(1), None, np.float32(0.5)
    check("com.microsoft.QLinearLeakyRelu", *inputs, alpha=0.25, expected=np.int8([-4, 6]))


@pytest.mark.parametrize("channels_last", [0, 1])
def test_pools(channels_last):
    inputs = steps(np.uint8, 2, 5, 6, 7), *grid(0.031, 100, np.uint8), *grid(0.017, 120, np.uint8)
    check_steps("QLinearGlobalAveragePool", *inputs, channels_last=channels_last)
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1], "channels_last": channels_last}
    check_steps("QLinearAveragePool", *inputs, **window)
    check_steps("QLinearAveragePool", *inputs, count_include_pad=1, **window)


@pytest.mark.parametrize("version", [11, 13])
@pytest.mark.parametrize("axis", [None, 1])
def test_softmax_names_its_own_opset(version, axis):
    inputs = steps(np.uint8, 2, 3, 4), *grid(0.02, 100, np.uint8), *grid(1 / 256, 0, np.uint8)
    model, feed = node_model("com.microsoft.QLinearSoftmax", inputs, ["fixed"], axis=axis)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", version))
    np.testing.assert_allclose(run(model, feed)[0].astype(int), run_reference(model, feed)[0], 0, 1)


def test_qgemm():
    a = steps(np.uint8, 6, 4), *grid(0.031, 100, np.uint8)
    b = steps(np.int8, 5, 6) // 2, abs(noise(5)) / 50, steps(np.int8, 5) // 16
    node = {"transA": 1, "transB": 1, "alpha": 0.5}
    bias = steps(np.int16, 5).astype("i")
    check("com.microsoft.QGemm", *a, *b, bias, **node)
    check_steps("QGemm", *a, *b, bias, *grid(0.07, 128, np.uint8), **node)


@pytest.mark.parametrize("columns", [(), (5,)])
def test_products_that_give_floats(columns):
    b, scale, zero = steps(np.int8, 6, 5) // 2, abs(noise(*columns)) / 50, steps(np.int8, *columns) // 16
    check("com.microsoft.DynamicQuantizeMatMul", noise(2, 3, 6), b, scale)
    check("com.microsoft.DynamicQuantizeMatMul", noise(2, 3, 6), b, scale, zero, noise(5))
    inputs = steps(np.uint8, 2, 3, 6), b, np.float32(0.03), scale
    check("com.microsoft.MatMulIntegerToFloat", *inputs)
    check("com.microsoft.MatMulIntegerToFloat", *inputs, np.uint8(90), zero, noise(5))


def test_embeddings_each_have_their_own_grid():
    tables = steps(np.uint8, 9, 8), steps(np.uint8, 6, 8), None, steps(np.uint8, 8), ~steps(np.uint8, 8)
    scales = [k and np.float32(k / 100) for k in (1, 2, None, 3, 4)]
    zeros = [k and np.uint8(k) for k in (100, 110, None, 120, 130)]
    inputs = np.int32([[3, 8, 0]]), None, *tables, None, *scales, *zeros
    check("com.microsoft.QEmbedLayerNormalization", *inputs, outputs=2)


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [(4, None), (4, steps(np.uint8, 5, 2)), (4, 8 + noise(5, 3)), (8, steps(np.uint8, 5, 3)), (2, None)],
)
def test_weights_in_blocks(bits, zeros):
    inputs = noise(2, 3, 40), steps(np.uint8, 5, 3, 2 * bits), noise(15) / 2**bits, zeros, None, noise(5)
    check("com.microsoft.MatMulNBits", *inputs, K=40, N=5, bits=bits, block_size=16)


BYTES = steps(np.uint8, 1, 2, 4), *grid(0.1, 0, np.uint8)
BLOCKS = noise(1, 16), steps(np.uint8, 2, 1, 8), noise(2)
CELL = noise(1, 1, 2), steps(np.int8, 1, 2, 4), steps(np.int8, 1, 1, 4), *[None] * 5
SIZES = {"K": 16, "N": 2, "block_size": 16}


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [noise(2), np.float32(1)], {"block_size": 2}, "'block_size' is not supported"),
        ("QLinearAveragePool", BYTES + BYTES[1:], {"dilations": [2]}, "'dilations' is not supported"),
        ("QLinearSigmoid", (BYTES[0], noise(2), None, *BYTES[1:]), {}, "must have one element"),
        ("QLinearConcat", BYTES[1:], {"axis": 0}, "is missing"),
        ("DynamicQuantizeLSTM", CELL, {}, "is missing"),
        ("DynamicQuantizeLSTM", CELL + (noise(1, 3), steps(np.int8, 1, 3)) * 2, {}, "input 8"),
        ("MatMulNBits", (*BLOCKS, None, np.zeros(16, "i")), SIZES, "g_idx"),
        ("MatMulNBits", BLOCKS, SIZES | {"bits": 3}, "must be 2, 4 or 8"),
        ("MatMulNBits", BLOCKS, SIZES | {"weight_prepacked": 1}, "supported only as 0"),
        ("MatMulNBits", BLOCKS, SIZES | {"N": 3}, "MatMulNBits"),
    ],
)
def test_what_is_not_implemented_is_refused(operator, inputs, attributes, message):
    assert message in refusal(*node_model(f"com.microsoft.{operator}", inputs, ["fixed"], **attributes))
