"""Steps of a random graph that work element by element, or move data."""

import math

import numpy as np
from onnx import helper
from random_graph_builder import MOST_ELEMENTS, ONE, RUNS, is_fixed, require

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


def scatter(g, x):
    require(x.dtype != bool)
    axis = some_axes(g, x.rank)[0]
    shape = [*x.shape[:axis], g.size(), *x.shape[axis + 1 :]]
    operands = x, indices(g, shape, x.shape[axis]), g.input(shape, x.dtype)
    return g.op("ScatterElements", *operands, axis=axis, reduction=g.choice(["add", "max", "min"]))


def triangle(g, x):
    require(x.rank > 1)
    return g.op("Trilu", x, g.integers(g.randint(-2, 2)), upper=g.randint(0, 1))


def resize(g, x):
    """Scales are powers of two, so that source positions are exact."""
    require(x.rank == 4 and x.dtype == "f")
    scales = [1, 1, *(g.choice([1, 2, 2, 4] + [0.5] * (min(size) > 1)) for size in x.shape[2:])]
    return g.op(
        "Resize",
        x,
        None,
        g.constant(scales, "f"),
        mode=g.choice(["nearest", "linear"]),
        coordinate_transformation_mode=g.choice(["asymmetric", "half_pixel"]),
        nearest_mode=g.choice(["floor", "round_prefer_floor"]),
    )


BASIC_STEPS = {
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
    scatter: 1,
    triangle: 1,
    resize: 3,
}
