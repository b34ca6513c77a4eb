"""The four raced models cut down to a block or two, and some more that reach the remaining kernels.

They are small enough for the stand-in driver and for compute-sanitizer, and need no PyTorch. Their shapes are
fixed, so each kernel in the source is launched, and ragged, so that tiles hang over the edges.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.inputs import Array, Feed

HEADS, HEAD = 2, 64
WIDTH = HEADS * HEAD
WORDS = 101
MICROSOFT = "com.microsoft"


class Network:
    """A model in the making, with seeded weights and inputs. Values are known by their names."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="reduced")
        self.feed: Feed = {}
        self.random = np.random.default_rng(0)

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)

    def normal(self, *shape: int, scale: float = 1) -> Array:
        return self.random.normal(0, scale, shape).astype(np.float32)

    def codes(self, dtype: type[np.integer[Any]], *shape: int) -> Array:
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)

    def input(self, name: str, array: Array) -> str:
        self.feed[name] = array
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
        return name

    def output(self, *names: str) -> None:
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)

    def value(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self.graph.initializer)}"
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """Operands that are not names become constants."""
        results = [f"{operator}{len(self.graph.node)}.{k}" for k in range(count)]
        inputs = [self.value(operand) for operand in operands]
        self.graph.node.append(helper.make_node(operator, inputs, results, results[0], **attributes))
        return results

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]


MODELS: dict[str, Callable[[Network], None]] = {}


def reduced(build: Callable[[Network], None]) -> Callable[[Network], None]:
    MODELS[build.__name__] = build
    return build


def network(name: str) -> Network:
    net = Network()
    MODELS[name](net)
    return net


# Layers.


def linear(net: Network, x: str, inputs: int, outputs: int) -> str:
    product = net("MatMul", x, net.normal(inputs, outputs, scale=inputs**-0.5))
    return net("Add", product, net.normal(outputs, scale=0.1))


def conv(
    net: Network, x: str, inputs: int, outputs: int, side: int = 1, stride: int = 1, groups: int = 1
) -> str:
    depth = inputs // groups
    weights = net.normal(outputs, depth, side, side, scale=(2 / (depth * side * side)) ** 0.5)
    bias = net.normal(outputs, scale=0.1)
    return net("Conv", x, weights, bias, strides=[stride] * 2, pads=[side // 2] * 4, group=groups)


def classify(net: Network, x: str, channels: int) -> None:
    net.output(linear(net, net("Flatten", net("GlobalAveragePool", x)), channels, 37))


def norm(net: Network, x: str) -> str:
    return net("LayerNormalization", x, 1 + net.normal(WIDTH, scale=0.1), net.normal(WIDTH, scale=0.1))


def heads_of(net: Network, x: str) -> str:
    heads = net("Reshape", linear(net, x, WIDTH, WIDTH), [0, 0, HEADS, HEAD])
    return net("Transpose", heads, perm=[0, 2, 1, 3])


def attend(net: Network, queries: str, keys: str, values: str, mask: str) -> str:
    scores = net("Mul", net("MatMul", queries, net("Transpose", keys, perm=[0, 1, 3, 2])), HEAD**-0.5)
    visible = net("Cast", net("Unsqueeze", mask, [1, 2]), to=onnx.TensorProto.BOOL)
    weights = net("Softmax", net("Add", scores, net("Where", visible, 0.0, -np.inf)))
    heads = net("Transpose", net("MatMul", weights, values), perm=[0, 2, 1, 3])
    return linear(net, net("Reshape", heads, [0, 0, WIDTH]), WIDTH, WIDTH)


def feed_forward(net: Network, x: str, approximate: str) -> str:
    hidden = net("Gelu", linear(net, x, WIDTH, 2 * WIDTH), approximate=approximate)
    return linear(net, hidden, 2 * WIDTH, WIDTH)


def padded_mask(net: Network, length: int) -> str:
    return net.input("mask", (np.arange(length) < [[length], [length // 3]]).astype(np.int64))


# Models.


@reduced
def resnet(net: Network) -> None:
    x = net("Relu", conv(net, net.input("image", net.normal(2, 3, 38, 38)), 3, 32, side=7, stride=2))
    x = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for inputs, stride in ((32, 2), (128, 1)):
        y = net("Relu", conv(net, x, inputs, 64))
        y = conv(net, net("Relu", conv(net, y, 64, 64, side=3, stride=stride)), 64, 128)
        x = net("Relu", net("Add", y, x if stride == 1 else conv(net, x, inputs, 128, stride=stride)))
    classify(net, x, 128)


@reduced
def mobilenet(net: Network) -> None:
    def relu6(x: str) -> str:
        return net("Clip", x, 0.0, 6.0)

    x = relu6(conv(net, net.input("image", net.normal(2, 3, 42, 42)), 3, 16, side=3, stride=2))
    for inputs, stride in ((16, 2), (24, 1)):
        wide = 6 * inputs
        y = relu6(conv(net, relu6(conv(net, x, inputs, wide)), wide, wide, 3, stride, groups=wide))
        y = conv(net, y, wide, 24)
        x = net("Add", x, y) if stride == 1 else y
    classify(net, relu6(conv(net, x, 24, 160)), 160)


@reduced
def bert(net: Network) -> None:
    length = 70  # more than one tile of keys
    ids, mask = net.input("ids", net.random.integers(WORDS, size=(2, length))), padded_mask(net, length)
    x = norm(net, net("Add", net("Gather", net.normal(WORDS, WIDTH), ids), net.normal(length, WIDTH)))
    queries, keys, values = (heads_of(net, x) for _ in range(3))
    x = norm(net, net("Add", x, attend(net, queries, keys, values, mask)))
    x = norm(net, net("Add", x, feed_forward(net, x, "none")))
    net.output(x, net("Tanh", linear(net, net("Gather", x, 0, axis=1), WIDTH, WIDTH)))


@reduced
def gpt2(net: Network) -> None:
    past, table = 45, net.value(net.normal(WORDS, WIDTH))
    ids, mask = net.input("ids", net.random.integers(WORDS, size=(2, 1))), padded_mask(net, past + 1)
    x = net("Add", net("Gather", table, ids), net.normal(WIDTH))
    y = norm(net, x)
    keys, values = (
        net("Concat", net.input(name, net.normal(2, HEADS, past, HEAD)), heads_of(net, y), axis=2)
        for name in ("keys", "values")
    )
    x = net("Add", x, attend(net, heads_of(net, y), keys, values, mask))
    x = norm(net, net("Add", x, feed_forward(net, norm(net, x), "tanh")))
    net.output(net("MatMul", x, net("Transpose", table)), keys, values)


@reduced
def large_tiles(net: Network) -> None:
    """Enough results to fill a GPU with the largest tiles, and several steps of their pipeline."""
    net.output(net("Relu", linear(net, net.input("x", net.normal(1270, 72)), 72, 1160)))


@reduced
def primitives(net: Network) -> None:
    x = net.input("x", net.normal(37, 300))
    places = net.input("places", net.random.integers(37, size=(50, 300)))
    # Distinct whole numbers, so that rounding to 16 bits cannot change their order.
    ranks = net.input("ranks", net.random.permuted(np.tile(np.arange(200), (5, 1)), axis=1))
    net.output(
        net("Transpose", x),
        net("Softmax", x),
        net("CumSum", x, 1),
        net("ReduceSum", x, [0]),
        net("ReduceMax", x, [1]),
        net("ScatterElements", x, places, net.input("updates", net.normal(50, 300)), reduction="add"),
        *net.several(2, "TopK", ranks, [20]),
    )


@reduced
def integers(net: Network) -> None:
    """Scales are powers of two, so the right bytes are beyond doubt. Signed weights keep to 7 bits, since
    some kernels of ONNX Runtime saturate sums of two products at 16."""

    def layer(x: str, inputs: int, outputs: int, side: int, scale: float, groups: int = 1) -> str:
        weights = net.codes(np.int8, outputs, inputs // groups, side, side) // 2
        grid = 1.0, np.uint8(119)
        operands = (
            x,
            *grid,
            weights,
            scale,
            np.int8(0),
            *grid,
            net.codes(np.int16, outputs).astype(np.int32) // 8,
        )
        return net("QLinearConv", *operands, pads=[side // 2] * 4, group=groups)

    x = layer(net.input("image", net.codes(np.uint8, 2, 3, 13, 11)), 3, 48, 3, 2**-8)
    x = layer(layer(x, 48, 48, 3, 2**-7, groups=48), 48, 72, 3, 2**-10)
    net.output(layer(x, 72, 40, 1, 2**-8))
    for rows, depth, columns, left, right in (
        (1, 208, 37, np.uint8, np.int8),
        (37, 1000, 72, np.int8, np.int8),
        (70, 150, 21, np.uint8, np.uint8),
        (1270, 272, 1160, np.uint8, np.int8),
    ):
        a, b = net.input(f"rows{rows}", net.codes(left, rows, depth)), net.codes(right, depth, columns)
        net.output(net("MatMulInteger", a, b // 2 if right is np.int8 else b, left(9), right(5)))


@reduced
def narrow_weights(net: Network) -> None:
    """Bytes with a scale for each column, and then 4 bits in groups: for one row, and for tiles."""
    depth, hidden, columns, group = 208, 160, 37, 32
    codes, scales = net.codes(np.int8, depth, hidden), net.normal(hidden, scale=1e-3)
    first = net("DequantizeLinear", codes, scales)
    groups = hidden // group
    second = (
        net.value(net.codes(np.uint8, columns, groups, group // 2)),
        net.value(net.normal(columns * groups, scale=0.02)),
        net.value(net.codes(np.uint8, columns, (groups + 1) // 2)),
    )
    for rows in 1, 70:
        x = net("Relu", net("MatMul", net.input(f"rows{rows}", net.normal(rows, depth)), first))
        net.output(net("MatMulNBits", x, *second, domain=MICROSOFT, K=hidden, N=columns, block_size=group))
