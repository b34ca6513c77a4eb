"""Describes a model's inputs once, for both the exporter's dynamic axes and seeded, valid test data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE = "past_key_values."

Array = NDArray[Any]
Feed = dict[str, Array]
Sizes = Mapping[str, int]
Fill = Callable[[np.random.Generator, tuple[int, ...], Sizes], Array]


@dataclass(frozen=True)
class Input:
    """A name in `shape` is a dynamic axis; "a+b" is the sum of two."""

    shape: tuple[int | str, ...]
    fill: Fill

    def make(self, random: np.random.Generator, sizes: Sizes) -> Array:
        shape = tuple(
            axis if isinstance(axis, int) else sum(sizes[name] for name in axis.split("+"))
            for axis in self.shape
        )
        return np.ascontiguousarray(self.fill(random, shape, sizes))


def normal(*shape: int | str) -> Input:
    return Input(shape, lambda random, shape, _: random.standard_normal(shape, dtype=np.float32))


def indices(limit: int, *shape: int | str) -> Input:
    return Input(shape, lambda random, shape, _: random.integers(limit, size=shape, dtype=np.int64))


def floats(*values: float) -> Input:
    return Input((len(values),), lambda *_: np.array(values, dtype=np.float32))


def lengths(axis: str) -> Input:
    """The size of `axis`, for each sample."""
    return Input(("batch",), lambda _, shape, sizes: np.full(shape, sizes[axis], dtype=np.int64))


def positions() -> Input:
    """The places of the new tokens, which follow the cached ones."""
    return Input(
        ("batch", "seq"),
        lambda _, shape, sizes: np.broadcast_to(sizes["past"] + np.arange(shape[1], dtype=np.int64), shape),
    )


def mask(axis: str) -> Input:
    """The first sample is whole. The others end in padding, so that a mask which is ignored shows."""

    def fill(random: np.random.Generator, shape: tuple[int, ...], _: Sizes) -> Array:
        batch, length = shape
        kept = random.integers(1, max(length, 2), size=(batch, 1))
        kept[0] = length
        return (np.arange(length) < kept).astype(np.int64)

    return Input(("batch", axis), fill)


def cache(layers: int, heads: int, **length_of_part: int | str) -> dict[str, Input]:
    """A key-value cache under Optimum's names. Its parts are `only`, or `decoder` and `encoder`."""
    return {
        f"{CACHE}{layer}.{part}.{kind}".replace(".only", ""): normal("batch", heads, length, 64)
        for layer in range(layers)
        for part, length in length_of_part.items()
        for kind in ("key", "value")
    }
