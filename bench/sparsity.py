"""Measures from which share of zeros the sparse kernel beats the dense ones.

Each case is a stack of like layers, compiled dense, and sparse at several sparsities. The builds take turns,
and each counts with its fastest run. A sparse build's time is linear in its weights, so a line through them
tells where it equals the dense one's. codegen/cpu/sparse_weights.c holds the thresholds.
"""

import argparse
import shlex
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.engines import Run, Setup, compile_model, load_nnc
from bench.machine import processor
from bench.options import count
from bench.table import markdown, print_row

SPARSITIES = (0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Case:
    name: str
    weights: Sequence[tuple[int, ...]]
    inputs: Sequence[tuple[int, ...]]


def feed_forward(width: int, blocks: int) -> Case:
    weights = [(width, 4 * width), (4 * width, width)] * blocks
    return Case(f"{blocks} x matmul {width}-{4 * width}", weights, [(n, width) for n in (1, 4, 16, 128)])


def convolutions(window: int, channels: int, side: int) -> Case:
    weights = [(channels, channels, window, window)] * 4
    return Case(f"4 x conv {window}x{window}", weights, [(1, channels, side, side)])


CASES = [
    feed_forward(384, 2),
    feed_forward(768, 3),
    convolutions(1, 128, 56),
    convolutions(1, 512, 14),
    convolutions(3, 64, 56),
    convolutions(3, 256, 14),
    convolutions(3, 512, 7),
]


def write_model(case: Case, path: Path) -> None:
    rng = np.random.default_rng(0)
    graph = onnx.GraphProto(name="stack")
    for i, shape in enumerate(case.weights):
        depth = shape[0] if len(shape) == 2 else np.prod(shape[1:])
        weights = rng.standard_normal(shape, np.float32) * np.float32(2 / depth) ** 0.5
        graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
        operands, result = [f"x{i}", f"w{i}"], [f"sum{i}"]
        if len(shape) == 2:
            graph.node.append(helper.make_node("MatMul", operands, result))
        else:
            graph.node.append(helper.make_node("Conv", operands, result, pads=[shape[2] // 2] * 4))
        graph.node.append(helper.make_node("Relu", result, [f"x{i + 1}"]))
    rows = "seq" if len(case.inputs) > 1 else 1
    graph.input.append(helper.make_tensor_value_info("x0", TensorProto.FLOAT, [rows, *case.inputs[0][1:]]))
    graph.output.append(onnx.ValueInfoProto(name=graph.node[-1].output[0]))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def build(case: Case, folder: Path, flags: Sequence[str]) -> dict[float, Run]:
    """By sparsity."""
    model, artifact = folder / "model.onnx", folder / "model.so"
    write_model(case, model)
    builds = {}
    for sparsity in 0, *SPARSITIES:
        sparse = ["--prune", str(sparsity), "--prune-style", "unstructured", "--enable", "sparse-storage"]
        compile_model(model, artifact, [*flags, *(sparse if sparsity else [])])
        builds[sparsity] = load_nnc(Setup(artifact, threads=1))
    return builds


def fastest_runs(builds: dict[float, Run], shape: tuple[int, ...], rounds: int) -> dict[float, float]:
    feed = {"x0": np.random.default_rng(1).standard_normal(shape, np.float32)}
    best = dict.fromkeys(builds, np.inf)
    for _ in range(rounds):
        for sparsity, run in builds.items():
            for _ in range(3):  # The first finds the caches full of another build's weights.
                start = time.thread_time()
                run(feed)
                best[sparsity] = min(best[sparsity], time.thread_time() - start)
    return best


def describe(times: dict[float, float]) -> list[str]:
    slope, intercept = np.polyfit(SPARSITIES, [times[s] for s in SPARSITIES], 1)
    speedups = [f"{times[0] / times[s]:.2f}" for s in SPARSITIES]
    return [f"{1e3 * times[0]:.2f}", *speedups, f"{max((times[0] - intercept) / slope, 0):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sparsity", description=__doc__)
    parser.add_argument("--rounds", type=count, default=20, help="turns for each build (%(default)s)")
    parser.add_argument("--flags", default="", help="compile options, as in --flags='--cpu haswell'")
    options = parser.parse_args()
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            builds = build(case, Path(folder), shlex.split(options.flags))
        for shape in case.inputs:
            times = fastest_runs(builds, shape, options.rounds)
            rows.append([case.name, "x".join(map(str, shape)), *describe(times)])
            print_row(rows[-1])
    print(
        f"{processor()}; one thread; nnc flags: {options.flags or 'none'}. Speed over dense, by sparsity:\n"
    )
    print(markdown(["Layers", "Input", "Dense, ms", *map(str, SPARSITIES), "Break-even"], rows, 2))


if __name__ == "__main__":
    main()
