"""ONNX Runtime's InferenceSession: compiles through the cache, and loads the result."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nnc._artifact import as_file
from nnc._compile import ModelProto, compile
from nnc._cuda import gpu_count
from nnc._model import Model, NodeArg
from nnc._native import Error
from nnc._session_options import GraphOptimizationLevel, SessionOptions

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ON_GPU = CUDA, "TensorrtExecutionProvider"
_ELF = b"\x7fELF"

Source = str | os.PathLike[str] | bytes | ModelProto
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if gpu_count() else [CPU]


def get_device() -> str:
    return "GPU" if gpu_count() else "CPU"


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession(Model):
    """A Model from an ONNX file or an artifact, given as a path or as bytes.

    The first arguments are ONNX Runtime's, whose own options object is accepted too. Further keywords are
    those of `nnc.load` and `nnc.compile`.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: object = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        try:
            options = _from_options(sess_options) | _from_providers(providers, provider_options)
            options["dim"] = options.get("dim", {}) | keywords.pop("dim", {}) or None
        except (TypeError, ValueError) as problem:
            raise Error(f"cannot make a session: {problem}") from problem
        keywords.pop("disabled_optimizers", None)  # which are ONNX Runtime's own
        options |= keywords
        seed, device = options.pop("seed", 0), options.pop("device", None)
        with _artifact_for(path_or_bytes, options, keywords) as path:
            super().__init__(path, options.get("threads"), seed, device)
        self._options = SessionOptions() if sess_options is None else sess_options

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state)
        self._options = SessionOptions()

    def get_providers(self) -> list[str]:
        return [CPU] if self.gpu is None else [CUDA, CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            name: {"device_id": str(self._settings[2] or 0)} if name == CUDA else {}
            for name in self.get_providers()
        }

    def get_session_options(self) -> Any:
        return self._options

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: every initializer is compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        build = dict(self._native.build()[0])
        names = "producer_name", "graph_name", "domain", "description", "graph_description"
        texts = {name: build.get(name, "") for name in names}
        return ModelMetadata(
            **texts, version=int(build.get("model_version", 0)), custom_metadata_map=dict(self.metadata)
        )


def _from_options(given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not hasattr(given, "intra_op_num_threads"):
        raise TypeError(f"the second argument must be a SessionOptions, not a {type(given).__name__}")
    is_plain = int(given.graph_optimization_level) <= GraphOptimizationLevel.ORT_ENABLE_BASIC
    dimensions = getattr(given, "_dimensions", {})
    return {"threads": given.intra_op_num_threads or None, "O": 1 if is_plain else None, "dim": dimensions}


def _from_providers(
    providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
) -> dict[str, Any]:
    """The first that is here is used, and else the CPU, with a warning for those passed over."""
    if isinstance(providers, str):
        raise TypeError("providers must be a list")
    for position, provider in enumerate(providers or []):
        beside = options[position] if options and position < len(options) else {}
        name, settings = (provider, beside) if isinstance(provider, str) else provider
        if name == CPU:
            break
        if name in _ON_GPU and gpu_count():
            return {"target": "cuda", "device": int(settings.get("device_id", 0))}
        warnings.warn(
            f"{name} is not available: nnc has {', '.join(get_available_providers())}", stacklevel=3
        )
    return {}


def _is_artifact(source: Source) -> bool:
    if isinstance(source, bytes):
        return source.startswith(_ELF)
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    with contextlib.suppress(OSError), open(source, "rb") as file:
        return file.read(len(_ELF)) == _ELF
    return False


@contextlib.contextmanager
def _artifact_for(source: Source, options: dict[str, Any], keywords: dict[str, Any]) -> Iterator[str]:
    if not _is_artifact(source):
        with tempfile.TemporaryDirectory(prefix="nnc-") as folder:
            path = os.path.join(folder, "model.so")
            compile(source, path, **{"no_report": True, "quiet": True, **options})
            yield path
    elif idle := set(keywords) - {"threads", "seed", "device"}:
        raise Error(f"the model is already compiled, so {', '.join(sorted(idle))} can have no effect")
    elif isinstance(source, bytes):
        with as_file(source) as path:
            yield path
    else:
        yield os.fspath(source)  # type: ignore[arg-type]
