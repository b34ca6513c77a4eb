"""What is raced, against which targets, and how jobs that run side by side share files and the GPU."""

import argparse
import fcntl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench import models
from bench.engines import BUILD, EngineError
from bench.inputs import Feed, indices

MODELS = "resnet50", "mobilenet_v2", "bert_base", "gpt2"
PRECISIONS = "fp32", "fp16"
QUANTIZED = "int8-dynamic", "int8-weights", "int4-weights"  # these are timed, but not raced
FLAGS = {"fp32": [], "fp16": ["--quantize=fp16"], "bf16": ["--quantize=bf16"], "tf32": ["--tf32"]}
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 8e-2, "tf32": 1e-2}

# For each batch size, the least speed of nnc over each peer's.
TARGETS = {1: {"eager": 3.0, "compiled": 1.0}, 32: {"compiled": 0.7}}
BATCHES = tuple(TARGETS)

# In a rehearsal.
FEW_WORDS, FEW_HEADS = 101, 2
REDUCED_SIZES = {"seq": 12, "past": 11}
REDUCED_INPUTS = {
    "resnet50": models.image(32),
    "mobilenet_v2": models.image(32),
    "bert_base": models.BERT | {"input_ids": indices(FEW_WORDS, "batch", "seq")},
    "gpt2": models.decoder(FEW_WORDS, layers=1, heads=FEW_HEADS),
}

WORK = BUILD / "gpu-work"


@contextmanager
def lock(name: str, kind: int) -> Iterator[None]:
    WORK.mkdir(exist_ok=True)
    with (WORK / f"{name}.lock").open("w") as file:
        fcntl.flock(file, kind)
        yield


@contextmanager
def preparing() -> Iterator[None]:
    """Any number of jobs prepare at once."""
    with lock("machine", fcntl.LOCK_SH):
        yield


@contextmanager
def timing() -> Iterator[None]:
    """Waits until no other job is preparing or timing."""
    with lock("machine", fcntl.LOCK_EX):
        yield


@dataclass(frozen=True)
class Race:
    model: str
    precision: str
    batch: int
    rehearsal: bool = False

    @property
    def name(self) -> str:
        return f"{self.model}-{self.precision}-{self.batch}"

    @property
    def flags(self) -> list[str]:
        return ["--target=cuda", *FLAGS.get(self.precision, [f"--quantize={self.precision}"])]

    def feed(self) -> Feed:
        model = models.MODELS[self.model]
        sizes = {**model.sizes[0], "batch": self.batch}
        if self.rehearsal:
            model = replace(model, inputs=REDUCED_INPUTS[self.model])
            sizes = {name: min(size, REDUCED_SIZES.get(name, 3)) for name, size in sizes.items()}
        return model.random_feed(sizes)

    def exported(self) -> Path:
        """The ONNX file, in float32 and with fixed shapes. The first job to want it makes it."""
        folder = WORK / f"{self.model}-{self.batch}{'-reduced' * self.rehearsal}"
        with lock(folder.name, fcntl.LOCK_EX):
            if not folder.exists():
                draft = folder.with_suffix(".part")
                draft.mkdir(exist_ok=True)
                arguments = [self.name, str(draft / "model.onnx"), *["--rehearse"] * self.rehearsal]
                command = [sys.executable, "-m", "bench.gpu.networks", *arguments]
                if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
                    raise EngineError("PyTorch could not export the model")
                draft.rename(folder)
        return folder / "model.onnx"


def race_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("race", help="such as resnet50-fp16-1")
    parser.add_argument("--rehearse", action="store_true", help="use a reduced model, and PyTorch on the CPU")
    return parser


def job_parser(description: str | None) -> argparse.ArgumentParser:
    parser = race_parser(description)
    parser.add_argument("--patience", type=float, default=1800, help="seconds for getting ready")
    return parser


def chosen_race(options: argparse.Namespace) -> Race:
    model, *precision, batch = options.race.split("-")
    return Race(model, "-".join(precision), int(batch), options.rehearse)
