"""Compiles ONNX models ahead of time, and runs the result."""

from nnc._compile import compile
from nnc._model import Context, Model, NodeArg, load
from nnc._native import Busy, DeviceArray, Error
from nnc._native import version as __version__
from nnc._serving import Batcher, ResultCache
from nnc._session import InferenceSession, ModelMetadata, get_available_providers, get_device
from nnc._session_options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)

__all__ = [
    "Batcher",
    "Busy",
    "Context",
    "DeviceArray",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "ResultCache",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "compile",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
]
