from typing import Any

import numpy as np
from numpy.typing import NDArray

_Port = tuple[str, np.dtype[Any], list[int | str | None]]

version: str

class Error(Exception): ...

class Model:
    def __new__(cls, path: bytes, threads: int, /) -> Model: ...
    def describe(self) -> tuple[list[_Port], list[_Port], list[tuple[str, str]], list[str]]: ...

class Context:
    def __new__(cls, model: Model, seed: int, /) -> Context: ...
    def run(self, feed: object, /) -> list[NDArray[Any]]: ...
