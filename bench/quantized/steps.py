"""One step of a language model in each mode of --quantize."""

from bench.models import Model
from bench.quantized.contest import (
    FLOAT,
    USELESS,
    Report,
    Settings,
    compiled_modes,
    milliseconds,
    races,
    reference_outputs,
    scratch_folder,
)
from bench.race import Course
from bench.results import Race, cell

MODELS = ["gpt2", "gpt2_state"]
TARGETS = {"int8-weights": 2.5, "int4-weights": 3.0}


def add_race(report: Report, race: Race) -> None:
    report.note_failures(race)
    for mode, result in race.results.items():
        speedup = race.speedup(mode, FLOAT)
        figures = milliseconds(result), cell(speedup, ".2f"), cell(result.error, ".1e")
        report.add(race.model.title, mode, str(race.threads), *figures)
        if mode in TARGETS:
            what = f"the speed-up of {race.model.name} in {mode} on {race.threads} thread(s)"
            report.at_least(what, speedup, TARGETS[mode], ".2f")


def measure(models: list[Model], settings: Settings) -> Report:
    header = ["Model", "Mode", "Threads", "ms", "Speed over fp32", "Error"]
    report = Report("One step, after 127 tokens:", header, text_columns=2)
    for model in models:
        sizes = model.sizes[0]
        feed = model.feed(sizes) | model.prefill(sizes)  # Calibrated ranges do not hold for a random cache.
        expected = reference_outputs(model.fetch(), feed)
        course = Course(feed, expected, settings.rounds, settings.gauge, USELESS)
        with scratch_folder() as folder:
            for race in races(model, compiled_modes(model, settings, folder), course, settings.threads):
                add_race(report, race)
    return report
