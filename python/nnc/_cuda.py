"""Meeting other CUDA libraries: their streams, their tensors, and their copy of NVRTC."""

import contextlib
import ctypes
import operator
import re
from typing import Any

from nnc._native import Error

DEFAULT_STREAM = 1  # for the driver and for DLPack, to which 0 is ambiguous

_DLPACK_CUDA_DEVICES = (2, 13)  # device memory and managed memory
_NVRTC_PACKAGES = ("nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12")


def stream_handle(stream: Any) -> int:
    """Of an integer, or of a stream of cuda.core, PyTorch or CuPy."""
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    with contextlib.suppress(TypeError):
        if not isinstance(handle, bool) and 0 <= operator.index(handle) < 2**63:
            return operator.index(handle) or DEFAULT_STREAM
    raise Error(f"the stream must be a CUDA stream or its handle, not {stream!r}")


def is_on_gpu(value: Any) -> bool:
    try:
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    except (AttributeError, TypeError, ValueError, RuntimeError, BufferError):
        return False


def borrow(what: str, value: Any, stream: int) -> object:
    """A DLPack capsule. Its owner sees to it that the data is ready for later work on `stream`."""
    try:
        try:
            capsule = value.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:  # it is older than version 1
            capsule = value.__dlpack__(stream=stream)
    except (AttributeError, TypeError, ValueError, RuntimeError, BufferError) as problem:
        raise Error(f"{what} cannot be shared through DLPack: {problem}") from problem
    if type(capsule).__name__ != "PyCapsule":
        raise Error(f"{what} cannot be shared through DLPack: its __dlpack__ gives no capsule")
    return capsule


def packaged_nvrtc() -> str | None:
    """The library's path, if pip has installed it."""
    import importlib.metadata  # late, since it is slow to import

    for package in _NVRTC_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            for file in importlib.metadata.files(package) or []:
                if re.fullmatch(r"libnvrtc\.so\.\d+", file.name):
                    return str(file.locate())
    return None


def gpu_count() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value
