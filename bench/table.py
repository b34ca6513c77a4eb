"""Markdown tables that also read well in a terminal."""

import sys
from collections.abc import Sequence


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` are aligned left, and the rest, being numbers, right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)]

    def line(row: Sequence[str]) -> str:
        cells = (c.ljust(widths[i]) if i < text_columns else c.rjust(widths[i]) for i, c in enumerate(row))
        return f"| {' | '.join(cells)} |"

    return "\n".join(map(line, (header, rule, *rows)))


def print_row(row: Sequence[str]) -> None:
    """Shows a row as soon as it is known, so that an interruption does not lose it."""
    print(f"| {' | '.join(row)} |", file=sys.stderr)
