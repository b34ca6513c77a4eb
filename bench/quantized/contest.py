"""What the parts share: building the entrants, racing them, and holding a figure against its target."""

import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench import engines
from bench.engines import Setup
from bench.inputs import Array, Feed
from bench.machine import Gauge
from bench.models import Model
from bench.race import Course, Entry, compiled, run_race
from bench.results import Race, Result, cell
from bench.samples import CALIBRATION, samples_folder
from bench.table import markdown, print_row
from bench.work import count_work
from bench.worker import Worker

FLOAT = "fp32"
MODES = ["fp16", "bf16", "int8", "int8-dynamic", "int8-weights", "int4-weights"]
CALIBRATED = {"int8", "int4-weights"}

# For lossy builds, whose errors are reported instead: an answer this far off is no better than zeros.
USELESS = 1.0


@dataclass(frozen=True)
class Settings:
    threads: list[int]
    rounds: int
    flags: list[str]  # for every compile
    modes: list[str]
    gauge: Gauge  # of bytes


@dataclass
class Report:
    """One part's table, and how its targets fared."""

    title: str
    header: Sequence[str]
    text_columns: int
    rows: list[Sequence[str]] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)
    failed: bool = False  # an engine did; a target that is missed is only reported

    def add(self, *row: str) -> None:
        print_row(row)
        self.rows.append(row)

    def note_failures(self, race: Race) -> None:
        for name, result in race.results.items():
            if result.failure:
                print(f"{name} failed on {race.model.name}: {result.failure}", file=sys.stderr)
                self.failed = True

    def at_least(self, what: str, value: float | None, target: float, style: str) -> None:
        met = value is not None and value >= target
        self.verdicts.append(verdict(met, f"{what} is {cell(value, style)}; at least {target:{style}}"))

    def at_most(self, what: str, value: float | None, target: float, style: str) -> None:
        met = value is not None and value <= target
        self.verdicts.append(verdict(met, f"{what} is {cell(value, style)}; at most {target:{style}}"))

    def __str__(self) -> str:
        table = markdown(self.header, self.rows, self.text_columns)
        return "\n".join([self.title, "", table, "", *self.verdicts, ""])


def verdict(met: bool, text: str) -> str:
    return f"- {'Met' if met else '**Missed**'}: {text} was the target."


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def compiled_modes(model: Model, settings: Settings, folder: Path) -> dict[str, Entry]:
    """Given as its own --validate, none of the calibration is kept apart, as none is from the peer."""
    samples = str(samples_folder(model, CALIBRATION))
    flags: dict[str, list[str]] = {FLOAT: []}
    flags |= {mode: ["--quantize", mode, "--no-report"] for mode in settings.modes}
    for mode in CALIBRATED & set(flags):
        flags[mode] += ["--calibrate", samples, "--validate", samples]
    return {
        mode: compiled(model.fetch(), folder / f"{mode}.so", [*model.flags, *settings.flags, *own])
        for mode, own in flags.items()
    }


def reference_outputs(path: Path, feed: Feed) -> list[Array]:
    with Worker(engines.load_reference, Setup(path, threads=1)) as reference:
        return reference.run(feed)


def races(model: Model, entries: dict[str, Entry], course: Course, threads: list[int]) -> Iterator[Race]:
    """The work is that of the float model."""
    work = count_work(model.fetch(), course.feed)
    for count in threads:
        race = Race(model, model.sizes[0], work, count, {name: Result() for name in entries})
        run_race(race, entries, course)
        yield race


def milliseconds(result: Result) -> str:
    return cell(1000 * statistics.median(result.seconds) if result.seconds else None, "#.4g")
