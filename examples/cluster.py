"""Classifies many images on a Dask cluster. The model is pickled, so workers need nnc but no file.

Usage: python cluster.py [SCHEDULER_ADDRESS]

Without an address, it starts two workers on this machine.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray

import nnc

HERE = Path(__file__).resolve().parent
COPIES, CHUNKS = 1000, 20


def classify(images: NDArray[np.float32], model: nnc.Model) -> NDArray[np.intp]:
    digits: NDArray[np.intp] = model.run(None, {"image": images})[0].argmax(axis=1)
    return digits


def load_model() -> nnc.Model:
    """The workers' processors may differ from this one, and Dask gives each task one thread."""
    with tempfile.TemporaryDirectory() as folder:
        nnc.compile(HERE / "digits.onnx", Path(folder, "digits.so"), cpu="portable")
        return nnc.load(Path(folder, "digits.so"), threads=1)


def classify_all(client: Client, images: NDArray[np.float32]) -> NDArray[np.intp]:
    (model,) = client.scatter([load_model()], broadcast=True)  # once for each worker, not for each task
    return np.concatenate(
        client.gather(client.map(classify, np.array_split(images, CHUNKS), model=model, pure=False))
    )


def main() -> None:
    images = np.tile(np.load(HERE / "digit_images.npy"), (COPIES, 1, 1, 1))
    if sys.argv[1:]:
        with Client(sys.argv[1]) as client:
            digits = classify_all(client, images)
    else:
        local = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        with local, Client(local) as client:
            digits = classify_all(client, images)
    for digit, count in enumerate(np.bincount(digits)):
        print(f"{digit}: {count} images")


if __name__ == "__main__":
    main()
