"""Races nnc against ONNX Runtime and OpenVINO, and checks every engine's outputs.

A shared machine's speed drifts, so only ratios count. Each engine has its own process, they take turns in
short bursts, and a speed-up is the median of the rounds' ratios. Run nothing else meanwhile.
"""

import argparse
import json
import platform
import re
import shlex
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import engines
from bench.engines import TOLERANCE, EngineError, Setup, Shapes
from bench.inputs import Array, Feed, Sizes
from bench.models import Model, add_models_option, describe
from bench.options import count, counts
from bench.table import markdown
from bench.worker import Worker


@dataclass(frozen=True)
class Entrant:
    name: str
    engine: str
    flags: Sequence[str] = ()


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)  # one for each round; none after a failure
    error: float | None = None
    failure: str | None = None

    @property
    def latency_ms(self) -> float | None:
        return 1000 * statistics.median(self.seconds) if self.seconds else None

    def speedup_over(self, other: "Result") -> float | None:
        if not (self.seconds and other.seconds):
            return None
        return statistics.median(b / a for a, b in zip(self.seconds, other.seconds, strict=True))

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except EngineError as failure:
            self.seconds, self.failure = [], str(failure)


@dataclass(frozen=True)
class Race:
    model: Model
    sizes: Sizes
    threads: int
    results: list[Result]  # one for each entrant

    @property
    def speedups(self) -> list[float | None]:
        """The first entrant's speed over each of the others'."""
        return [self.results[0].speedup_over(other) for other in self.results[1:]]


def check(worker: Worker, feed: Feed, expected: Sequence[Array], result: Result) -> None:
    result.error = max(result.error or 0, engines.worst_error(worker.run(feed), expected))
    if result.error > TOLERANCE:
        raise EngineError(f"wrong answer: error {result.error:.1e}")


def take_turns(lanes: list[tuple[Worker, Result]], feed: Feed, expected: list[Array], rounds: int) -> None:
    def still_in() -> list[tuple[Worker, Result]]:
        return [(worker, result) for worker, result in lanes if not result.failure]

    def check_all() -> None:
        for worker, result in still_in():
            with result.recording_failure():
                check(worker, feed, expected, result)

    check_all()
    for number in range(rounds):
        for worker, result in still_in()[:: -1 if number % 2 else 1]:  # so that a steady drift cancels
            with result.recording_failure():
                result.seconds.append(worker.burst(feed))
    check_all()


def prepare(entrant: Entrant, path: Path, shapes: Shapes | None, artifact: Path) -> Path | EngineError:
    """Returns the file that the entrant loads, or why there is none."""
    if entrant.engine != "nnc":
        return path
    flags = list(entrant.flags)
    for name, shape in (shapes or {}).items():
        flags += ["--shape", f"{name}={','.join(map(str, shape))}"]
    try:
        engines.compile_model(path, artifact, flags)
    except EngineError as failure:
        return failure
    return artifact


def race_model(model: Model, entrants: list[Entrant], options: argparse.Namespace) -> Iterator[Race]:
    path = model.fetch()
    sizes = {name: options.batch if name == "batch" else size for name, size in model.sizes[0].items()}
    feed = model.feed(sizes)
    shapes = {name: array.shape for name, array in feed.items()} if options.static else None
    with Worker(engines.load_reference, Setup(path, threads=1)) as reference:
        expected = reference.run(feed)
    with tempfile.TemporaryDirectory() as scratch:
        files = [prepare(each, path, shapes, Path(scratch, f"{i}.so")) for i, each in enumerate(entrants)]
        for threads in options.threads:
            print(f"Racing {model.name} with {threads} thread(s)", file=sys.stderr)
            results = [Result(failure=None if isinstance(file, Path) else str(file)) for file in files]
            with ExitStack() as stack:
                lanes = [
                    (
                        stack.enter_context(
                            Worker(engines.LOADERS[each.engine], Setup(file, threads, shapes))
                        ),
                        result,
                    )
                    for each, file, result in zip(entrants, files, results, strict=True)
                    if isinstance(file, Path)
                ]
                take_turns(lanes, feed, expected, options.rounds)
            yield Race(model, sizes, threads, results)


def geometric_means(races: list[Race], threads: int) -> list[float | None]:
    """A mean with a failed race in it is None, so that dropping out never improves one."""
    columns = zip(*(race.speedups for race in races if race.threads == threads), strict=True)
    return [None if None in column else statistics.geometric_mean(column) for column in columns]


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts:
        return platform.machine()
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    details += [name for name in ("avx2", "avx512f") if name in facts.get("flags", "").split()]
    return f"{facts['model name']} ({', '.join(details)})"


def as_table(races: list[Race], entrants: list[Entrant], options: argparse.Namespace) -> str:
    def cell(value: float | None, style: str) -> str:
        return "failed" if value is None else format(value, style)

    names = [entrant.name for entrant in entrants]
    header = ["Model", "Size", "Threads", *(f"{name}, ms" for name in names)]
    header += [*(f"Over {name}" for name in names[1:]), "Error"]
    rows = []
    for threads in options.threads:
        rows += [
            [
                race.model.title,
                describe(race.sizes),
                str(threads),
                *(cell(result.latency_ms, "#.4g") for result in race.results),
                *(cell(speedup, ".2f") for speedup in race.speedups),
                cell(race.results[0].error, ".1e"),
            ]
            for race in races
            if race.threads == threads
        ]
        means = (f"**{cell(mean, '.2f')}**" for mean in geometric_means(races, threads))
        rows.append(["**Geometric mean**", "", str(threads), *[""] * len(names), *means, ""])
    versions = dict.fromkeys(f"{each.engine} {engines.version(each.engine)}" for each in entrants)
    return (
        f"{processor()}; {', '.join(versions)}; float32; {options.rounds} rounds; "
        f"{'shapes fixed' if options.static else 'shapes as in the file'}; "
        f"nnc flags: {options.flags or 'none'}.\n"
        f'"Over" is the speed of {names[0]} over another\'s; "Error" is its relative L2 error.\n\n'
        + markdown(header, rows, text_columns=2)
    )


def as_json(races: list[Race], entrants: list[Entrant], options: argparse.Namespace) -> str:
    names = [entrant.name for entrant in entrants]

    def summary(race: Race) -> dict[str, Any]:
        return {
            "model": race.model.name,
            "trained": race.model.trained,
            "sizes": race.sizes,
            "threads": race.threads,
            "speedup_over": dict(zip(names[1:], race.speedups, strict=True)),
            "engines": {
                name: {"latency_ms": result.latency_ms, "failure": result.failure}
                | ({} if result.failure else {"error": result.error, "rounds_s": result.seconds})
                for name, result in zip(names, race.results, strict=True)
            },
        }

    report = {
        "processor": processor(),
        "versions": {entrant.engine: engines.version(entrant.engine) for entrant in entrants},
        "flags": options.flags,
        "static": options.static,
        "races": [summary(race) for race in races],
        "geometric_means": {
            threads: dict(zip(names[1:], geometric_means(races, threads), strict=True))
            for threads in options.threads
        },
    }
    return json.dumps(report, indent=2)


def engine_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(engines.LOADERS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(engines.LOADERS)}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.race", description=__doc__)
    add = parser.add_argument
    add_models_option(parser, "headline")
    everyone = ",".join(engines.LOADERS)
    add(
        "--engines",
        type=engine_names,
        default=everyone,
        help="the first is set against the others (%(default)s)",
    )
    add("--threads", type=counts, default="1,2", help="thread counts (%(default)s)")
    add("--rounds", type=count, default=20, help="turns for each engine (%(default)s)")
    add("--batch", type=count, default=1, help="batch size, where the model has one (%(default)s)")
    add("--static", action="store_true", help="tell every engine the input shapes in advance")
    add("--flags", default="", help="compile options for nnc, as in --flags=-O3")
    add("--variant", action="append", default=[], metavar="FLAGS", help="also race nnc with these instead")
    add("--control", action="store_true", help="also race the first engine against itself, to show the noise")
    add("--json", action="store_true", help="print JSON, with every round")
    return parser.parse_args()


def choose_entrants(options: argparse.Namespace) -> list[Entrant]:
    entrants = [Entrant(name, name, shlex.split(options.flags)) for name in options.engines]
    entrants += [Entrant(f"nnc [{flags}]", "nnc", shlex.split(flags)) for flags in options.variant]
    if options.control:
        entrants.append(Entrant("control", entrants[0].engine, entrants[0].flags))
    return entrants


def main() -> int:
    options = parse_options()
    entrants = choose_entrants(options)
    races = [race for model in options.models for race in race_model(model, entrants, options)]
    print((as_json if options.json else as_table)(races, entrants, options))
    failures = [
        f"{entrant.name} failed on {race.model.name} with {race.threads} thread(s): {result.failure}"
        for race in races
        for entrant, result in zip(entrants, race.results, strict=True)
        if result.failure
    ]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
