"""Measures quantized models against their targets. Run nothing else meanwhile."""

import argparse
import shlex
import sys
from collections.abc import Iterable

from bench import engines
from bench.machine import Gauge, processor
from bench.models import MODELS
from bench.options import count, counts
from bench.quantized import modes, peers, pruning, steps
from bench.quantized.contest import MODES, Settings

# Each has the names of its MODELS, and `measure`, which returns a Report.
PARTS = {"peers": peers, "modes": modes, "steps": steps, "pruning": pruning}


def add_choice(parser: argparse.ArgumentParser, option: str, choices: Iterable[str]) -> None:
    known = list(dict.fromkeys(choices))

    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}")
        return list(dict.fromkeys(text.split(",")))

    parser.add_argument(option, type=parse, default=known, metavar="A,B", help=f"of {', '.join(known)} (all)")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    add_choice(parser, "--parts", PARTS)
    add_choice(parser, "--models", (name for part in PARTS.values() for name in part.MODELS))
    add_choice(parser, "--modes", MODES)
    add = parser.add_argument
    add("--threads", type=counts, default="1,2", help="thread counts (%(default)s)")
    add("--rounds", type=count, default=20, help="turns for each engine (%(default)s)")
    add("--flags", default="", help="compile options for nnc, as in --flags=-O3")
    options = parser.parse_args()
    if not any(set(options.models) & set(PARTS[name].MODELS) for name in options.parts):
        parser.error("none of those parts has any of those models")
    return options


def main() -> int:
    options = parse_options()
    flags = shlex.split(options.flags)
    settings = Settings(options.threads, options.rounds, flags, options.modes, Gauge(integers=True))
    versions = ", ".join(f"{engine} {engines.version(engine)}" for engine in ("nnc", "onnxruntime"))
    print(f"{processor()}; {versions}; {options.rounds} rounds; nnc flags: {options.flags or 'none'}.\n")
    failed = False
    for part in map(PARTS.__getitem__, options.parts):
        if models := [MODELS[name] for name in options.models if name in part.MODELS]:
            report = part.measure(models, settings)
            print(report, flush=True)
            failed |= report.failed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
