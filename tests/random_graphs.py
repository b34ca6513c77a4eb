"""Seeded random ONNX graphs. Each step takes a tensor, and adds a node or a pattern that reads it."""

import math

import numpy as np
from onnx import helper
from random_graph_builder import MOST_ELEMENTS, ONE, RUNS, Builder, fixed, is_fixed, require

SMOOTH = [
    *("Abs", "Atan", "Celu", "Cos", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "Identity"),
    *("LeakyRelu", "Mish", "Neg", "Relu", "Relu", "Relu", "Selu", "Sigmoid", "Sin", "Softplus", "Softsign"),
    "Tanh",
]
TYPES = ["f4", "f4", "f4", "f8", "i8", "i8", "i4", "i4", "i2", "i1", "u1", "?"]


def is_float(x):
    return x.dtype.kind == "f"


def written(g, axis, rank):
    """An axis, counted from either end."""
    return axis - rank if g.chance(0.4) else axis


def some_axes(g, rank):
    require(rank > 0)
    return g.sample(range(rank), g.choice([1, g.randint(1, rank)]))


def axes_operand(g, axes, rank):
    return g.integers([written(g, axis, rank) for axis in axes])


def cast(g, x, dtype):
    return g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def broadcast_fits(*shapes):
    try:
        results = [np.broadcast_shapes(*([size[run] for size in s] for s in shapes)) for run in RUNS]
    except ValueError:
        return False
    return max(map(math.prod, results)) <= MOST_ELEMENTS


def partner(g, x, dtype=None):
    """An old or a new tensor that broadcasts with x."""
    dtype = dtype or x.dtype
    old = [y for y in g.values if y.dtype == dtype and broadcast_fits(x.shape, y.shape)]
    if old and g.chance(0.5):
        return g.choice(old)
    shape = [g.size() if size == ONE and g.chance(0.3) else g.choice([size, size, ONE]) for size in x.shape]
    shape = g.choice([shape, shape, shape[g.randint(0, x.rank) :], [], [g.size(), *shape]])
    require(broadcast_fits(x.shape, shape))
    return g.choice([g.weight, g.weight, g.input])(shape, dtype)


def positive(g, x):
    return g.op("Add", g.op("Abs", x), g.constant(1, x.dtype))


# Elementwise


def unary(g, x):
    if not is_float(x):
        return g.op("Not" if x.dtype == bool else g.choice(["Abs", "Neg", "Sign", "BitwiseNot"]), x)
    if g.chance(0.15):
        return g.op("Clip", x, *(g.choice([None, g.constant(limit, x.dtype)]) for limit in (-0.5, 1.25)))
    if g.chance(0.15):
        return g.op(g.choice(["Log", "Reciprocal", "Sqrt"]), positive(g, x))
    return g.op(g.choice(SMOOTH), x)


def binary(g, x):
    operands = g.sample([x, partner(g, x)], 2)
    if x.dtype == bool:
        return g.op(g.choice(["And", "Or", "Xor"]), *operands)
    others = ["Sum", "Mean"] if is_float(x) else ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    return g.op(g.choice(["Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", *others]), *operands)


def divide(g, x):
    require(x.dtype != bool)
    if g.chance(0.5):
        divisor = positive(g, partner(g, x))
    else:
        divisor = g.constant(g.choice([1, 2, 3, 4, 7] + [-1, -2, -3] * (x.dtype.kind != "u")), x.dtype)
    require(divisor.everywhere(lambda a: a != 0))
    if is_float(x) or g.chance(0.5):
        return g.op("Div", x, divisor)
    return g.op("Mod", x, divisor, fmod=g.randint(0, 1))


def power(g, x):
    require(is_float(x))
    exponent = g.choice([1, 2, 2, 3, 0.5, -0.5, -1, 1.5])
    return g.op("Pow", x if exponent in (1, 2, 3) else positive(g, x), g.constant(exponent, x.dtype))


def round_off(g, x):
    require(is_float(x) and x.exact)
    return g.op(g.choice(["Ceil", "Floor", "Round", "Sign"]), x)


def compare(g, x):
    y = partner(g, x)
    require(x.exact and y.exact)
    result = g.op(g.choice(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]), x, y)
    return g.op("Where", g.expose(result), x, y) if g.chance(0.5) else result


def where(g, x):
    condition, y = partner(g, x, "?"), partner(g, x)
    require(broadcast_fits(x.shape, y.shape, condition.shape))
    return g.op("Where", condition, *g.sample([x, y], 2))


def convert(g, x):
    require(x.exact)
    if g.chance(0.15):
        return cast(g, cast(g, x, "f2"), "f4")
    dtype = g.choice(TYPES)
    require(not is_float(x) or dtype != "u1" or x.everywhere(lambda a: a >= 0))
    return cast(g, x, dtype)


# Moving data


def transpose(g, x):
    require(x.rank > 1)
    return g.op("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def reshape(g, x):
    """Merges a run of axes, and cuts it up differently."""
    start = g.randint(0, x.rank)
    end = g.randint(start, x.rank)
    rest = math.gcd(*(math.prod(size[run] for size in x.shape[start:end]) for run in RUNS))
    middle = [-1]
    for _ in range(g.randint(0, 2)):
        middle.append(g.choice([n for n in range(1, min(rest, 40) + 1) if rest % n == 0]))
        rest //= middle[-1]
    g.shuffle(middle)
    head = [size[0] if is_fixed(size) and g.chance(0.5) else 0 for size in x.shape[:start]]
    if all(map(is_fixed, x.shape[end:])):
        return g.op("Reshape", x, g.integers(head + middle + [size[0] for size in x.shape[end:]]))
    return g.op("Reshape", x, g.op("Concat", g.integers(head + middle), g.op("Shape", x, start=end), axis=0))


def change_rank(g, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == ONE]
    if ones and g.chance(0.6):
        return g.op("Squeeze", x, axes_operand(g, g.sample(ones, g.randint(1, len(ones))), x.rank))
    if g.chance(0.3):
        return g.op("Flatten", x, axis=g.randint(-x.rank, x.rank))
    return g.op("Unsqueeze", x, axes_operand(g, [g.randint(0, x.rank)], x.rank + 1))


def repeat(g, x):
    if x.rank and g.chance(0.4):
        return g.op("Tile", x, g.integers([g.choice([1, 1, 2, 3]) for _ in x.shape]))
    if g.chance(0.4):
        return g.op("Expand", x, g.op("Shape", partner(g, x)))
    shape = [g.randint(1, 5) if size == ONE else 1 for size in [ONE, *x.shape]]
    return g.op("Expand", x, g.integers(shape[g.randint(0, 1) :]))


def cut(g, x, axes=None):
    axes = axes or some_axes(g, x.rank)
    ranges = []
    for axis in axes:
        size, step = min(x.shape[axis]), g.choice([1, 1, 1, 1, 2, 3, -1, -2])
        low, high = sorted([g.randrange(size), g.randrange(size)])
        start, end = (low, high + 1) if step > 0 else (high, low - 1)
        beyond = g.choice([1000, 2**63 - 2]) if step > 0 else g.choice([-1000, -(2**63)])
        end = beyond if end < 0 or g.chance(0.4) else end - size if end < size and g.chance(0.4) else end
        ranges.append((written(g, start, size), end, step))
    starts, ends, steps = map(g.integers, zip(*ranges, strict=True))
    return g.op("Slice", x, starts, ends, axes_operand(g, axes, x.rank), steps)


def split(g, x):
    axis = some_axes(g, x.rank)[0]
    size = x.shape[axis][0]
    require(is_fixed(x.shape[axis]) and size > 1)
    first = g.choice([size // 2, g.randint(1, size - 1)])
    a, b = g.node("Split", x, g.integers([first, size - first]), axis=written(g, axis, x.rank), outputs=2)
    if a.shape == b.shape and g.chance(0.5):
        return g.op("Mul", a, b)
    g.values.append(a)
    return b


def pad(g, x):
    axes, mode = some_axes(g, x.rank), g.choice(["constant", "constant", "edge", "reflect", "wrap"])
    sizes = [min(x.shape[axis]) for axis in axes] * 2
    if mode in ("reflect", "wrap"):
        amounts = [g.randint(0, min(3, size - 1)) for size in sizes]
    else:
        amounts = [g.randint(-1 if mode == "constant" and size > 2 else 0, 3) for size in sizes]
    value = g.constant(g.array([], x.dtype)) if mode == "constant" and g.chance(0.5) else None
    return g.op("Pad", x, g.integers(amounts), value, axes_operand(g, axes, x.rank), mode=mode)


def concat(g, x):
    axis = some_axes(g, x.rank)[0]

    def resized(y, size):
        return [*y.shape[:axis], size, *y.shape[axis + 1 :]]

    old = [y for y in g.values if (y.dtype, y.rank, resized(y, ONE)) == (x.dtype, x.rank, resized(x, ONE))]
    parts = [x]
    for _ in range(g.randint(1, 3)):
        size = (0, 0) if g.chance(0.1) else g.size()
        new = g.chance(0.4) or not old
        parts.append(g.choice([g.weight, g.input])(resized(x, size), x.dtype) if new else g.choice(old))
    g.shuffle(parts)
    return g.op("Concat", *parts, axis=written(g, axis, x.rank))


def indices(g, shape, size):
    """Positions on an axis of that size, counted from either end."""
    require(broadcast_fits(shape))
    dtype = g.choice(["i4", "i8"])

    def draw(run, limit):
        return np.asarray(g.numbers.integers(-limit, limit, [s[run] for s in shape]), dtype)

    if all(map(is_fixed, shape)) and g.chance(0.6):
        return g.constant(draw(0, min(size)))
    return g.given([draw(run, size[run]) for run in RUNS])


def gather(g, x):
    axis = some_axes(g, x.rank)[0]
    if g.chance(0.3):
        operator, shape = "GatherElements", [*x.shape[:axis], g.size(), *x.shape[axis + 1 :]]
    else:
        operator, shape = "Gather", [g.size() for _ in range(g.choice([0, 1, 1, 2]))]
        require(broadcast_fits(x.shape[:axis] + shape + x.shape[axis + 1 :]))
    return g.op(operator, x, indices(g, shape, x.shape[axis]), axis=written(g, axis, x.rank))


def positions(g, x):
    """Adds each element's position on the last axis, worked out from the shape."""
    require(x.rank and x.dtype != bool)
    size = g.op("Gather", g.op("Shape", x), g.integers(-1))
    count = g.op("Range", g.integers(0), size, g.integers(1))
    return g.op("Add", x, cast(g, g.op("Mod", count, g.integers(g.randint(2, 5))), x.dtype))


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


STEPS = {
    unary: 6,
    binary: 10,
    divide: 3,
    power: 1,
    round_off: 1,
    compare: 3,
    where: 2,
    convert: 4,
    transpose: 7,
    reshape: 6,
    change_rank: 3,
    repeat: 3,
    cut: 6,
    split: 2,
    pad: 4,
    concat: 4,
    gather: 4,
    positions: 0.5,
    reduce: 6,
    find_extreme: 1.5,
    softmax: 2.5,
    layer_norm: 2.5,
    channel_norm: 1.5,
    gelu: 0.5,
    pool: 6,
    conv: 10,
    matmul: 5,
    gemm: 5,
    attention: 3,
}


def start(g):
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
