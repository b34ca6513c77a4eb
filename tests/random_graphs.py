"""Seeded random ONNX graphs. Each step takes a tensor, and adds a node or a pattern that reads it."""

import math

import numpy as np
from random_basic_steps import (
    BASIC_STEPS,
    TYPES,
    axes_operand,
    binary,
    broadcast_fits,
    is_float,
    pad,
    some_axes,
    unary,
    written,
)
from random_graph_builder import ONE, Builder, fixed, is_fixed, require

# Reductions and norms


def reduce(g, x):
    axes = some_axes(g, x.rank)
    operator = g.choice(["Sum", "Sum", "Max", "Min", *["Mean", "Mean", "L2", "LogSumExp"] * is_float(x)])
    if g.chance(0.15):
        operator = g.choice(["L1", "SumSquare"])
    # The error of a long sum is large beside a result that happens to cancel.
    require(operator != "Sum" or x.everywhere(lambda a: np.abs(a).sum(tuple(axes)) < 200))
    which = None if len(axes) == x.rank and g.chance(0.5) else axes_operand(g, axes, x.rank)
    return g.op(f"Reduce{operator}", x, which, keepdims=g.randint(0, 1))


def find_extreme(g, x):
    require(x.exact)
    flags = {"keepdims": g.randint(0, 1), "select_last_index": g.randint(0, 1)}
    return g.op(g.choice(["ArgMax", "ArgMin"]), x, axis=written(g, some_axes(g, x.rank)[0], x.rank), **flags)


def running_sum(g, x):
    axis = some_axes(g, x.rank)[0]
    flags = {"exclusive": g.randint(0, 1), "reverse": g.randint(0, 1)}
    return g.op("CumSum", x, g.integers(written(g, axis, x.rank)), **flags)


def top_k(g, x):
    axis = some_axes(g, x.rank)[0]
    count = g.integers([g.randint(1, min(x.shape[axis]))])
    values, places = g.node("TopK", x, count, axis=axis, largest=g.randint(0, 1), outputs=2)
    return places if x.exact and g.chance(0.5) else values


def mostly_last_axis(g, x):
    require(x.rank and x.dtype == "f")
    return written(g, x.rank - 1 if g.chance(0.7) else g.randrange(x.rank), x.rank)


def softmax(g, x):
    axis = mostly_last_axis(g, x)
    if g.chance(0.7):
        return g.op(g.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=axis)
    top = g.expose(g.op("ReduceMax", x, g.integers([axis])))
    powers = g.expose(g.op("Exp", g.op("Sub", x, top)))
    other = axis if g.chance(0.8) else mostly_last_axis(g, x)
    total = g.op("ReduceSum", powers, g.integers([other]))
    require(total.everywhere(lambda a: a > 0.1))
    return g.op("Div", powers, total)


def epsilon_for(x, axes):
    """Large where the variance is small, so that dividing does not magnify rounding."""
    steady = x.everywhere(lambda a: a.var(tuple(axes)) > 0.05 * (1 + a.mean(tuple(axes)) ** 2))
    return 1e-5 if steady else 0.5


def layer_norm(g, x):
    axis = mostly_last_axis(g, x)
    if g.chance(0.6):
        shape, epsilon = x.shape[axis:], epsilon_for(x, range(axis % x.rank, x.rank))
        bias = g.weight(shape) if g.chance(0.7) else None
        return g.op("LayerNormalization", x, g.weight(shape), bias, axis=axis, epsilon=epsilon)
    epsilon = g.constant(epsilon_for(x, [axis]), "f")
    if g.chance(0.6):
        x = g.expose(g.op("Sub", x, g.expose(g.op("ReduceMean", x, g.integers([axis])))))
    square = g.op("Mul", x, x) if g.chance(0.5) else g.op("Pow", x, g.constant(2, "f"))
    root = g.expose(g.op("Sqrt", g.op("Add", g.op("ReduceMean", square, g.integers([axis])), epsilon)))
    return g.op("Div", x, root) if g.chance(0.6) else g.op("Mul", g.op("Reciprocal", root), x)


def channel_norm(g, x):
    require(x.rank > 1 and x.dtype == "f" and is_fixed(x.shape[1]))
    scale, bias = g.weight(x.shape[1:2]), g.weight(x.shape[1:2])
    if x.rank > 2 and g.chance(0.2):
        return g.op("InstanceNormalization", x, scale, bias, epsilon=epsilon_for(x, range(2, x.rank)))
    variance = g.constant(g.numbers.uniform(0.5, 2, x.shape[1][0]), "f")
    mean = g.weight(x.shape[1:2])
    return g.op("BatchNormalization", x, scale, bias, mean, variance, epsilon=g.choice([1e-5, 0.1]))


def gelu(g, x):
    require(x.dtype == "f")
    error = g.expose(g.op("Erf", g.op("Div", x, g.constant(g.choice([2**0.5, 2**0.5, 1.5]), "f"))))
    a, b, c = g.sample([x, g.op("Add", error, g.constant(1, "f")), g.constant(0.5, "f")], 3)
    return g.op("Mul", g.op("Mul", a, b), c)


# Windows and products


def window(g, x):
    """The attributes of a window that fits in x."""
    require(3 <= x.rank <= 5 and x.dtype == "f")
    if x.rank == 4 and g.chance(0.35):
        return {"kernel_shape": [3, 3], "pads": [1] * 4}
    kernel, dilations, before, after = [], [], [], []
    pointwise, padded, dilated = g.chance(0.2), g.chance(0.6), g.chance(0.25)
    for size in map(min, x.shape[2:]):
        taps = 1 if pointwise else g.choice([1, 2, 3, 3, 3, 5])
        dilation = g.randint(1, 3) if dilated else 1
        pads = [g.choice([taps // 2, g.randrange(taps)]) * padded for _ in range(2)]
        if (taps - 1) * dilation >= size + sum(pads):
            taps, dilation, pads = 3, 1, [1, 1]
        for values, value in zip((kernel, dilations, before, after), (taps, dilation, *pads), strict=True):
            values.append(value)
    strides = [g.choice([1, 1, 1, 2, 2, 3]) for _ in kernel]
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    # ONNX Runtime has no dilated SAME padding, and crops where a stride is longer than the window.
    if not dilated and all(s <= k for s, k in zip(strides, kernel, strict=True)) and g.chance(0.25):
        return attributes | {"auto_pad": g.choice(["SAME_UPPER", "SAME_LOWER"])}
    return attributes | {"pads": before + after}


def pool(g, x):
    attributes = window(g, x)
    if g.chance(0.2):
        return g.op(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    if "pads" in attributes:
        attributes["ceil_mode"] = int(g.chance(0.3))
    # A window that sees only padding has no defined result.
    largest = g.op("MaxPool", x, **attributes)
    require(largest.is_tame())
    if g.chance(0.5):
        return largest
    g.nodes.pop()
    return g.op("AveragePool", x, count_include_pad=g.randint(0, 1), **attributes)


def epilogue(g, x):
    """What often follows a product."""
    for step in (channel_norm, scale_channels, binary, unary):
        if g.chance(0.25) and x.is_tame():
            x = step(g, g.expose(x))
    return x


def scale_channels(g, x):
    require(x.rank > 0)
    axis = g.choice([-1, min(1, x.rank - 1)])
    shape = [x.shape[axis]] + [ONE] * (len(x.shape[axis:]) - 1)
    return g.op(g.choice(["Mul", "Mul", "Add", "Sub"]), *g.sample([x, g.weight(shape, x.dtype)], 2))


def conv(g, x):
    if x.rank > 2 and g.chance(0.15):
        x = g.expose(pad(g, x))
    attributes = window(g, x)
    require(is_fixed(x.shape[1]))
    channels = x.shape[1][0]
    group = g.choice([1, 1, channels, g.choice([n for n in range(1, channels + 1) if channels % n == 0])])
    features = group * (g.fixed_size() if group == 1 else g.choice([1, 1, 1, 2, 3]))
    require(broadcast_fits([x.shape[0], *fixed(features), *x.shape[2:]]))
    shape = [features, channels // group, *attributes["kernel_shape"]]
    weights = g.weight(fixed(*shape), scale=math.prod(shape[1:]) ** -0.5)
    bias = g.weight(fixed(features)) if g.chance(0.6) else None
    return epilogue(g, g.op("Conv", x, weights, bias, group=group, **attributes))


def conv_transpose(g, x):
    require(3 <= x.rank <= 4 and x.dtype == "f" and is_fixed(x.shape[1]))
    channels, kernel = x.shape[1][0], [g.randint(1, 4) for _ in x.shape[2:]]
    group, strides = g.choice([1, 1, channels]), [g.randint(1, 3) for _ in kernel]
    weights = g.weight(fixed(channels, g.randint(1, 5), *kernel), scale=(channels * max(kernel)) ** -0.5)
    pads = [g.randint(0, (taps - 1) // 2) for taps in kernel * 2]
    extra = [g.randrange(stride) for stride in strides]
    return g.op("ConvTranspose", x, weights, group=group, strides=strides, pads=pads, output_padding=extra)


def wide_conv(g, x):
    """With enough channels for a fast algorithm to pay."""
    require(x.rank == 4 and x.dtype == "f" and is_fixed(x.shape[1]) and x.shape[1][0] >= 8)
    channels, pads = x.shape[1][0], [g.randint(int(min(size) < 3), 1) for size in x.shape[2:] * 2]
    weights = g.weight(fixed(g.randint(8, 70), channels, 3, 3), scale=(9 * channels) ** -0.5)
    return epilogue(g, g.op("Conv", x, weights, pads=pads))


def wide_matmul(g, x):
    """Two matmuls, the second with weights that overflow the cache."""
    require(x.rank > 0 and x.dtype == "f" and broadcast_fits([*x.shape[:-1], *fixed(600)]))
    hidden, last = g.randint(400, 600), g.randint(400, 600)
    x = g.op("MatMul", x, g.weight([x.shape[-1], *fixed(hidden)], scale=max(x.shape[-1]) ** -0.5))
    weights = g.constant(g.numbers.uniform(-0.05, 0.05, [hidden, last]), "f")
    return epilogue(g, g.op("MatMul", x, weights))


def batch_for(g, x):
    return [g.choice([size, size, ONE]) for size in x.shape[:-2]][g.choice([0, 0, 1]) :]


def matmul(g, x):
    require(x.rank > 0)
    on_left, other = g.chance(0.75), g.size()
    depth = x.shape[-1 if on_left or x.rank == 1 else -2]
    require(broadcast_fits([*x.shape[:-2], max(x.shape[-2:]), other]))
    matrix = [depth, other] if on_left else [other, depth]
    shape = g.choice([matrix, matrix, matrix, batch_for(g, x) + matrix, batch_for(g, x) + matrix, [depth]])
    if x.rank > 1 and g.chance(0.15):
        y = swap_last_axes(g, x)
    else:
        y = g.weight(shape, x.dtype, scale=1 if max(depth) < 8 else max(depth) ** -0.5)
    return epilogue(g, g.op("MatMul", *((x, y) if on_left else (y, x))))


def gemm(g, x):
    require(x.rank == 2 and is_float(x))
    flip_a, flip_b, columns = g.randint(0, 1), g.randint(0, 1), g.size()
    rows, depth = x.shape[::-1] if flip_a else x.shape
    b = g.weight([columns, depth] if flip_b else [depth, columns], x.dtype, scale=max(depth) ** -0.5)
    c = g.weight(g.choice([[], [columns], [rows, ONE], [rows, columns]]), x.dtype) if g.chance(0.7) else None
    factors = {"alpha": g.choice([1.0, 1.0, -0.7]), "beta": g.choice([1.0, 1.0, 0.3])}
    return epilogue(g, g.op("Gemm", x, b, c, transA=flip_a, transB=flip_b, **factors))


def swap_last_axes(g, x):
    return g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def attention(g, x):
    require(x.rank > 1 and x.dtype == "f")
    depth, length = x.shape[-1], g.size()
    if g.chance(0.25):
        keys = values = x
    else:
        keys = g.input([*batch_for(g, x), length, depth])
        values = g.input([*batch_for(g, x), length, g.choice([depth, g.size()])])
    require(broadcast_fits([*x.shape[:-1], keys.shape[-2]]))
    scores = g.expose(g.op("MatMul", x, swap_last_axes(g, keys)))
    scores = g.op(g.choice(["Mul", "Div"]), scores, g.constant(g.choice([0.125, 0.3, 2, 5]), "f"))
    require(scores.is_tame())
    mask_shape = [g.choice([size, size, ONE]) for size in scores.shape][g.randrange(scores.rank) :]
    if g.chance(0.3):
        scores = g.op("Add", scores, g.weight(mask_shape))
    if g.chance(0.3):
        scores = g.op("Where", g.weight(mask_shape, "?"), scores, g.constant(g.choice([-np.inf, -1e9]), "f"))
    weights = g.expose(g.op("Softmax", scores, axis=-1 if g.chance(0.9) else -2))
    return g.op("MatMul", weights, values)


STEPS = BASIC_STEPS | {
    reduce: 6,
    find_extreme: 1.5,
    running_sum: 1,
    top_k: 1,
    softmax: 2.5,
    layer_norm: 2.5,
    channel_norm: 1.5,
    gelu: 0.5,
    pool: 6,
    conv: 10,
    conv_transpose: 2,
    wide_conv: 10,
    wide_matmul: 0.5,
    matmul: 5,
    gemm: 5,
    attention: 3,
}


def start(g):
    if g.chance(0.12):
        return g.input([g.choice([ONE, ONE, g.size()]), *fixed(g.randint(8, 70)), g.size(), g.size()])
    shape = [g.size() for _ in range(g.choice([0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5]))]
    dtype = "f" if g.chance(0.8) else g.choice(TYPES)
    return (g.weight if g.chance(0.1) else g.input)(shape, dtype)


def generate(seed):
    """The graph of this seed: 3 to 12 nodes, or a few more to finish a pattern."""
    g = Builder(seed)
    wanted = g.randint(3, 12)
    while len(g.nodes) < wanted:
        if not g.values or g.chance(0.01):
            g.attempt(start)
            continue
        step = g.choices(list(STEPS), list(STEPS.values()))[0]
        g.attempt(step, g.values[-1] if g.chance(0.8) else g.choice(g.values))
    made = {name for node in g.nodes for name in node.output}
    used = {name for node in g.nodes for name in node.input}
    kept = [x for x in g.values if x.name in made and (x.name not in used or g.chance(0.08))]
    g.outputs = list(dict.fromkeys(g.outputs + kept))
    return g
