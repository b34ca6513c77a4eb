"""The runtime's batcher and result cache. Each is run as its model is, from any number of threads."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

from nnc import _native
from nnc._model import Model
from nnc._native import Error


def _positive(**numbers: int) -> None:
    """To the runtime, 0 means the default."""
    for name, number in numbers.items():
        if operator.index(number) <= 0:
            raise ValueError(f"{name} must be positive")


class _Server:
    _COUNTS: tuple[str, ...]
    _model: Model
    _native: object

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """As Model.run."""
        return self._model._serve(self._native, output_names, input_feed)

    def counts(self) -> dict[str, int]:
        return {name: _native.count(self._native, name) for name in self._COUNTS}


class ResultCache(_Server):
    """Remembers a model's outputs by its inputs: in memory, and with a `folder` on disk too.

    A model that is random or has state is refused.
    """

    _COUNTS = "hits", "misses", "entries", "bytes"

    def __init__(
        self,
        model: Model,
        max_bytes: int = 256_000_000,
        folder: str | os.PathLike[str] | None = None,
        max_disk_bytes: int = 1_000_000_000,
    ) -> None:
        self._model = model
        try:
            _positive(max_bytes=max_bytes, max_disk_bytes=max_disk_bytes)
            self._native = model._native.cache(max_bytes, os.fsencode(folder or ""), max_disk_bytes)
        except (TypeError, ValueError, OverflowError, AttributeError) as problem:
            raise Error(f"cannot make a result cache: {problem}") from problem


class Batcher(_Server):
    """Runs concurrent requests as one, joined along their first axis, and gives each caller its own rows.

    A batch runs when it has `max_batch` rows, or its oldest request has waited `max_delay` seconds. While
    `max_queue` requests wait, another raises Busy. A `cache` of the same model is asked first.
    """

    _COUNTS = "requests", "batches", "refused", "waiting", "rows_interact"

    def __init__(
        self,
        model: Model,
        max_batch: int = 32,
        max_delay: float = 0.001,
        max_queue: int = 1024,
        cache: ResultCache | None = None,
    ) -> None:
        self._model = model
        try:
            _positive(max_batch=max_batch, max_queue=max_queue)
            if max_delay < 0:
                raise ValueError("max_delay cannot be negative")
            delay_us, known = math.ceil(max_delay * 1e6) or -1, None if cache is None else cache._native
            self._native = model._native.batcher(max_batch, delay_us, max_queue, next(model._seeds), known)
        except (TypeError, ValueError, OverflowError, AttributeError) as problem:
            raise Error(f"cannot make a batcher: {problem}") from problem
