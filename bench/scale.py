"""Measures how compiling grows with the number of nodes and the size of the weights, and checks the answers.

Each model is written into a temporary folder, compiled and run by the command, and compared with NumPy.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from bench.engines import TOLERANCE, worst_error
from bench.table import markdown
from bench.usage import Usage, run_command

Matrix = NDArray[np.float64]
Writer = Callable[[Path], None]

BATCH = 3
BLOCK_NODES = 10
NARROW = 16
WIDE = 4096


@dataclass(frozen=True)
class Result:
    compiling: Usage
    running: Usage
    error: float


def save(folder: Path, graph: onnx.GraphProto, x: Matrix, y: Matrix, batch: int | str) -> None:
    """Completes a graph that starts from `x` and ends in its last node, and saves it with its data."""
    shape = [batch, x.shape[1]]
    graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    graph.output.append(helper.make_tensor_value_info(graph.node[-1].output[0], TensorProto.FLOAT, shape))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), folder / "model.onnx")
    np.save(folder / "x.npy", x.astype(np.float32))
    np.save(folder / "expected.npy", y.astype(np.float32))


def add_node(graph: onnx.GraphProto, operator: str, *inputs: str, perm: Sequence[int] | None = None) -> str:
    name = f"v{len(graph.node)}"
    graph.node.append(helper.make_node(operator, inputs, [name], perm=perm))
    return name


def add_weight(graph: onnx.GraphProto, values: NDArray[np.generic]) -> str:
    name = f"w{len(graph.initializer)}"
    graph.initializer.append(numpy_helper.from_array(values, name))
    return name


def write_deep(folder: Path, nodes: int, batch: int | str) -> None:
    """Residual blocks with weights of their own. Each adds a little, so that the answer depends on every
    block, yet rounding errors do not grow."""
    random, graph = np.random.default_rng(0), onnx.GraphProto(name="deep")
    node, weight = partial(add_node, graph), partial(add_weight, graph)
    square, flat = weight(np.array([-1, 4, 4])), weight(np.array([-1, NARROW]))
    blocks = nodes // BLOCK_NODES
    x = y = random.standard_normal((BATCH, NARROW))
    last = "x"
    for block in range(blocks):
        hidden = 8 * (1 + block % 4)
        shapes = [(NARROW, hidden), (hidden,), (hidden, NARROW), (NARROW,)]
        up, bias, down, scale = (random.standard_normal(shape, np.float32) / 4 for shape in shapes)
        scale /= blocks**0.5
        h = node("Tanh", node("Add", node("MatMul", last, weight(up)), weight(bias)))
        h = node("Softmax", node("Reshape", node("MatMul", h, weight(down)), square))
        h = node("Reshape", node("Transpose", h, perm=[0, 2, 1]), flat)
        last = node("Add", last, node("Mul", h, weight(scale)))
        powers = np.exp(np.tanh(y @ up + bias) @ down).reshape(-1, 4, 4)
        y = y + (powers / powers.sum(2, keepdims=True)).transpose(0, 2, 1).reshape(y.shape) * scale
    save(folder, graph, x, y, batch)


def write_heavy(folder: Path, gigabytes: float) -> None:
    """A chain of large products, whose weights are in one file beside the model."""
    random, graph = np.random.default_rng(0), onnx.GraphProto(name="heavy")
    x = y = random.standard_normal((BATCH, WIDE))
    last = "x"
    with (folder / "weights").open("wb") as file:
        while file.tell() < gigabytes * 1e9:
            values = (random.random((WIDE, WIDE), np.float32) - 0.5) * (12 / WIDE) ** 0.5
            tensor = graph.initializer.add(name=f"w{file.tell()}", dims=values.shape)
            tensor.data_type, tensor.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": values.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            values.tofile(file)
            last = add_node(graph, "Tanh", add_node(graph, "MatMul", last, tensor.name))
            y = np.tanh(y @ values)
    save(folder, graph, x, y, "batch")


def measure(write: Writer, level: str = "-O2") -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder)
        compiling = run_command(folder, "compile", "model.onnx", "-o", "model.so", level)
        running = run_command(folder, "run", "model.so", "--input", "x.npy", "-o", "y.npz")
        with np.load(folder / "y.npz") as outputs:
            error = worst_error(list(outputs.values()), [np.load(folder / "expected.npy")])
        return Result(compiling, running, error)


def figures(result: Result) -> dict[str, float]:
    return {
        "Compile s": result.compiling.seconds,
        "CPU s": result.compiling.cpu_seconds,
        "Peak MB": result.compiling.peak_bytes / 1e6,
        "Load and run s": result.running.seconds,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger graph")
    parser.add_argument("--gigabytes", type=float, default=3, help="of weights; needs twice that of disk")
    options = parser.parse_args()
    rows, results = [], []

    def report(name: str, write: Writer) -> list[float]:
        results.append(measure(write))
        values = list(figures(results[-1]).values())
        rows.append([name, *(f"{x:.{2 if x < 10 else 0}f}" for x in values), f"{results[-1].error:.0e}"])
        return values

    for kind, batch in dict[str, int | str](static=BATCH, dynamic="batch").items():
        small, large = (
            report(f"{nodes:,} nodes, {kind}", partial(write_deep, nodes=nodes, batch=batch))
            for nodes in (options.nodes // 10, options.nodes)
        )
        rows.append(["ratio", *(f"{b / a:.1f}x" for a, b in zip(small, large, strict=True)), ""])
    report(f"{options.gigabytes:g} GB of weights", partial(write_heavy, gigabytes=options.gigabytes))
    print(markdown(["Model", *figures(results[0]), "Error"], rows, 1))
    return int(any(result.error > TOLERANCE for result in results))


if __name__ == "__main__":
    sys.exit(main())
