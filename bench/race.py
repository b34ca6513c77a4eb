"""Races nnc against ONNX Runtime and OpenVINO, and checks every engine's outputs.

A shared machine's speed drifts, so only ratios count. Each engine has its own process, they take turns in
short bursts, and a speed-up is the median of the rounds' ratios. Run nothing else meanwhile.
"""

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench import engines, results
from bench.engines import EngineError, Setup, Shapes
from bench.inputs import Array, Feed
from bench.machine import Gauge, processor
from bench.models import Model, add_models_option
from bench.options import add_engines_option, count, counts
from bench.results import Json, Race, Result
from bench.table import print_row
from bench.work import count_work
from bench.worker import Worker


@dataclass(frozen=True)
class Entrant:
    name: str
    engine: str
    flags: Sequence[str]
    static: bool  # whether it is told the input shapes in advance


@dataclass(frozen=True)
class Course:
    feed: Feed
    expected: list[Array]
    rounds: int
    gauge: Gauge
    tolerance: float = engines.TOLERANCE


@dataclass(frozen=True)
class Entry:
    engine: str
    setup: Setup | EngineError  # what it loads, or why there is nothing


def take_turns(race: Race, workers: dict[str, Worker], course: Course) -> None:
    def still_in() -> list[tuple[Worker, Result]]:
        return [(workers[name], result) for name, result in race.results.items() if not result.failure]

    def check_all() -> None:
        for worker, result in still_in():
            with result.recording_failure():
                error = engines.checked_error(worker.run(course.feed), course.expected, course.tolerance)
                result.error = max(result.error or 0, error)

    check_all()
    for number in range(course.rounds):
        race.peaks.append(course.gauge.measure(race.threads))
        for worker, result in still_in()[:: -1 if number % 2 else 1]:  # so that a steady drift cancels
            with result.recording_failure():
                result.seconds.append(worker.burst(course.feed))
    check_all()


def run_race(race: Race, entries: dict[str, Entry], course: Course) -> None:
    with ExitStack() as stack:
        workers = {}
        for name, entry in entries.items():
            if isinstance(entry.setup, EngineError):
                race.results[name].failure = str(entry.setup)
            else:
                worker = Worker(engines.LOADERS[entry.engine], replace(entry.setup, threads=race.threads))
                workers[name] = stack.enter_context(worker)
        take_turns(race, workers, course)


def compiled(path: Path, artifact: Path, flags: Sequence[str]) -> Entry:
    try:
        engines.compile_model(path, artifact, flags)
    except EngineError as failure:
        return Entry("nnc", failure)
    return Entry("nnc", Setup(artifact, 1))


def prepare(entrant: Entrant, model: Model, shapes: Shapes, artifact: Path) -> Entry:
    if entrant.engine != "nnc":
        return Entry(entrant.engine, Setup(model.fetch(), 1, shapes if entrant.static else None))
    flags = [*model.flags, *entrant.flags, *engines.shape_flags(model, shapes if entrant.static else {})]
    return compiled(model.fetch(), artifact, flags)


def race_model(
    model: Model, entrants: list[Entrant], gauge: Gauge, options: argparse.Namespace
) -> Iterator[Race]:
    sizes = {name: options.batch if name == "batch" else size for name, size in model.sizes[0].items()}
    feed = model.feed(sizes)
    shapes = {name: array.shape for name, array in feed.items()}
    work = count_work(model.fetch(), feed)
    with Worker(engines.load_reference, Setup(model.fetch(), threads=1)) as reference:
        course = Course(feed, reference.run(feed), options.rounds, gauge)
    with tempfile.TemporaryDirectory() as scratch:
        entries = {
            each.name: prepare(each, model, shapes, Path(scratch, f"{i}.so"))
            for i, each in enumerate(entrants)
        }
        for threads in options.threads:
            race = Race(model, sizes, work, threads, {entrant.name: Result() for entrant in entrants})
            run_race(race, entries, course)
            yield race


def report(races: list[Race], entrants: list[Entrant], options: argparse.Namespace) -> Json:
    return {
        "processor": processor(),
        "versions": {entrant.engine: engines.version(entrant.engine) for entrant in entrants},
        "flags": options.flags,
        "static": options.static,
        "rounds": options.rounds,
        "races": [results.race_json(race) for race in races],
        "geometric_means": list(results.means_json(races)),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.race", description=__doc__)
    add = parser.add_argument
    add_models_option(parser, "headline")
    add_engines_option(parser)
    add("--threads", type=counts, default="1,2", help="thread counts (%(default)s)")
    add("--rounds", type=count, default=20, help="turns for each engine (%(default)s)")
    add("--batch", type=count, default=1, help="batch size, where the model has one (%(default)s)")
    add("--static", action="store_true", help="tell every engine the input shapes in advance")
    add("--specialized", action="store_true", help="also race nnc compiled for just these input shapes")
    add("--flags", default="", help="compile options for nnc, as in --flags=-O3")
    add("--variant", action="append", default=[], metavar="FLAGS", help="also race nnc with these instead")
    add("--control", action="store_true", help="also race the first engine against itself, to show the noise")
    add("--json", type=Path, metavar="FILE", help="also save the results here as they come, with every round")
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def choose_entrants(options: argparse.Namespace) -> list[Entrant]:
    flags = shlex.split(options.flags)
    entrants = [Entrant(name, name, flags, options.static) for name in options.engines]
    for variant in dict.fromkeys(options.variant):
        entrants.append(Entrant(f"nnc [{variant}]", "nnc", shlex.split(variant), options.static))
    if options.specialized:
        entrants.append(Entrant("specialized", "nnc", flags, static=True))
    if options.control:
        entrants.append(replace(entrants[0], name="control"))
    return entrants


def main() -> int:
    options = parse_options()
    entrants = choose_entrants(options)
    gauge = Gauge()
    races = []
    print_row(results.header([entrant.name for entrant in entrants]))
    for model in options.models:
        for race in race_model(model, entrants, gauge, options):
            races.append(race)
            print_row(results.race_row(results.race_json(race)))
            for name, result in race.results.items():
                if result.failure:
                    print(f"{name} failed on {model.name}: {result.failure}", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps(report(races, entrants, options), indent=2) + "\n")
    print(results.as_table(report(races, entrants, options)))
    return int(any(result.failure for race in races for result in race.results.values()))


if __name__ == "__main__":
    sys.exit(main())
