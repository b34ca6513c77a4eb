"""The engines behind one call, each set up to do its best in float32, and how their answers are compared."""

import functools
import importlib
import math
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from bench.inputs import CACHE, Array, Feed
from bench.models import ROOT, Model

BUILD = Path(os.environ.get("NNC_BUILD") or ROOT / "build").resolve()
TOLERANCE = 1e-4

Run = Callable[[Feed], Sequence[Array]]
Step = Callable[[], Sequence[Array]]
Shapes = dict[str, tuple[int, ...]]


class EngineError(Exception):
    """An engine refused a model, crashed or hung."""


@dataclass(frozen=True)
class Setup:
    path: Path
    threads: int
    shapes: Shapes | None = None  # If given, the only input shapes that the engine has to serve.


class Stateful:
    """Gives a model that keeps its cache the inputs and outputs of one that does not."""

    def __init__(self, model: Any) -> None:
        self.states = [state.name for state in model.get_states()]
        self.context, self.spare = model.context(), model.context()

    def __call__(self, feed: Feed) -> Sequence[Array]:
        outputs = self.rewind(self.context, feed)()
        return [*outputs, *map(self.context.get_state, self.states)]

    def rewind(self, context: Any, feed: Feed) -> Step:
        for name in self.states:
            context.set_state(name, feed[name])
        inputs = {name: array for name, array in feed.items() if name not in self.states}
        return functools.partial(context.run, None, inputs)

    def prepare(self, feed: Feed) -> Step:
        """Rewinding leaves the state in the processor's caches. A whole step in another context then pushes
        it out again, just as far as a peer's previous step does to the peer's."""
        step = self.rewind(self.context, feed)
        self.rewind(self.spare, feed)()
        return step


def prepare_step(run: Run, feed: Feed) -> Step:
    """Returns the part of one run that is to be timed."""
    return run.prepare(feed) if isinstance(run, Stateful) else functools.partial(run, feed)


@functools.cache
def library(engine: str) -> Any:
    """What an engine needs before it sees a model. OpenVINO opens its processor plug-in on first use."""
    if engine == "nnc":
        sys.path.insert(0, str(BUILD / "python"))
    module = importlib.import_module(engine)
    if engine != "openvino":
        return module
    core = module.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")
    return core


def load_nnc(setup: Setup) -> Run:
    model = library("nnc").load(str(setup.path), threads=setup.threads)
    return Stateful(model) if model.get_states() else lambda feed: model.run(None, feed)


def dimension_sizes(path: Path, shapes: Shapes) -> dict[str, int]:
    import onnx

    inputs = onnx.load(path, load_external_data=False).graph.input
    return {
        axis.dim_param: size
        for value in inputs
        for axis, size in zip(value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False)
        if axis.dim_param
    }


def load_onnxruntime(setup: Setup, optimize: bool = True) -> Run:
    onnxruntime = library("onnxruntime")
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = setup.threads
    options.log_severity_level = 3
    if setup.shapes:
        for name, size in dimension_sizes(setup.path, setup.shapes).items():
            options.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(setup.path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def load_reference(setup: Setup) -> Run:
    return load_onnxruntime(setup, optimize=False)


def load_openvino(setup: Setup) -> Run:
    core = library("openvino")
    model = core.read_model(setup.path)
    if setup.shapes:
        model.reshape({name: list(shape) for name, shape in setup.shapes.items()})
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": setup.threads,
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()


LOADERS: dict[str, Callable[[Setup], Run]] = {
    "nnc": load_nnc,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}


def nnc_command(*arguments: str | Path) -> str:
    if not (BUILD / "nnc").exists():
        sys.exit(f"{BUILD / 'nnc'} is missing: run make, or set NNC_BUILD")
    done = subprocess.run([BUILD / "nnc", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise EngineError(done.stderr.strip() or f"nnc ended with status {done.returncode}")
    return done.stdout


def compile_model(path: Path, artifact: Path, flags: Sequence[str]) -> None:
    nnc_command("compile", path, "-o", artifact, "--no-cache", "--quiet", *flags)


def shape_flags(model: Model, shapes: Shapes) -> list[str]:
    """A state has to grow, so its shape cannot be fixed."""
    return [
        word
        for name, shape in shapes.items()
        if not (model.stateful and name.startswith(CACHE))
        for word in ("--shape", f"{name}={','.join(map(str, shape))}")
    ]


def version(engine: str) -> str:
    return nnc_command("--version").split()[1] if engine == "nnc" else metadata.version(engine)


def relative_error(actual: Array, expected: Array) -> float:
    """Absolute where `expected` is zero. A different shape or type, or a NaN, is infinitely wrong."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    wanted = expected.astype(np.float64)
    error = math.sqrt(np.square(actual - wanted).sum() / (np.square(wanted).sum() or 1))
    return math.inf if math.isnan(error) else error


def worst_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    return max(map(relative_error, actual, expected)) if len(actual) == len(expected) else math.inf


def checked_error(actual: Sequence[Array], expected: Sequence[Array], tolerance: float = TOLERANCE) -> float:
    error = worst_error(actual, expected)
    if error > tolerance:
        raise EngineError(f"wrong answer: error {error:.1e}")
    return error
