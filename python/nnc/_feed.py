"""The slow path of a run: turns what the caller fed into arrays that the runtime takes, or says why not."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnc._cuda import borrow, is_on_gpu
from nnc._native import Error

MAX_RANK = 16


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def misspelt(name: object, known: Collection[str]) -> str:
    """The name for a message, with what may have been meant."""
    import difflib  # Only an error should wait for it.

    near = difflib.get_close_matches(str(name), known, n=1, cutoff=0.7)
    return f"{name!r} (did you mean {near[0]!r}?)" if near else repr(name)


def conform(
    feed: Mapping[str, Any],
    dtypes: Mapping[str, np.dtype[Any]],
    constants: Collection[str],
    states: Collection[str],
    stream: int | None,
) -> dict[str, object]:
    """`stream` is the one that will read tensors on a GPU, or None if the model runs on the CPU."""
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs must be a dict from names to arrays, not a {type(feed).__name__}")
    for name in feed:
        if name in constants:
            raise Error(f"{name!r} is a constant that was compiled into the model, and cannot be fed")
        if name in states:
            raise Error(f"{name!r} is a state, which the context keeps: set it with Context.set_state")
        if name not in dtypes:
            raise Error(f"the model has no input {misspelt(name, dtypes)}; its inputs are {listed(dtypes)}")
    if missing := [name for name in dtypes if name not in feed]:
        raise Error(f"missing input: {listed(missing)}")
    return {name: tensor_for(f"input {name!r}", feed[name], dtype, stream) for name, dtype in dtypes.items()}


def tensor_for(what: str, value: Any, dtype: np.dtype[Any], stream: int | None) -> object:
    """A dense array, or a DLPack capsule. `what` is for messages, such as "input 'x'"."""
    if not is_on_gpu(value):
        return _dense_array(what, value, dtype)
    if stream is None:
        raise Error(f"{what} is on a GPU, but the model runs on the CPU: compile it with target='cuda'")
    return borrow(what, value, stream)


def _dense_array(what: str, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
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
