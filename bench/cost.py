"""Measures what a model costs apart from its latency: compiling it, starting it, and memory.

Each start is in a fresh process that has already imported its engine, with the file in the page cache.
"""

import argparse
import json
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from bench import engines
from bench.engines import EngineError, Setup
from bench.inputs import Array, Feed
from bench.machine import processor
from bench.models import Model, add_models_option
from bench.options import add_engines_option, count
from bench.table import markdown, print_row
from bench.usage import run_command
from bench.worker import Engine, Worker

COMPILING = [
    *("Model", "Compile, s", "Peak memory, MB", "Bound, MB", "Weights, MB"),
    *("Artifact, MB", "Workspace, MB", "Over live tensors"),
]
STARTING = ["Model", "Engine", "Load, ms", "First answer, ms", "Peak memory, MB"]
MORE_RUNS = 2  # Some engines lay out their memory again after the first.


@dataclass(frozen=True)
class Start:
    load_seconds: float
    answer_seconds: float  # loading included
    peak_bytes: int


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.{1 if size < 1e8 else 0}f}"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f}"


def compile_row(model: Model, artifact: Path, flags: list[str]) -> list[str]:
    path = model.fetch().resolve()
    arguments = "compile", str(path), "-o", str(artifact), "--no-cache", "--json", *model.flags, *flags
    usage = run_command(Path.cwd(), *arguments)
    summary = json.loads(usage.output)
    weights = sum(file.stat().st_size for file in path.parent.iterdir() if file.suffix != ".npz")
    workspace, live = summary["workspace_bytes"], summary["live_bytes"]
    sizes = usage.peak_bytes, 2.5 * weights + 300e6, weights, summary["artifact_bytes"], workspace
    return [model.name, f"{usage.seconds:.1f}", *map(megabytes, sizes), f"{workspace / live:.2f}"]


def peak_resident_bytes() -> int:
    """Unlike getrusage's figure, this does not start from the parent's."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def start_up(name: str, engine: Engine, feed: Feed) -> tuple[Start, list[Array]]:
    engines.library(name)
    start = time.perf_counter()
    run = engine.run
    loaded = time.perf_counter()
    outputs = run(feed)
    answered = time.perf_counter()
    first = [output.copy() for output in outputs]
    for _ in range(MORE_RUNS):
        run(feed)
    return Start(loaded - start, answered - start, peak_resident_bytes()), first


def start_rows(model: Model, artifact: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    feed = model.feed(model.sizes[0])
    with Worker(engines.load_reference, Setup(model.fetch(), threads=1)) as reference:
        expected = reference.run(feed)

    def start(name: str) -> Start:
        setup = Setup(artifact if name == "nnc" else model.fetch(), options.threads)
        try:
            with Worker(engines.LOADERS[name], setup) as worker:
                figures, outputs = worker.ask(partial(start_up, name), feed)
            engines.checked_error(outputs, expected)
        except EngineError as failure:
            raise EngineError(f"{name}: {failure}") from None
        return figures

    # Engines take turns. The first round only fills the page cache.
    _, *rounds = ([start(name) for name in options.engines] for _ in range(1 + options.rounds))
    for name, starts in zip(options.engines, zip(*rounds, strict=True), strict=True):
        yield [
            model.name,
            name,
            milliseconds(median(each.load_seconds for each in starts)),
            milliseconds(median(each.answer_seconds for each in starts)),
            megabytes(median(each.peak_bytes for each in starts)),
        ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cost", description=__doc__)
    add = parser.add_argument
    add_models_option(parser, "headline")
    add_engines_option(parser)
    add("--threads", type=count, default=2, help="to run with; compiling uses every core (%(default)s)")
    add("--rounds", type=count, default=5, help="starts of each engine (%(default)s)")
    add("--flags", default="", help="compile options for nnc, as in --flags=-O3")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    versions = ", ".join(f"{name} {engines.version(name)}" for name in options.engines)
    compiling, starting, failed = [], [], False
    for model in options.models:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                artifact = Path(scratch, "model.so")
                compiling.append(compile_row(model, artifact, shlex.split(options.flags)))
                print_row(compiling[-1])
                for row in start_rows(model, artifact, options):
                    starting.append(row)
                    print_row(row)
        except EngineError as failure:
            print(f"{model.name} failed: {failure}", file=sys.stderr)
            failed = True
    print(f"{processor()}; {versions}; nnc flags: {options.flags or 'none'}.\n")
    print(markdown(COMPILING, compiling, text_columns=1))
    print(f"\nMedians of {options.rounds} starts, with {options.threads} thread(s).\n")
    print(markdown(STARTING, starting, text_columns=2))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
