"""What races measured, and the report that follows from it: as JSON, and as a table made of that JSON."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from math import prod
from typing import Any

from bench.engines import EngineError
from bench.inputs import Sizes
from bench.machine import Peaks, largest_cache_bytes
from bench.models import GROUPS, Model, describe
from bench.table import markdown
from bench.work import Work

Json = dict[str, Any]


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float | None:
    return statistics.median(a / b for a, b in zip(above, below, strict=True)) if above and below else None


@dataclass
class Result:
    seconds: list[float] = field(default_factory=list)  # one for each round; none after a failure
    error: float | None = None
    failure: str | None = None

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except EngineError as failure:
            self.seconds, self.error, self.failure = [], None, str(failure)


@dataclass(frozen=True)
class Race:
    model: Model
    sizes: Sizes
    work: Work
    threads: int
    results: dict[str, Result]  # by entrant
    peaks: list[Peaks] = field(default_factory=list)  # one for each round

    def speedup(self, name: str, other: str) -> float | None:
        return median_ratio(self.results[other].seconds, self.results[name].seconds)

    def limit(self) -> tuple[str, list[float]]:
        """The peak that holds the model back, and the seconds that a run at that peak takes in each round."""
        computing = [self.work.flops / peaks.flops_a_second for peaks in self.peaks]
        reading = [self.work.weight_bytes / peaks.bytes_a_second for peaks in self.peaks]
        overflows = self.work.weight_bytes > largest_cache_bytes()
        return ("memory", reading) if overflows and sum(reading) > sum(computing) else ("FMA", computing)


def race_json(race: Race) -> Json:
    limit, best_seconds = race.limit()
    return {
        "model": race.model.name,
        "title": race.model.title,
        "label": race.model.label or race.model.name,
        "sizes": race.sizes,
        "threads": race.threads,
        **asdict(race.work),
        "limit": limit,
        "peak_gflops": statistics.median(peaks.flops_a_second for peaks in race.peaks) / 1e9,
        "peak_gb_s": statistics.median(peaks.bytes_a_second for peaks in race.peaks) / 1e9,
        "speedups": {a: {b: race.speedup(a, b) for b in race.results if b != a} for a in race.results},
        "engines": {
            name: {
                "latency_ms": 1000 * statistics.median(result.seconds) if result.seconds else None,
                "share_of_peak": median_ratio(best_seconds, result.seconds),
                "error": result.error,
                "failure": result.failure,
                "rounds_s": result.seconds,
            }
            for name, result in race.results.items()
        },
    }


def geometric_mean(races: list[Race], name: str, other: str) -> float | None:
    """Variants of one file share one vote. A failed race gives None, so that dropping out never helps."""
    variants = Counter(race.model.file for race in races)
    factors = []
    for race in races:
        if (speedup := race.speedup(name, other)) is None:
            return None
        factors.append(speedup ** (1 / variants[race.model.file] / len(variants)))
    return prod(factors)


def means_json(races: list[Race]) -> Iterator[Json]:
    """One for each thread count, and each group that had more than one member in the races."""
    for threads in dict.fromkeys(race.threads for race in races):
        for group, members in GROUPS.items():
            these = [race for race in races if race.threads == threads and race.model.name in members]
            if len(these) > 1:
                names = these[0].results
                yield {
                    "group": group if len(these) == len(members) else f"part of {group}",
                    "models": [race.model.name for race in these],
                    "threads": threads,
                    "speedups": {a: {b: geometric_mean(these, a, b) for b in names if b != a} for a in names},
                }


def cell(value: float | None, style: str) -> str:
    return "failed" if value is None else format(value, style)


def header(names: list[str]) -> list[str]:
    latencies, speedups = (f"{name}, ms" for name in names), (f"Over {name}" for name in names[1:])
    return ["Model", "Size", "Threads", *latencies, *speedups, "Share of peak", "Error"]


def race_row(race: Json) -> list[str]:
    name, first = next(iter(race["engines"].items()))
    return [
        race["title"],
        describe(race["sizes"]),
        str(race["threads"]),
        *(cell(engine["latency_ms"], "#.4g") for engine in race["engines"].values()),
        *(cell(speedup, ".2f") for speedup in race["speedups"][name].values()),
        f"{cell(first['share_of_peak'], '.0%')} ({race['limit']})",
        cell(first["error"], ".1e"),
    ]


def mean_row(mean: Json) -> list[str]:
    names = list(mean["speedups"])
    speedups = (f"**{cell(speedup, '.2f')}**" for speedup in mean["speedups"][names[0]].values())
    return ["**Geometric mean**", mean["group"], str(mean["threads"]), *[""] * len(names), *speedups, "", ""]


def as_table(report: Json) -> str:
    names = list(report["races"][0]["engines"])
    rows: list[list[str]] = []
    peaks = []
    for threads in dict.fromkeys(race["threads"] for race in report["races"]):
        races = [race for race in report["races"] if race["threads"] == threads]
        rows += map(race_row, races)
        rows += [mean_row(mean) for mean in report["geometric_means"] if mean["threads"] == threads]
        fma, memory = (statistics.median(race[key] for race in races) for key in ("peak_gflops", "peak_gb_s"))
        peaks.append(f"{fma:.0f} GFLOP/s and {memory:.0f} GB/s on {threads} thread(s)")
    versions = ", ".join(map(" ".join, report["versions"].items()))
    return (
        f"{report['processor']}; {versions}; float32; {report['rounds']} rounds; "
        f"{'shapes fixed' if report['static'] else 'shapes as in the file'}; "
        f"nnc flags: {report['flags'] or 'none'}.\n"
        f"Measured peaks: {'; '.join(peaks)}.\n"
        f'"Over" is the speed of {names[0]} over another\'s. The share and the error are its own.\n\n'
        + markdown(header(names), rows, text_columns=2)
    )
