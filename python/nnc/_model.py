"""Loading and running artifacts, with ONNX Runtime's calls."""

import itertools
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnc import _native
from nnc._artifact import OpenArtifact, as_file
from nnc._cuda import DEFAULT_STREAM, stream_handle
from nnc._feed import conform, listed, tensor_for
from nnc._native import Error

_ONNX_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}

# A context keeps the inputs of enqueued runs alive, so it must see them end now and then.
_MOST_ENQUEUED = 16


@dataclass(frozen=True)
class NodeArg:
    """An input, an output or a state. A dynamic size is its name, or None if it has none."""

    name: str
    dtype: np.dtype[Any]
    shape: list[int | str | None]

    @property
    def type(self) -> str:
        """As ONNX spells it, such as "tensor(float)"."""
        return f"tensor({_ONNX_TYPE_NAMES.get(self.dtype.name, self.dtype.name.replace('_', ''))})"


class Model:
    """A loaded artifact. Any number of threads may run it at once, and they share its pool of threads."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        threads: int | None = None,
        seed: int = 0,
        device: int | None = None,
    ) -> None:
        try:
            self._seeds = itertools.count(operator.index(seed))
            self._open(os.fsencode(path), 0 if threads is None else threads, 0 if device is None else device)
        except (TypeError, ValueError, OverflowError, ImportError) as problem:
            raise Error(f"cannot load {path!r}: {problem}") from problem
        self._settings = threads, seed, device
        self.gpu = self._native.gpu()
        self.cpu = self._native.build()[1]
        if device is not None and self.gpu is None:
            raise Error(
                f"cannot load {path!r} on GPU {device}: it runs on the CPU. Compile it with target='cuda'"
            )
        self._default_stream = None if self.gpu is None else DEFAULT_STREAM
        inputs, outputs, states, metadata, constants = self._native.describe()
        self.metadata: dict[str, str] = dict(metadata)
        self._constants = frozenset(constants)
        self._dtypes = {name: dtype for name, dtype, _ in inputs}
        self._positions = {name: position for position, (name, _, _) in enumerate(outputs)}
        self._states = {name: (index, dtype) for index, (name, dtype, _) in enumerate(states)}
        self._idle: list[_native.Context] = []

    def _open(self, path: bytes, threads: int, device: int) -> None:
        while True:
            self._artifact = OpenArtifact(path)
            self._native = _native.Model(path, threads, device)
            if self._artifact.is_at(path):
                return

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle holds the whole artifact."""
        return self._artifact.read(), *self._settings

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        with as_file(state[0]) as path:
            Model.__init__(self, path, *state[1:4])

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(*port) for port in self._native.describe()[0]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(*port) for port in self._native.describe()[1]]

    def get_states(self) -> list[NodeArg]:
        """What `state=` took out of the inputs and outputs, each described as its input was."""
        return [NodeArg(*port) for port in self._native.describe()[2]]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        on_device: bool = False,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None. `run_options` is accepted and ignored.

        They are NumPy arrays, or with `on_device` each is a DeviceArray.
        """
        context = self._idle_context()
        try:
            if on_device:
                return self._run_on_gpu(context, output_names, self._conform(input_feed, 0), True, 0)
            return self._run_in(context, output_names, input_feed)
        finally:
            self._idle.append(context)

    def context(self, seed: int | None = None) -> "Context":
        """A workspace, states and a sequence of random numbers of the caller's own."""
        return Context(self, next(self._seeds) if seed is None else seed)

    def _idle_context(self) -> _native.Context:
        """Put it back into `_idle` afterwards."""
        try:
            return self._idle.pop()
        except IndexError:
            if self._states:
                raise Error("the model has state, which needs a context: use model.context().run") from None
            return _native.Context(self._native, next(self._seeds))

    def _serve(self, server: object, names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any]:
        positions = None if names is None else self._find_outputs(names)
        context = self._idle_context()
        try:
            outputs = context.serve(feed, server)
            if outputs is NotImplemented:
                outputs = context.serve(self._conform(feed, 0), server)
        finally:
            self._idle.append(context)
        return [outputs[position] for position in positions] if positions else outputs

    def _run_in(
        self, context: _native.Context, names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> list[NDArray[Any]]:
        positions = None if names is None else self._find_outputs(names)
        outputs = context.run(feed)
        if outputs is NotImplemented:
            outputs = context.run(self._conform(feed, 0))
        return [outputs[position] for position in positions] if positions else outputs

    def _run_on_gpu(
        self,
        context: _native.Context,
        names: Sequence[str] | None,
        feed: dict[str, object],
        on_device: bool,
        stream: int,
    ) -> list[Any]:
        if self.gpu is None:
            raise Error(
                "the model runs on the CPU: `on_device` and `stream` need one compiled with target='cuda'"
            )
        positions = None if names is None else self._find_outputs(names)
        outputs = context.run_on_gpu(feed, on_device, stream)
        return [outputs[position] for position in positions] if positions else outputs

    def _conform(self, feed: Mapping[str, Any], stream: int) -> dict[str, object]:
        """A `stream` of 0 is none."""
        return conform(feed, self._dtypes, self._constants, self._states, stream or self._default_stream)

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        try:
            if not isinstance(names, str | dict):
                return [self._positions[name] for name in names]
        except KeyError as name:
            raise Error(
                f"the model has no output {name}; its outputs are {listed(self._positions)}"
            ) from None
        except TypeError:
            pass
        raise Error("the first argument of run must be a list of output names, or None for all outputs")


class Context:
    """One caller's runs of a model. Get one from Model.context."""

    def __init__(self, model: Model, seed: int) -> None:
        if not isinstance(seed, int | np.integer):
            raise Error(f"the seed must be an integer, not {seed!r}")
        self._model = model
        self._native = _native.Context(model._native, int(seed))
        self._enqueued: list[dict[str, object]] = []  # the inputs of runs that may not have ended

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        on_device: bool = False,
        stream: object = None,
    ) -> list[Any]:
        """As Model.run, but for one thread at a time.

        With a `stream`, `on_device` and inputs that are all on the GPU, the run is only enqueued.
        """
        model = self._model
        if stream is None and not on_device:
            return model._run_in(self._native, output_names, input_feed)
        handle = 0 if stream is None else stream_handle(stream)
        if len(self._enqueued) == _MOST_ENQUEUED:
            self.wait()
        feed = model._conform(input_feed, handle)
        outputs = model._run_on_gpu(self._native, output_names, feed, on_device, handle)
        if handle and on_device:
            self._enqueued.append(feed)
        else:
            self._enqueued.clear()
        return outputs

    def wait(self) -> None:
        """Waits for enqueued runs, and raises the first failure among them."""
        try:
            self._native.wait()
        finally:
            self._enqueued.clear()

    def reset(self) -> None:
        """Makes states and random numbers start again."""
        self._native.reset()

    def get_state(self, name: str) -> NDArray[Any]:
        """A copy of the state. If it has not started, its dynamic axes are empty."""
        return self._native.get_state(self._find_state(name)[0])

    def set_state(self, name: str, value: Any) -> None:
        """Copies `value` into the state. An empty array makes it start again."""
        index, dtype = self._find_state(name)
        self._native.set_state(
            index, tensor_for(f"state {name!r}", value, dtype, self._model._default_stream)
        )

    def _find_state(self, name: str) -> tuple[int, np.dtype[Any]]:
        states = self._model._states
        if not isinstance(name, str) or name not in states:
            raise Error(f"the model has no state {name!r}; its states are {listed(states)}")
        return states[name]


def load(
    path: str | os.PathLike[str], threads: int | None = None, seed: int = 0, device: int | None = None
) -> Model:
    """Loads an artifact. `threads` defaults to the cores available; `seed` is for random operators.

    `device` is the number of the GPU for a CUDA artifact, 0 by default.
    """
    return Model(path, threads, seed, device)
