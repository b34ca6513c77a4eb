"""Draws the JSON of a race as an SVG: each engine's speed over ONNX Runtime's, a panel for each thread count.

A page's theme cannot be seen from inside an image, so there is no background, and every colour is a mid-tone
that reads on both white and black.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from bench.results import Json

BASELINE = "onnxruntime"
SERIES = {"nnc": ("nnc", "#1f7ae0"), "openvino": ("OpenVINO", "#8b929b")}  # name and colour
INK = "#747c86"

# In pixels.
NAMES_WIDTH, PANEL_WIDTH, VALUE_WIDTH = 150, 300, 52
TOP, ROW, BAR = 60, 34, 12


@dataclass(frozen=True)
class Row:
    label: str
    speeds: dict[str, float | None]  # by engine; None if it failed
    bold: bool = False


def rows_of(report: Json, threads: int) -> list[Row]:
    def row(entry: Json, label: str, bold: bool = False) -> Row:
        speedups = entry["speedups"]
        return Row(label, {name: speedups[name][BASELINE] for name in SERIES if name in speedups}, bold)

    races, means = (
        [x for x in report[key] if x["threads"] == threads] for key in ("races", "geometric_means")
    )
    rows = [row(race, race["label"]) for race in races]
    for mean in means:
        covers_all = len(mean["models"]) == len(races)
        rows.append(row(mean, "Geometric mean" if covers_all else f"Mean, {mean['group']}", bold=True))
    return rows


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def weight(bold: bool) -> str:
    return ' font-weight="bold"' if bold else ""


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR}" rx="2" fill="{colour}"/>'


def dashes(x: float, y: float, height: float) -> str:
    return f'<path d="M{x:.1f} {y:.0f}v{height:.0f}" stroke="{INK}" stroke-dasharray="3 2"/>'


def legend(engines: list[str]) -> Iterator[str]:
    x = NAMES_WIDTH
    for name, colour in (SERIES[engine] for engine in engines):
        yield bar(x, 7, BAR, colour) + text(x + BAR + 6, 17, name)
        x += 44 + 8 * len(name)
    yield dashes(x, 5, 16) + text(x + 8, 17, "ONNX Runtime = 1")


def panel(left: float, threads: int, rows: list[Row], scale: float) -> Iterator[str]:
    yield text(left, TOP - 12, f"Speed with {threads} thread{'s' * (threads > 1)}", weight(True))
    for number, row in enumerate(rows):
        y = TOP + ROW * number
        for engine, speed in row.speeds.items():
            colour = SERIES[engine][1]
            yield bar(left, y, scale * (speed or 0), colour)
            # Figures stay clear of the line.
            x = left + scale * max(speed or 0, 1) + 5
            style = f' font-size="11" fill="{colour}"{weight(engine == "nnc")}'
            yield text(x, y + BAR - 2, f"{speed:.2f}" if speed else "failed", style)
            y += BAR + 1
    yield dashes(left + scale, TOP - 5, ROW * len(rows))


def draw(report: Json) -> str:
    panels = {race["threads"]: rows_of(report, race["threads"]) for race in report["races"]}
    first = next(iter(panels.values()))
    speeds = [speed or 0 for rows in panels.values() for row in rows for speed in row.speeds.values()]
    scale = (PANEL_WIDTH - VALUE_WIDTH) / max(1, *speeds)
    width, height = NAMES_WIDTH + PANEL_WIDTH * len(panels), TOP + ROW * len(first)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
        f"<title>Speed over ONNX Runtime on {escape(report['processor'])}</title>",
        *legend(list(first[0].speeds)),
    ]
    for number, row in enumerate(first):
        style = f' text-anchor="end"{weight(row.bold)}'
        parts.append(text(NAMES_WIDTH - 10, TOP + ROW * number + BAR + 5, row.label, style))
    for number, (threads, rows) in enumerate(panels.items()):
        by_label = {row.label: row for row in rows}
        aligned = [by_label.get(row.label, Row(row.label, {})) for row in first]  # if the race was cut short
        parts += panel(NAMES_WIDTH + PANEL_WIDTH * number, threads, aligned, scale)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("race", type=Path, help="what `python -m bench.race --json` saved")
    parser.add_argument("svg", type=Path, help="the file to write")
    options = parser.parse_args()
    try:
        report = json.loads(options.race.read_text())
        if not {"nnc", BASELINE} <= set(report["versions"]):
            parser.error(f"the race must include nnc and {BASELINE}")
        options.svg.write_text(draw(report))
    except OSError as problem:
        parser.error(str(problem))
    except (ValueError, KeyError, TypeError):
        parser.error(f"{options.race} is not the JSON of a race")


if __name__ == "__main__":
    main()
