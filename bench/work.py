"""The nominal work in one run: what the definitions of its products take, whichever algorithm runs them.

The shapes come from a profile by ONNX Runtime, so the count owes nothing to nnc, and holds for sizes that
depend on the data too. Tables that are only looked up in are not among the weights.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path

from bench.engines import library
from bench.inputs import Feed

Shapes = list[list[int]]

# By operator, from the shapes of a node's inputs and outputs.
MULTIPLY_ADDS: dict[str, Callable[[Shapes, Shapes], int]] = {
    "MatMul": lambda x, y: prod(y[0]) * x[0][-1],
    "Gemm": lambda x, y: prod(x[0]) * y[0][1],
    "Conv": lambda x, y: prod(y[0]) * prod(x[1][1:]),
    "ConvTranspose": lambda x, _: prod(x[0]) * prod(x[1][1:]),
    "LSTM": lambda x, _: prod(x[0][:2]) * (prod(x[1]) + prod(x[2])),
    "Attention": lambda x, y: prod(x[0]) * x[1][1] + 2 * prod(y[0]) * x[0][1],  # Microsoft's, with weights
}


@dataclass(frozen=True)
class Work:
    flops: int
    weight_bytes: int


def shapes(tensors: list[dict[str, list[int]]]) -> Shapes:
    return [shape for by_type in tensors for shape in by_type.values()]


def count_work(path: Path, feed: Feed) -> Work:
    onnxruntime = library("onnxruntime")
    options = onnxruntime.SessionOptions()
    # Constants are folded, but products are neither fused nor packed, which would hide them.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.log_severity_level = 3
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as scratch:
        options.profile_file_prefix = f"{scratch}/profile"
        session = onnxruntime.InferenceSession(path, options)
        session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    flops = weight_bytes = 0
    for node in (event["args"] for event in events):
        if count := MULTIPLY_ADDS.get(node.get("op_name")):
            flops += 2 * count(shapes(node["input_type_shape"]), shapes(node["output_type_shape"]))
            weight_bytes += int(node["parameter_size"])
    return Work(flops, weight_bytes)
