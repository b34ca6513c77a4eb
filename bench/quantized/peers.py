"""nnc against ONNX Runtime on the same quantized file.

An activation that rounds the other way disturbs all that follows, so two right engines differ by far more
than 1e-4. Each must be nearer to ONNX Runtime with its optimiser off than that is to the float model.
"""

import statistics

from bench import engines
from bench.engines import Setup
from bench.inputs import Feed
from bench.models import Model
from bench.quantized.contest import (
    Report,
    Settings,
    milliseconds,
    races,
    reference_outputs,
    scratch_folder,
)
from bench.quantized.files import RACED, Style, quantized_file
from bench.race import Course, Entry, compiled
from bench.results import Race, cell, median_ratio
from bench.samples import VALIDATION, read_samples

MODELS = list(RACED)
TARGET = 1.2
NNC, PEER = "nnc", "onnxruntime"


def real_feed(model: Model) -> Feed:
    """A sample of the size that is raced, since calibrated ranges do not hold for noise."""
    made = model.feed(model.sizes[0])
    for sample in read_samples(model, VALIDATION):
        if all(sample[name].shape == array.shape for name, array in made.items()):
            return sample
    return made


def add_race(report: Report, race: Race, style: Style, tolerance: float) -> None:
    at_peak = [race.work.flops / peaks.flops_a_second for peaks in race.peaks]
    results, speedup = race.results.values(), race.speedup(NNC, PEER)
    report.add(
        race.model.title,
        style.name,
        str(race.threads),
        *map(milliseconds, results),
        cell(speedup, ".2f"),
        f"{statistics.median(peaks.flops_a_second for peaks in race.peaks) / 1e9:.0f}",
        " / ".join(cell(median_ratio(at_peak, result.seconds), ".0%") for result in results),
        " / ".join(cell(result.error, ".1e") for result in results),
        f"{tolerance:.1e}",
    )
    report.note_failures(race)
    what = f"the speed-up on {race.model.name}, {style.name}, {race.threads} thread(s)"
    report.at_least(what, speedup, TARGET, ".2f")


def measure(models: list[Model], settings: Settings) -> Report:
    header = ["Model", "Style", "Threads", f"{NNC}, ms", f"{PEER}, ms", "Speed-up"]
    header += ["Integer peak, GOP/s", "Shares of it", "Errors", "Allowed"]
    report = Report("Files that ONNX Runtime quantized, with reduce_range:", header, text_columns=2)
    for model in models:
        feed = real_feed(model)
        exact = reference_outputs(model.fetch(), feed)
        for style in RACED[model.name]:
            path = quantized_file(model, style)
            expected = reference_outputs(path, feed)
            tolerance = engines.worst_error(expected, exact)
            course = Course(feed, expected, settings.rounds, settings.gauge, tolerance)
            with scratch_folder() as folder:
                ours = compiled(path, folder / "model.so", settings.flags)
                entries = {NNC: ours, PEER: Entry(PEER, Setup(path, 1))}
                for race in races(model, entries, course, settings.threads):
                    add_race(report, race, style, tolerance)
    return report
