"""Measures what small weights cost GPT-2: its perplexity on English text that calibration has not seen.

Each window of the text is scored from an empty cache. The divergence is the mean Kullback-Leibler divergence
of the next token from the float32 build's. It is less noisy than perplexity, which an error may also lower.
"""

import argparse
import math
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import engines
from bench.inputs import Array, Feed
from bench.models import GPT2
from bench.options import count
from bench.samples import CALIBRATION, VALIDATION, read_samples, samples_folder
from bench.table import markdown, print_row
from bench.usage import run_command

# The most that perplexity may grow.
TARGETS = {"--quantize int8-weights": 0.01, "--quantize int4-weights": 0.10}
HEADER = ["Flags", "Calibrated", "Perplexity", "Change", "Target", "Divergence", "MB", "Compile, CPU s"]


@dataclass(frozen=True)
class Score:
    perplexity: float
    divergence: float


def log_probabilities(logits: Array) -> Array:
    """Of the token after each but the last of one sequence."""
    shifted = logits[0, :-1] - logits[0, :-1].max(axis=-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def score(run: engines.Run, feeds: list[Feed], exact: list[Array]) -> Score:
    surprises, divergences = [], []
    for feed, wanted in zip(feeds, exact, strict=True):
        predicted = log_probabilities(run(feed)[0])
        tokens = feed["input_ids"][0, 1:]
        surprises.append(-predicted[np.arange(len(tokens)), tokens])
        divergences.append((np.exp(wanted) * (wanted - predicted)).sum(axis=-1))
    return Score(math.exp(np.concatenate(surprises).mean()), float(np.concatenate(divergences).mean()))


def calibration_flags() -> list[str]:
    """Without a sample to validate on, nnc would keep a fifth of the others from calibration."""
    first = min(samples_folder(GPT2, VALIDATION).iterdir())
    return ["--calibrate", str(samples_folder(GPT2, CALIBRATION)), "--validate", str(first)]


def build(flags: list[str], threads: int) -> tuple[engines.Run, list[str]]:
    """Also returns the last two columns."""
    with tempfile.TemporaryDirectory() as scratch:
        artifact = Path(scratch, "model.so")
        usage = run_command(
            Path.cwd(), "compile", str(GPT2.fetch()), "-o", str(artifact), "--no-cache", *flags
        )
        cost = [f"{artifact.stat().st_size / 1e6:.0f}", f"{usage.cpu_seconds:.0f}"]
        return engines.load_nnc(engines.Setup(artifact, threads)), cost


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.perplexity", description=__doc__)
    add = parser.add_argument
    add(
        "--flags",
        action="append",
        help=f"may repeat, as in --flags='--share-weights 6' ({', '.join(TARGETS)})",
    )
    add("--threads", type=count, default=2, help="to run with (%(default)s)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    feeds = list(read_samples(GPT2, VALIDATION))
    run, cost = build([], options.threads)
    exact = [log_probabilities(run(feed)[0]) for feed in feeds]
    baseline = score(run, feeds, exact).perplexity
    rows, missed = [["none", "", f"{baseline:.2f}", "", "", "", *cost]], False
    for flags in options.flags or TARGETS:
        for calibrated, more in ("no", []), ("yes", calibration_flags()):
            run, cost = build([*shlex.split(flags), *more], options.threads)
            result = score(run, feeds, exact)
            change, target = result.perplexity / baseline - 1, TARGETS.get(flags)
            missed |= target is not None and not change <= target
            figures = f"{result.perplexity:.2f}", f"{change:+.2%}", f"{target:.0%}" if target else ""
            rows.append([flags, calibrated, *figures, f"{result.divergence:.4f}", *cost])
            print_row(rows[-1])
    print(f"GPT-2, on {sum(map(len, exact)):,} tokens in {len(feeds)} windows.\n")
    print(markdown(HEADER, rows, text_columns=2))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
