"""Command-line options that the programs here share."""

import argparse

from bench.engines import LOADERS


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in text.split(",")]


def add_engines_option(parser: argparse.ArgumentParser) -> None:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if not set(names) <= set(LOADERS):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(LOADERS)}")
        return names

    meaning = "in a race, the first is set against the others (%(default)s)"
    parser.add_argument("--engines", type=parse, default=",".join(LOADERS), help=meaning)
