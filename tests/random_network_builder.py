"""Builds a random network from layers. Its tensors are large enough to reach the kernels of real models."""

import math

import numpy as np
from random_graph_builder import ONE, Builder, fixed, is_fixed, require

MOST_PRODUCTS = 150_000_000
# Large, so that a norm of nearly equal numbers does not magnify their rounding.
EPSILON = 0.01


class NetworkBuilder(Builder):
    most_elements = 700_000

    def __init__(self, seed):
        super().__init__(seed)
        self.exposure = self.choice([0, 0, 0.02, 0.1])
        self.layers = []
        self.steady = set()  # The outputs that are well conditioned at any size.
        self.states = {}  # The output that can replace an input.

    def expose(self, x):
        self.layers.append(x)
        if self.chance(self.exposure):
            self.outputs.append(x)
        return x

    def attempt(self, step, *arguments):
        layers, values = len(self.layers), len(self.values)
        super().attempt(step, *arguments)
        if len(self.values) == values:
            del self.layers[layers:]

    def layer(self, operator, *operands, **attributes):
        return self.expose(self.op(operator, *operands, **attributes))

    def floats(self, shape, scale=1):
        return self.constant(self.array(shape, "f", scale))

    def scalar(self, value):
        return self.constant(value, "f")

    def length(self, low, high, dynamic):
        return (
            (self.randint(low, high), self.randint(1, high)) if dynamic else fixed(self.randint(low, high))[0]
        )

    def batch(self):
        return self.choice([ONE, ONE, ONE, (2, 2), (3, 3), (1, 2), (2, 1)])

    def width(self):
        """A number of channels."""
        return self.choice([self.randint(1, 40), 4 * self.randint(1, 12), 16 * self.randint(1, 6)])

    def reshape(self, x, *sizes):
        """A size is a number, or else read at run time: (tensor, axis) or (tensor, axis, factor)."""
        parts, static = [], []
        for size in sizes:
            if isinstance(size, int):
                parts.append(self.integers([size]))
                static.append(size)
                continue
            source, axis, *factor = size
            part = self.op("Shape", source, start=axis, end=axis + 1)
            parts.append(self.op("Mul", part, self.integers(factor)) if factor else part)
            static += [source.shape[axis][0] * math.prod(factor)] * is_fixed(source.shape[axis])
        shape = self.integers(static) if len(static) == len(sizes) else self.op("Concat", *parts, axis=0)
        return self.op("Reshape", x, shape)

    def transpose(self, x, *order):
        return self.layer("Transpose", x, perm=order)

    def slice(self, x, axis, start, end, step=1):
        return self.layer("Slice", x, *(self.integers([n]) for n in (start, end, axis, step)))

    def split(self, x, axis, *sizes):
        return self.node("Split", x, self.integers(sizes), axis=axis, outputs=len(sizes))

    def conv(self, x, filters, kernel=1, stride=1, dilation=1, group=1, padded=True):
        """With padding, a stride of 1 keeps the size. `kernel` may have a number for each axis."""
        kernel = [kernel] * (x.rank - 2) if isinstance(kernel, int) else kernel
        shape = [filters, channels(x) // group, *kernel]
        pixels = max(array.size for array in x.runs) // channels(x)
        require(pixels * math.prod(shape) < MOST_PRODUCTS and pixels * filters < self.most_elements)
        reach = [(taps - 1) * dilation for taps in kernel]
        require(padded or all(min(size) > r for size, r in zip(x.shape[2:], reach, strict=True)))
        before, after = [r // 2 * padded for r in reach], [(r + 1) // 2 * padded for r in reach]
        if any(after) and self.chance(0.1):
            x = self.layer(
                "Pad", x, self.integers([0, 0, *before, 0, 0, *after]), mode=self.pad_mode(x, after)
            )
            before = after = [0] * len(kernel)
        weights = self.floats(shape, steadying_scale(x, math.prod(shape[1:])))
        bias = self.floats([filters], 0.2) if self.chance(0.7) else None
        window = {"strides": [stride] * len(kernel), "dilations": [dilation] * len(kernel)}
        return self.layer("Conv", x, weights, bias, group=group, pads=before + after, **window)

    def pad_mode(self, x, pads):
        mirrors = all(min(size) > pad for size, pad in zip(x.shape[2:], pads, strict=True))
        return self.choice(["constant", "constant", "edge", *["reflect"] * mirrors])

    def linear(self, x, features, bias=0.6):
        depth = x.shape[-1][0]
        y = self.layer("MatMul", x, self.floats([depth, features], steadying_scale(x, depth)))
        return self.layer("Add", y, self.floats([features], 0.2)) if self.chance(bias) else y

    def activate(self, x):
        kind = self.choice(
            ["Relu", "Relu", "Clip", "SiLU", "SiLU", "Gelu", "HardSwish", "LeakyRelu", "Tanh", None]
        )
        if kind == "Clip":
            return self.layer("Clip", x, self.scalar(0), self.scalar(6))
        if kind == "SiLU":
            return self.layer("Mul", x, self.layer("Sigmoid", x))
        return self.layer(kind, x) if kind else x

    def layer_norm(self, x):
        scale = self.floats([x.shape[-1][0]], 0.7)
        if self.chance(0.7):
            return self.layer("LayerNormalization", x, scale, self.floats([x.shape[-1][0]]), epsilon=EPSILON)
        squares = self.op("ReduceMean", self.op("Mul", x, x), self.integers([-1]))
        root = self.op("Sqrt", self.op("Add", squares, self.scalar(EPSILON)))
        return self.layer("Mul", self.op("Div", x, root), scale)


def channels(x):
    return x.shape[1][0]


def steadying_scale(x, terms):
    """Of weights that give sums of about 1."""
    size = max(float(np.sqrt(np.mean(np.square(array)))) for array in x.runs)
    return 1 / (max(size, 0.5) * math.sqrt(terms))


def divisors(number):
    return [n for n in range(1, number + 1) if number % n == 0]
