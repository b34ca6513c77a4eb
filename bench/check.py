"""Checks nnc on real models, at each of their input sizes.

The outputs must be within 1e-4 of ONNX Runtime's with its optimiser off, and have the same bits for every
thread count. One artifact, and one loaded model, serves all the sizes.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import engines
from bench.engines import TOLERANCE, EngineError, Run, Setup
from bench.inputs import Array, Feed
from bench.models import Model, add_models_option
from bench.options import counts
from bench.table import markdown
from bench.worker import Worker

Answers = list[list[Array]]  # the outputs at each size


@dataclass
class Verdict:
    model: Model
    level: str
    compile_seconds: float | None = None
    errors: Sequence[float] = ()
    failure: str | None = None

    def row(self) -> list[str]:
        seconds = "" if self.compile_seconds is None else f"{self.compile_seconds:.1f}"
        errors = " ".join(f"{error:.1e}" for error in self.errors)
        return [self.model.title, self.level, "FAILED" if self.failure else "ok", errors, seconds]


def answers(load: Callable[[Setup], Run], setup: Setup, feeds: list[Feed]) -> Answers:
    with Worker(load, setup) as worker:
        return [worker.run(feed) for feed in feeds]


def bits(sizes: Answers) -> list[tuple[tuple[int, ...], bytes]]:
    return [(output.shape, output.tobytes()) for outputs in sizes for output in outputs]


def judge(verdict: Verdict, feeds: list[Feed], expected: Answers, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        artifact = Path(scratch, "model.so")
        start = time.perf_counter()
        flags = [verdict.level, *verdict.model.flags, *shlex.split(options.flags)]
        engines.compile_model(verdict.model.fetch(), artifact, flags)
        verdict.compile_seconds = time.perf_counter() - start
        first, *others = options.threads
        actual = answers(engines.load_nnc, Setup(artifact, first), feeds)
        verdict.errors = list(map(engines.worst_error, actual, expected))
        if max(verdict.errors) > TOLERANCE:
            raise EngineError(f"the error is over {TOLERANCE}")
        for threads in others:
            if bits(answers(engines.load_nnc, Setup(artifact, threads), feeds)) != bits(actual):
                raise EngineError(f"{first} and {threads} threads give different bits")


def check_model(model: Model, options: argparse.Namespace) -> Iterator[Verdict]:
    feeds = [model.feed(sizes) for sizes in model.sizes]
    try:
        expected = answers(engines.load_reference, Setup(model.fetch(), threads=1), feeds)
    except (EngineError, OSError, subprocess.CalledProcessError) as failure:
        yield Verdict(model, "", failure=f"no reference: {failure}")
        return
    for level in options.levels:
        verdict = Verdict(model, f"-O{level}")
        try:
            judge(verdict, feeds, expected, options)
        except EngineError as failure:
            verdict.failure = str(failure)
        yield verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.check", description=__doc__)
    add_models_option(parser, "all")
    add = parser.add_argument
    add("--levels", type=lambda text: text.split(","), default="0,1,2", help="levels (%(default)s)")
    add("--threads", type=counts, default="1,2,3", help="thread counts (%(default)s)")
    add("--flags", default="", help="more compile options, as in --flags='--cpu portable'")
    options = parser.parse_args()
    verdicts = []
    for model in options.models:
        for verdict in check_model(model, options):
            print(f"{model.name} {verdict.level}: {verdict.failure or 'ok'}", file=sys.stderr)
            verdicts.append(verdict)
    header = "Model", "Level", "Result", "Error at each size", "Compile, s"
    print(markdown(header, [verdict.row() for verdict in verdicts], text_columns=4))
    return 1 if any(verdict.failure for verdict in verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
