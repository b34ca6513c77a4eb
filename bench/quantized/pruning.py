"""Each style of --prune, by magnitude and with calibration: its size, speed and error."""

import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.engines import Setup
from bench.models import Model
from bench.quantized.contest import FLOAT, Report, Settings, races, reference_outputs, scratch_folder
from bench.quantized.files import is_text
from bench.quantized.modes import measure_qualities
from bench.quantized.peers import real_feed
from bench.race import Course, Entry, compiled
from bench.results import cell
from bench.samples import CALIBRATION, samples_folder

MODELS = ["resnet18", "minilm"]
FRACTIONS = {"structured": [0.125, 0.25, 0.5], "unstructured": [0.5, 0.8]}
LEAST_SPEEDUP = 1.6  # of ResNet-18, with half its channels
ANY_FINITE_ERROR = sys.float_info.max  # A useless answer is a result here, to be shown.


@dataclass(frozen=True)
class Pruning:
    style: str
    fraction: float
    calibrated: bool

    def cells(self) -> list[str]:
        return [self.style, "calibration" if self.calibrated else "magnitude", f"{self.fraction:g}"]

    def __str__(self) -> str:
        return " ".join(self.cells())

    def flags(self, model: Model) -> list[str]:
        """Given as its own --validate, none of the calibration is kept apart."""
        samples = str(samples_folder(model, CALIBRATION))
        data = ["--calibrate", samples, "--validate", samples] if self.calibrated else []
        return ["--prune", str(self.fraction), "--prune-style", self.style, *data]


PRUNINGS = [
    Pruning(style, fraction, calibrated)
    for style, fractions in FRACTIONS.items()
    for fraction, calibrated in itertools.product(fractions, (False, True))
]


def compiled_prunings(model: Model, settings: Settings, folder: Path) -> dict[str, Entry]:
    flags: dict[str, list[str]] = {FLOAT: []}
    flags |= {str(pruning): pruning.flags(model) for pruning in PRUNINGS}
    return {
        name: compiled(model.fetch(), folder / f"{name}.so", [*model.flags, *settings.flags, *own])
        for name, own in flags.items()
    }


def add_model(report: Report, model: Model, entries: dict[str, Entry], settings: Settings) -> None:
    feed = real_feed(model)
    expected = reference_outputs(model.fetch(), feed)
    course = Course(feed, expected, settings.rounds, settings.gauge, ANY_FINITE_ERROR)
    raced = list(races(model, entries, course, settings.threads))
    qualities = measure_qualities(model, entries)
    sizes = {name: e.setup.path.stat().st_size for name, e in entries.items() if isinstance(e.setup, Setup)}
    for pruning in PRUNINGS:
        if FLOAT in qualities and (quality := qualities.get(name := str(pruning))):
            speedups = (cell(race.speedup(name, FLOAT), ".2f") for race in raced)
            measures = f"{quality.error:.2g}", f"{quality.agreement:{'.3f' if is_text(model) else '.1%'}}"
            report.add(
                model.title, *pruning.cells(), f"{sizes[name] / sizes[FLOAT]:.2f}", *speedups, *measures
            )
    for race in raced:
        report.note_failures(race)
        if model.name == "resnet18":
            what = f"the speed-up of resnet18 with half its channels on {race.threads} thread(s)"
            report.at_least(
                what, race.speedup(str(Pruning("structured", 0.5, True)), FLOAT), LEAST_SPEEDUP, ".2f"
            )


def measure(models: list[Model], settings: Settings) -> Report:
    speeds = (f"Speed, {threads} thread(s)" for threads in settings.threads)
    header = ["Model", "Style", "By", "Fraction", "Size", *speeds, "Error", "Top-1 or cosine"]
    report = Report(
        "Pruning. Size and speed are over those of nnc's unpruned artifact:", header, text_columns=3
    )
    for model in models:
        with scratch_folder() as folder:
            add_model(report, model, compiled_prunings(model, settings, folder), settings)
    return report
