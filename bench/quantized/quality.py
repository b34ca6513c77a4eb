"""How far answers on the validation samples are from the float model's, as ONNX Runtime computes those."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench import engines
from bench.engines import Run, Setup
from bench.inputs import Array
from bench.models import Model
from bench.quantized.files import is_text
from bench.samples import VALIDATION, read_samples


@dataclass(frozen=True)
class Quality:
    """Means over the samples."""

    error: float
    agreement: float  # top-1 for a classifier, and the cosine for a sentence


def same_class(actual: Array, expected: Array) -> float:
    return float(np.mean(actual.argmax(-1) == expected.argmax(-1)))


def sentence_cosine(actual: Array, expected: Array) -> float:
    """A sentence's embedding is the mean of its tokens'. Samples have no padding."""
    a, b = (tokens.mean(axis=-2, dtype=np.float64).ravel() for tokens in (actual, expected))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def float_answers(model: Model) -> list[Sequence[Array]]:
    run = engines.load_onnxruntime(Setup(model.fetch(), threads=1))
    return [run(feed) for feed in read_samples(model, VALIDATION)]


def measure_quality(model: Model, run: Run, expected: list[Sequence[Array]]) -> Quality:
    agree = sentence_cosine if is_text(model) else same_class
    pairs = list(zip(map(run, read_samples(model, VALIDATION)), expected, strict=True))
    return Quality(
        statistics.fmean(engines.worst_error(ours, theirs) for ours, theirs in pairs),
        statistics.fmean(agree(ours[0], theirs[0]) for ours, theirs in pairs),
    )
