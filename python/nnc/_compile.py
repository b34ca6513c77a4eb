"""Compiling runs the nnc command, which keeps LLVM and the compiler's memory out of the caller's process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nnc._cuda import packaged_nvrtc
from nnc._native import Error
from nnc._samples import data_arguments

COMMAND = Path(__file__).with_name("nnc")
_ERROR_PREFIX = "nnc: error: "


@runtime_checkable
class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def compile(
    model: str | os.PathLike[str] | bytes | ModelProto, output: str | os.PathLike[str], **options: Any
) -> dict[str, Any]:
    """Compiles an ONNX model to `output`, and returns what `nnc compile --json` reports.

    Keywords mirror the command's options: O=1, cpu="x86-64-v3", disable=["fuse"], dim={"seq": (1, 512)},
    shape={"x": [1, 3, "height", None]}, const={"k": 5}, keep_output=["logits"],
    state={"past.*": "present.*"}, quantize="int8", keep_float=["/head/*"], max_error={"cosine": 0.01}.

    `calibrate` and `validate` take a path; an array, or a dict of them by input, to be split along the first
    axis; or any iterable of samples, each an array or such a dict.
    """
    try:
        with tempfile.TemporaryDirectory(prefix="nnc-") as name:
            folder = Path(name)
            flags = [flag for key, value in options.items() for flag in _flags(key, value, folder)]
            arguments = [*flags, "-o", os.fspath(output), "--", _model_file(model, folder)]
            needs_nvrtc = "cuda" in (options.get("target"), options.get("emit"))
            return _run(arguments, environment_with_nvrtc() if needs_nvrtc else None, folder)
    except (OSError, TypeError, ValueError) as problem:
        raise Error(f"cannot compile: {problem}") from problem


def environment_with_nvrtc() -> dict[str, str]:
    """The loader does not search where pip puts NVRTC."""
    nvrtc = None if os.environ.get("NNC_NVRTC") else packaged_nvrtc()
    return {**os.environ, "NNC_NVRTC": nvrtc} if nvrtc else dict(os.environ)


def _run(arguments: list[str], environment: dict[str, str] | None, folder: Path) -> dict[str, Any]:
    done = subprocess.run(
        [COMMAND, "compile", "--json", *arguments], capture_output=True, check=False, env=environment
    )
    messages = done.stderr.decode(errors="backslashreplace").replace(f"{folder}/", "")  # which will be gone
    if done.returncode < 0:
        raise Error(f"the compiler was ended by signal {-done.returncode}\n{messages}".strip())
    if done.returncode:
        raise Error(messages.split(_ERROR_PREFIX, 1)[-1].strip())
    if messages:
        print(messages, end="", file=sys.stderr)
    summary: dict[str, Any] = json.loads(done.stdout)
    return summary


def _model_file(model: str | os.PathLike[str] | bytes | ModelProto, folder: Path) -> str:
    if not isinstance(model, bytes | ModelProto):
        return os.fspath(model)
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return str(path)


def _flags(key: str, value: Any, folder: Path) -> Iterator[str]:
    option = "--" + key.replace("_", "-")
    if value is None or value is False:
        return
    if key == "O":
        yield f"-O{value}"
    elif key in ("calibrate", "validate"):
        yield from (f"{option}={argument}" for argument in data_arguments(value, folder / key))
    elif value is True:
        yield option
    elif isinstance(value, Mapping):
        yield from (f"{option}={name}={_spell(key, item, folder)}" for name, item in value.items())
    elif key in ("cpu", "arch") and isinstance(value, list | tuple):
        yield f"{option}={','.join(value)}"
    elif isinstance(value, list | tuple):
        yield from (f"{option}={item}" for item in value)
    else:
        yield f"{option}={value}"


def _spell(key: str, value: Any, folder: Path) -> str:
    """The right side of NAME=VALUE."""
    if key == "const" and isinstance(value, np.ndarray):
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".npy", delete=False) as file:
            np.save(file, value, allow_pickle=False)
        return f"@{file.name}"
    if isinstance(value, os.PathLike):
        return f"@{os.fspath(value)}"
    if isinstance(value, list | tuple | np.ndarray):
        return (".." if key == "dim" else ",").join(_spell(key, item, folder) for item in value)
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return "?" if value is None else str(value)
