"""Each mode of --quantize: its size, speed and error, beside those of ONNX Runtime's quantizer."""

from pathlib import Path

from bench import engines
from bench.engines import Setup
from bench.models import Model
from bench.quantized.contest import (
    FLOAT,
    USELESS,
    Report,
    Settings,
    compiled_modes,
    races,
    reference_outputs,
    scratch_folder,
)
from bench.quantized.files import FULL_DYNAMIC, FULL_QDQ, is_text, quantized_file
from bench.quantized.peers import real_feed
from bench.quantized.quality import Quality, float_answers, measure_quality
from bench.race import Course, Entry, compiled
from bench.results import cell

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "minilm"]
LARGEST_SHARE = 0.35
LEAST_AGREEMENT = {"resnet50": 0.97, "minilm": 0.99}
STATIC_PEER, DYNAMIC_PEER = "ONNX Runtime, static", "ONNX Runtime, dynamic"


def peer_entries(model: Model, settings: Settings, folder: Path) -> dict[str, Entry]:
    """Without reduce_range, which would cost them accuracy."""
    static = quantized_file(model, FULL_QDQ)
    entries = {
        STATIC_PEER: Entry("onnxruntime", Setup(static, 1)),
        "nnc on that file": compiled(static, folder / "peer.so", settings.flags),
    }
    if is_text(model):
        entries[DYNAMIC_PEER] = Entry("onnxruntime", Setup(quantized_file(model, FULL_DYNAMIC), 1))
    return entries


def measure_qualities(model: Model, entries: dict[str, Entry]) -> dict[str, Quality]:
    """The peer's optimiser is off, since on AVX2 its fused kernels saturate."""
    expected = float_answers(model)
    loaders = engines.LOADERS | {"onnxruntime": engines.load_reference}
    return {
        name: measure_quality(model, loaders[entry.engine](entry.setup), expected)
        for name, entry in entries.items()
        if isinstance(entry.setup, Setup)
    }


def source_bytes(model: Model) -> int:
    """With any external data."""
    return sum(path.stat().st_size for path in model.fetch().parent.glob("model.onnx*"))


def judge_int8(report: Report, model: Model, share: float | None, qualities: dict[str, Quality]) -> None:
    ours, name = qualities.get("int8"), f"{model.name} in int8"
    report.at_most(f"the error of {name}", ours.error if ours else None, qualities[STATIC_PEER].error, ".4f")
    report.at_most(f"the size of {name}", share, LARGEST_SHARE, ".3f")
    if least := LEAST_AGREEMENT.get(model.name):
        report.at_least(f"the agreement of {name}", ours.agreement if ours else None, least, ".4f")


def add_model(report: Report, model: Model, entries: dict[str, Entry], settings: Settings) -> None:
    feed = real_feed(model)
    course = Course(feed, reference_outputs(model.fetch(), feed), settings.rounds, settings.gauge, USELESS)
    raced = list(races(model, entries, course, settings.threads))
    for race in raced:
        report.note_failures(race)
    qualities = measure_qualities(model, entries)
    shares = {
        name: entry.setup.path.stat().st_size / source_bytes(model)
        for name, entry in entries.items()
        if isinstance(entry.setup, Setup)
    }
    for name, quality in qualities.items():
        speedups = (cell(race.speedup(name, FLOAT), ".2f") for race in raced)
        measures = f"{quality.error:.2g}", f"{quality.agreement:{'.4f' if is_text(model) else '.1%'}}"
        report.add(model.title, name, f"{shares[name]:.2f}", *speedups, *measures)
    if "int8" in entries:
        judge_int8(report, model, shares.get("int8"), qualities)


def measure(models: list[Model], settings: Settings) -> Report:
    speeds = (f"Speed, {threads} thread(s)" for threads in settings.threads)
    title = "Modes. Size is over the float ONNX file's, and speed over nnc's in fp32:"
    report = Report(title, ["Model", "Mode", "Size", *speeds, "Error", "Top-1 or cosine"], text_columns=2)
    for model in models:
        with scratch_folder() as folder:
            entries = compiled_modes(model, settings, folder) | peer_entries(model, settings, folder)
            add_model(report, model, entries, settings)
    return report
