"""nnc behind the interface of onnx.backend, which ONNX's conformance tests drive. Needs the onnx package."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import nnc
from nnc._cuda import gpu_count


class BackendRep(base.BackendRep):
    def __init__(self, model: nnc.Model) -> None:
        self._model = model
        self._input_names = [port.name for port in model.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the model's order, or the only input."""
        return self._outputs(*self._model.run(None, _by_name(self._input_names, inputs)))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """CUDA counts only if that GPU is present, since ONNX's test runner goes by this."""
        kind, number = _parse_device(device)
        return kind == "CPU" or (kind == "CUDA" and number < gpu_count())

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords are `threads` and those of nnc.compile."""
        kind, number = _parse_device(device)
        if not kind:
            raise nnc.Error(f"the device must be CPU, CUDA or CUDA:N, not {device!r}")
        if kind == "CUDA":
            kwargs.setdefault("target", "cuda")
        threads = kwargs.pop("threads", None)
        # ONNX's test runner passes a test's tolerances along.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        with tempfile.TemporaryDirectory(prefix="nnc-") as folder:
            artifact = Path(folder, "model.so")
            nnc.compile(model, artifact, **{"no_report": True, **options})
            return BackendRep(nnc.load(artifact, threads, device=number if kind == "CUDA" else None))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        given = _by_name([name for name in node.input if name], inputs)
        feed = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        graph = onnx.helper.make_graph([node], "node", declared, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, opset)])
        return cls.run_model(model, feed, device, **kwargs)


def _parse_device(device: str) -> tuple[str, int]:
    """The kind is empty if it is not known."""
    match = re.fullmatch(r"(CPU|CUDA)(?::([0-9]+))?", device)
    return (match[1], int(match[2] or 0)) if match else ("", 0)


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise nnc.Error(f"the model takes {len(names)} inputs, but was given {len(values)}")
    return dict(zip(names, values, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
