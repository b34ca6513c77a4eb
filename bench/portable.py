"""Measures a portable artifact's size and speed against those of artifacts for one processor.

Each model is raced in float32 and in integers. The two artifacts take turns on one thread, and the time is
the median over the rounds of their ratio.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

from bench.engines import checked_error, compile_model, library
from bench.inputs import Feed
from bench.machine import processor
from bench.models import MODELS, Model
from bench.options import count
from bench.quantized.files import is_text
from bench.samples import CALIBRATION, samples_folder
from bench.table import markdown, print_row

AVX2, AVX512 = "x86-64-v3", "x86-64-v4"
HEADER = ["Model", "Mode", "Built for", "Path", "Its time, ms", "Portable: time", "Portable: size"]


def seconds_for(loaded: Any, feed: Feed) -> float:
    loaded.run(None, feed)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        loaded.run(None, feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def modes_of(model: Model) -> dict[str, list[str]]:
    if is_text(model):
        return {"fp32": [], "int8-dynamic": ["--quantize", "int8-dynamic", "--no-report"]}
    samples = str(samples_folder(model, CALIBRATION))
    return {"fp32": [], "int8": ["--quantize", "int8", "--calibrate", samples, "--no-report"]}


def rivals(integers: bool) -> list[str]:
    """The processors to build for. Only integers tell AVX-512 without VNNI from AVX-512 with it."""
    if "avx512f" not in processor():
        return ["native"]
    return ["native", AVX512, AVX2] if integers else ["native", AVX2]


def race(model: Model, flags: list[str], cpu: str, portable: Path, rounds: int) -> list[str]:
    own = portable.with_name("own.so")
    compile_model(model.fetch(), own, ["--cpu", cpu, *model.flags, *flags])
    with mock.patch.dict(os.environ, NNC_CPU="" if cpu == "native" else cpu):
        first, second = (library("nnc").load(path, threads=1) for path in (own, portable))
    feed = model.feed(model.sizes[0])
    checked_error(second.run(None, feed), first.run(None, feed), 0.1 if flags else 1e-4)
    times = [(seconds_for(first, feed), seconds_for(second, feed)) for _ in range(rounds)]
    ms, ratio = statistics.median(a * 1e3 for a, _ in times), statistics.median(b / a for a, b in times)
    size = portable.stat().st_size / own.stat().st_size
    return [first.cpu, second.cpu, f"{ms:.1f}", f"{ratio:.3f}", f"{size:.2f}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.portable", description=__doc__)
    parser.add_argument(
        "--models", default="resnet18,resnet50,mobilenet_v2,minilm,gpt2", help="(%(default)s)"
    )
    parser.add_argument("--rounds", type=count, default=20, help="(%(default)s)")
    options, rows = parser.parse_args(), []
    for model in (MODELS[name] for name in options.models.split(",")):
        for mode, flags in modes_of(model).items():
            with tempfile.TemporaryDirectory() as folder:
                portable = Path(folder, "portable.so")
                compile_model(model.fetch(), portable, ["--cpu", "portable", *model.flags, *flags])
                for cpu in rivals(integers=bool(flags)):
                    rows.append([model.title, mode, *race(model, flags, cpu, portable, options.rounds)])
                    print_row(rows[-1])
    print(f"{processor()}. The targets are at most 1.05 for time, and 1.3 for size.\n")
    print(markdown(HEADER, rows, text_columns=4))
    return 0


if __name__ == "__main__":
    sys.exit(main())
