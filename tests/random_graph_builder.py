"""Builds a random ONNX graph node by node, knowing every value in each of two runs.

ONNX Runtime, unoptimised, evaluates each node as it is added. That gives the expected outputs, and lets a
step look at its operands. A size is a pair, one for each run, and is dynamic if the two differ.

Graphs are well conditioned. Floats stay small, and only *exact* tensors, which have the same bits in any
correct implementation, may reach a discontinuous operator.
"""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

OPSET = 21
RUNS = (0, 1)
ONE = (1, 1)
MOST_ELEMENTS = 60_000
LARGEST_FLOAT = 24
LARGEST_INTEGER = 2**12

# Operators whose result is exact if their operands are.
SELECTING = {
    *("Abs", "Cast", "Ceil", "Clip", "Concat", "Expand", "Flatten", "Floor", "Gather", "GatherElements"),
    *("GatherND", "GlobalMaxPool", "Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax"),
    *("ReduceMin", "Relu", "Reshape", "Round", "Sign", "Slice", "Split", "Squeeze", "Tile", "Transpose"),
    *("TopK", "Trilu", "Unsqueeze", "Where"),
}
# The same, if the operands also have so few bits that nothing rounds, in any order.
ARITHMETIC = {"Add", "MatMul", "Mul", "ReduceL1", "ReduceSum", "Sub", "Sum"}


class UnsuitableError(Exception):
    """The step does not apply to its operand. It is undone, and another is drawn."""


def require(condition):
    if not condition:
        raise UnsuitableError


def fixed(*sizes):
    return [(size, size) for size in sizes]


def is_fixed(size):
    return size[0] == size[1]


@dataclass(eq=False)
class Tensor:
    name: str
    runs: list
    exact: bool = True

    @property
    def dtype(self):
        return self.runs[0].dtype

    @property
    def rank(self):
        return self.runs[0].ndim

    @property
    def shape(self):
        return list(zip(self.runs[0].shape, self.runs[1].shape, strict=True))

    def everywhere(self, predicate):
        return all(np.all(predicate(array)) for array in self.runs)

    def is_tame(self, most_elements=MOST_ELEMENTS):
        largest = LARGEST_FLOAT if self.dtype.kind == "f" else LARGEST_INTEGER
        return self.rank <= 6 and self.everywhere(
            lambda a: 0 < a.size <= most_elements and -largest <= a.min() and a.max() <= largest
        )


def make_model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def declare(tensor, shape=None):
    return helper.make_tensor_value_info(tensor.name, helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)


def evaluate(node, operands):
    """For each output of the node, its array in each run."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = helper.make_graph([node], "node", [declare(x) for x in dict.fromkeys(operands)], outputs)
    try:
        session = onnxruntime.InferenceSession(make_model(graph).SerializeToString(), options)
    except (ort_errors.NotImplemented, ort_errors.InvalidGraph) as error:
        raise UnsuitableError from error  # The operator does not take this type.
    results = [session.run(None, {x.name: x.runs[run] for x in operands}) for run in RUNS]
    return [list(arrays) for arrays in zip(*results, strict=True)]


def is_exact(operator, operands):
    if not all(x.exact for x in operands):
        return False
    if operator in ARITHMETIC:
        return all(x.everywhere(lambda a: a * 8 == np.round(a * 8)) for x in operands)
    return operator in SELECTING


class Builder(random.Random):
    most_elements = MOST_ELEMENTS

    def __init__(self, seed):
        super().__init__(seed)
        self.prefix = f"g{seed}_"
        self.numbers = np.random.default_rng(seed)
        self.names = 0
        self.inputs, self.constants, self.nodes, self.outputs = [], [], [], []
        self.values = []  # What later steps may use.
        self.dynamic_sizes = [self.dynamic_size() for _ in range(self.choice([0, 0, 0, 1, 1, 2]))]

    def chance(self, probability):
        return self.random() < probability

    def fresh_name(self):
        self.names += 1
        return f"{self.prefix}{self.names}"

    def fixed_size(self):
        if self.chance(0.8):
            return self.choice([1, 2, 3, 3, 4, 5, 6, 7, 8, 9])
        return self.choice([11, 12, 13, 15, 16, 17, 24, 31, 32, 33, 48, 64, 67, 130])

    def dynamic_size(self):
        small = 1 if self.chance(0.7) else self.randint(2, 9)
        return tuple(self.sample([small, small + self.fixed_size()], 2))

    def size(self):
        if self.dynamic_sizes and self.chance(0.35):
            return self.choice(self.dynamic_sizes)
        return fixed(self.fixed_size())[0]

    def array(self, shape, dtype, scale=1):
        require(np.prod(shape) <= self.most_elements)
        kind = np.dtype(dtype).kind
        if kind == "b":
            values = self.numbers.random(shape) < 0.6
        elif kind in "iu":
            values = self.numbers.integers(-9 if kind == "i" else 0, 10, shape)
        elif self.chance(0.5):
            values = self.numbers.integers(-16, 17, shape) / 8 * scale
        else:
            values = self.numbers.uniform(-2, 2, shape) * scale
        return np.asarray(values, dtype)

    def given(self, runs):
        """A new input of the graph."""
        x = Tensor(self.fresh_name(), runs)
        labels = [
            a if a == b else None if self.chance(0.15) else f"{self.prefix}{a}_or_{b}" for a, b in x.shape
        ]
        self.inputs.append((x, labels))
        return x

    def input(self, shape, dtype="f", scale=1):
        return self.given([self.array([size[run] for size in shape], dtype, scale) for run in RUNS])

    def constant(self, value, dtype=None):
        self.constants.append(Tensor(self.fresh_name(), [np.asarray(value, dtype)] * len(RUNS)))
        return self.constants[-1]

    def integers(self, values):
        return self.constant(values, np.int64)

    def weight(self, shape, dtype="f", scale=1):
        """Mostly a constant, which other nodes may share."""
        if not all(map(is_fixed, shape)) or self.chance(0.15):
            return self.input(shape, dtype, scale)
        old = [x for x in self.constants if (x.shape, x.dtype) == (shape, dtype) and x.is_tame()]
        if old and self.chance(0.5):
            return self.choice(old)
        sizes = [size[0] for size in shape]
        if self.chance(0.05):
            return self.constant(np.full(sizes, self.choice([0, 1])), dtype)
        return self.constant(self.array(sizes, dtype, scale))

    def node(self, operator, *operands, outputs=1, **attributes):
        """Adds a node and returns its results. Operands and attributes that are None are left out."""
        names = [self.fresh_name() for _ in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], names, **attributes)
        present = [x for x in operands if x]
        results = [Tensor(*result) for result in zip(names, evaluate(node, present), strict=True)]
        for result in results:
            result.exact = result.dtype.kind != "f" or is_exact(operator, present)
        self.nodes.append(node)
        return results

    def op(self, operator, *operands, **attributes):
        return self.node(operator, *operands, **attributes)[0]

    def expose(self, x):
        """Now and then lets a value inside a pattern have other users."""
        if self.chance(0.08) and x.is_tame():
            self.values.append(x)
            self.outputs.append(x)
        return x

    def attempt(self, step, *arguments):
        """Runs a step and keeps its result, or else leaves the graph as it was."""
        lists = [self.inputs, self.constants, self.nodes, self.outputs, self.values]
        lengths = [len(items) for items in lists]
        try:
            result = step(self, *arguments)
            require(result.is_tame(self.most_elements))
            self.values.append(result)
        except UnsuitableError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def combine(graphs):
    """One model that holds all the graphs side by side, and its feed for each run."""
    whole = onnx.GraphProto(name="random")
    for graph in graphs:
        whole.input.extend(declare(x, labels) for x, labels in graph.inputs)
        whole.initializer.extend(numpy_helper.from_array(x.runs[0], x.name) for x in graph.constants)
        whole.node.extend(graph.nodes)
        whole.output.extend(declare(x) for x in graph.outputs)
    feeds = [{x.name: x.runs[run] for graph in graphs for x, _ in graph.inputs} for run in RUNS]
    return make_model(whole), feeds


def parse_arguments(things):
    """The seeds that the command line asks for, and the folder for failures or None."""
    parser = argparse.ArgumentParser(description=f"Compares nnc with ONNX Runtime on random {things}.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the seed to stop before (default: the next)")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help=f"where to write the {things} that fail")
    options = parser.parse_args()
    return range(options.first, options.end or options.first + 1), options.save
