"""Measures what the batcher gains for concurrent callers that each send one row to a weight-bound model.

The ways of serving take turns. Each caller is a Python thread that sends its next request as soon as it has
its answer, and checks that answer.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.engines import TOLERANCE, compile_model, library, relative_error
from bench.inputs import Array, Feed
from bench.machine import processor
from bench.options import count
from bench.table import markdown

WIDTH, LAYERS, TARGET, TURN_SECONDS = 2048, 6, 2.0, 0.5

Serve = Callable[[None, Feed], list[Any]]


def write_model(path: Path) -> None:
    random, nodes, weights = np.random.default_rng(0), [], []
    for i in range(LAYERS):
        matrix = random.standard_normal((WIDTH, WIDTH), np.float32) * np.float32((2 / WIDTH) ** 0.5)
        weights.append(numpy_helper.from_array(matrix, f"w{i}"))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Relu", [f"p{i}"], [f"x{i + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["batch", WIDTH]) for i in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "layers", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def keep_calling(serve: Serve, feed: Feed, expected: Array, until: float) -> list[float]:
    """The latency of each call."""
    latencies = []
    while (start := time.perf_counter()) < until:
        (answer,) = serve(None, feed)
        latencies.append(time.perf_counter() - start)
        if relative_error(answer, expected) > TOLERANCE:
            sys.exit("a caller was given a wrong answer")
    return latencies


def take_turn(serve: Serve, cases: list[tuple[Feed, Array]]) -> tuple[float, float]:
    """Requests a second, and their median latency."""
    start = time.perf_counter()
    with ThreadPoolExecutor(len(cases)) as pool:
        calls = pool.map(lambda case: keep_calling(serve, case[0], case[1], start + TURN_SECONDS), cases)
        latencies = [latency for own in calls for latency in own]
    return len(latencies) / (time.perf_counter() - start), statistics.median(latencies)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.batching", description=__doc__)
    parser.add_argument("--callers", type=count, default=32, help="(%(default)s)")
    parser.add_argument("--rounds", type=count, default=7, help="turns for each way (%(default)s)")
    options, nnc = parser.parse_args(), library("nnc")
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder, "model.onnx"))
        compile_model(Path(folder, "model.onnx"), Path(folder, "model.so"), [])
        model = nnc.load(Path(folder, "model.so"))
    rows = np.random.default_rng(1).standard_normal((options.callers, 1, WIDTH), np.float32)
    cases = [({"x0": row}, model.run(None, {"x0": row})[0]) for row in rows]
    ways = {
        "One caller": (model.run, cases[:1]),
        f"{options.callers} callers": (model.run, cases),
        f"{options.callers} callers, batched": (nnc.Batcher(model).run, cases),
    }
    rounds = [[take_turn(*way) for way in ways.values()] for _ in range(options.rounds)]
    medians = np.median(rounds, axis=0)
    table = [
        [name, f"{rate:,.0f}", f"{latency * 1e3:.1f}"]
        for name, (rate, latency) in zip(ways, medians, strict=True)
    ]
    gain = statistics.median(turns[2][0] / max(turns[0][0], turns[1][0]) for turns in rounds)
    print(f"{processor()}; {LAYERS} layers of {WIDTH} x {WIDTH} weights.\n")
    print(markdown(["Serving", "Requests a second", "Median latency, ms"], table, text_columns=1))
    print(
        f"\nThe batcher gives {gain:.1f} times the better throughput without it; {TARGET:.0f} was the target."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
