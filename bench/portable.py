"""Measures a portable artifact's size and speed against a native one's, and with AVX-512 against AVX2's too.

The two take turns on one thread. The time is the median over the rounds of their ratio.
"""

import argparse
import os
import shlex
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
from bench.table import markdown, print_row

AVX2 = "x86-64-v3"
HEADER = ["Model", "Built for", "Path", "Its time, ms", "Portable: time", "Portable: size"]


def seconds_for(loaded: Any, feed: Feed) -> float:
    loaded.run(None, feed)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        loaded.run(None, feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(model: Model, cpu: str, folder: Path, options: argparse.Namespace) -> list[str]:
    own, portable = folder / "own.so", folder / "portable.so"
    compile_model(model.fetch(), own, ["--cpu", cpu, *model.flags, *options.flags])
    with mock.patch.dict(os.environ, NNC_CPU="" if cpu == "native" else cpu):
        first, second = (library("nnc").load(path, threads=1) for path in (own, portable))
    feed = model.feed(model.sizes[0])
    checked_error(second.run(None, feed), first.run(None, feed), 0.1 if options.flags else 1e-4)
    rounds = [(seconds_for(first, feed), seconds_for(second, feed)) for _ in range(options.rounds)]
    ms, ratio = statistics.median(a * 1e3 for a, _ in rounds), statistics.median(b / a for a, b in rounds)
    return [
        model.title,
        first.cpu,
        second.cpu,
        f"{ms:.1f}",
        f"{ratio:.3f}",
        f"{portable.stat().st_size / own.stat().st_size:.2f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.portable", description=__doc__)
    parser.add_argument(
        "--models", default="resnet18,resnet50,mobilenet_v2,minilm,gpt2", help="(%(default)s)"
    )
    parser.add_argument("--rounds", type=count, default=20, help="(%(default)s)")
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="as in --flags='--quantize int8-dynamic'"
    )
    options, rows = parser.parse_args(), []
    for model in (MODELS[name] for name in options.models.split(",")):
        with tempfile.TemporaryDirectory() as name:
            compile_model(
                model.fetch(), Path(name, "portable.so"), ["--cpu", "portable", *model.flags, *options.flags]
            )
            for cpu in ["native", AVX2] if "avx512f" in processor() else ["native"]:
                rows.append(race(model, cpu, Path(name), options))
                print_row(rows[-1])
    print(f"{processor()}. The targets are at most 1.05 for time, and 1.3 for size.\n")
    print(markdown(HEADER, rows, text_columns=3))
    return 0


if __name__ == "__main__":
    sys.exit(main())
