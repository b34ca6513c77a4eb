"""Samples for calibration and validation reach the command as files, which are written one at a time."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np


def data_arguments(samples: Any, stem: Path) -> Iterator[str]:
    """The DATA that stands for `samples`. The names of any files that it takes begin with `stem`."""
    if isinstance(samples, str | os.PathLike):
        yield os.fspath(samples)
    elif isinstance(samples, Mapping):
        for number, (name, column) in enumerate(samples.items()):
            yield from (f"{name}={path}" for path in data_arguments(column, Path(f"{stem}-{number}")))
    elif hasattr(samples, "__array__") or not isinstance(samples, Iterable):
        yield _save(samples, stem)
    else:
        yield from _save_each(samples, stem)


def _save_each(samples: Iterable[Any], folder: Path) -> Iterator[str]:
    """In a folder, where the command takes each file as one sample."""
    folder.mkdir()
    paths = 0
    for number, sample in enumerate(samples):
        if isinstance(sample, str | os.PathLike):
            paths += 1
            yield os.fspath(sample)
        else:
            _save(sample, folder / str(number))
    if not paths or any(folder.iterdir()):
        yield str(folder)


def _save(sample: Any, stem: Path) -> str:
    if not isinstance(sample, Mapping):
        np.save(f"{stem}.npy", np.asarray(sample), allow_pickle=False)
        return f"{stem}.npy"
    with zipfile.ZipFile(f"{stem}.npz", "w") as archive:  # np.savez cannot take an input called "file"
        for name, array in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)
    return f"{stem}.npz"
