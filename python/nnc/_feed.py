"""The slow path of a run: turns what the caller fed into arrays that the runtime takes, or says why not."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnc._native import Error

MAX_RANK = 16


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def conform(
    feed: Mapping[str, Any],
    dtypes: Mapping[str, np.dtype[Any]],
    constants: Collection[str],
    states: Collection[str],
) -> dict[str, NDArray[Any]]:
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs must be a dict from names to arrays, not a {type(feed).__name__}")
    for name in feed:
        if name in constants:
            raise Error(f"{name!r} is a constant that was compiled into the model, and cannot be fed")
        if name in states:
            raise Error(f"{name!r} is a state, which the context keeps: set it with Context.set_state")
        if name not in dtypes:
            raise Error(f"the model has no input {name!r}; its inputs are {listed(dtypes)}")
    if missing := [name for name in dtypes if name not in feed]:
        raise Error(f"missing input: {listed(missing)}")
    return {name: dense_array(f"input {name!r}", feed[name], dtype) for name, dtype in dtypes.items()}


def dense_array(what: str, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`what` is for messages, such as "input 'x'"."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as problem:
        raise Error(f"{what} is not an array: {problem}") from problem
    if type(value) in (list, tuple, int, float, bool):
        array = _from_numbers(what, array, dtype)
    if array.dtype.name != dtype.name:
        raise Error(f"{what} is {array.dtype.name}, but the model takes {dtype.name}")
    if array.ndim > MAX_RANK:
        raise Error(f"{what} has rank {array.ndim}, and the limit is {MAX_RANK}")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _from_numbers(what: str, numbers: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers have no width: they may be rounded to a float, but must fit an integer exactly."""
    if numbers.dtype.kind not in "biuf":
        return numbers
    with np.errstate(all="ignore"):
        array = numbers.astype(dtype)
    if "float" not in dtype.name and array.tolist() != numbers.tolist():
        raise Error(f"{what} has values that do not fit the model's type, {dtype.name}")
    return array
