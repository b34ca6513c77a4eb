"""The stages, most important first, and their jobs."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.gpu.jobs import Job
from bench.gpu.races import BATCHES, PRECISIONS, QUANTIZED, Race
from bench.gpu.script import Stage
from bench.models import ROOT

TESTS = ROOT / "tests"
CORES = len(os.sched_getaffinity(0))

# Their limits add up to 25 minutes.
DEFAULT_STAGES = ["prelude", "tests", "sanitizer", "race-1", "kernels", "race-32"]

# A rehearsal has an emulated GPU, and may have few cores.
REHEARSAL_SLOWDOWN = 10

SANITIZED = {
    "fp32": [
        "resnet",
        "mobilenet",
        "bert",
        "gpt2",
        "large_tiles",
        "primitives",
        "integers",
        "narrow_weights",
    ],
    "fp16": ["resnet", "mobilenet", "bert", "gpt2", "large_tiles"],
    "bf16": ["bert"],
    "tf32": ["bert", "large_tiles"],
}


@dataclass(frozen=True)
class Plan:
    models: list[str]
    rehearsal: bool
    one_in: int  # of the conformance suite

    def seconds(self, on_hardware: float) -> float:
        return on_hardware * REHEARSAL_SLOWDOWN if self.rehearsal else on_hardware

    def module(self, name: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", f"bench.gpu.{name}", *arguments, *["--rehearse"] * self.rehearsal]

    def suite(self, group: str, files: list[Path], workers: int, seconds: float, **variables: str) -> Job:
        options = f"--workers={workers}", f"--patience={self.seconds(120)}"
        command = [sys.executable, "-m", "bench.gpu.suite", *options, *map(str, files)]
        return Job(group, group, command, self.seconds(seconds), variables)

    def prelude(self) -> Stage:
        job = Job("prelude", "prelude", [sys.executable, TESTS / "cuda/prelude.py"], self.seconds(40))
        return Stage(job.seconds, 1, [job])

    def tests(self) -> Stage:
        conformance, trials = TESTS / "test_conformance.py", TESTS / "test_cuda_trials.py"
        others = sorted(set(TESTS.glob("test_cuda*.py")) - {trials})
        sample, whole = str(self.one_in), "" if self.rehearsal else "1"
        jobs = [
            self.suite(f"conformance, 1 in {sample}", [conformance], CORES // 2, 240, NNC_TEST_ONE_IN=sample),
            self.suite("unit trials", [trials], CORES // 3, 240, NNC_TEST_FULL=whole),
            self.suite("CUDA tests", others, CORES // 4, 240),
        ]
        return Stage(self.seconds(240), CORES, jobs)

    def sanitizer(self) -> Stage:
        group = "reduced models" if self.rehearsal else "reduced models, under compute-sanitizer"
        jobs = [
            Job(group, f"{model} {precision}", self.module("sanitize", model, precision), self.seconds(150))
            for precision, models in SANITIZED.items()
            for model in models
        ]
        return Stage(self.seconds(150), CORES, jobs)

    def side_by_side(
        self,
        group: str,
        module: str,
        batches: Sequence[int],
        ready: float,
        end: float,
        kinds: Sequence[str] = PRECISIONS,
    ) -> Stage:
        """Jobs get ready together, for up to `ready` seconds, and are then timed one at a time."""
        races = [Race(model, kind, batch) for batch in batches for model in self.models for kind in kinds]
        # Compilers mostly wait on one thread, so each job may use twice its share of the cores.
        threads = str(max(1, min(CORES, 2 * CORES // len(races))))
        limits = dict.fromkeys(("OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), threads)
        patience = f"--patience={self.seconds(ready)}"
        jobs = [
            Job(group, race.name, self.module(module, race.name, patience), self.seconds(end), limits)
            for race in races
        ]
        return Stage(self.seconds(end), CORES, jobs)

    def race(self, batch: int) -> Stage:
        return self.side_by_side(f"races at batch {batch}", "race", [batch], ready=350, end=460)

    def kernels(self) -> Stage:
        return replace(
            self.side_by_side("kernel times", "kernels", BATCHES, ready=110, end=150), shown_lines=7
        )

    def quantized_kernels(self) -> Stage:
        stage = self.side_by_side("quantized kernel times", "kernels", BATCHES, 300, 400, QUANTIZED)
        return replace(stage, shown_lines=7)

    def all_tests(self) -> Stage:
        """pytest skips the files that are not about CUDA."""
        sample = str(self.one_in if self.rehearsal else 1)
        job = self.suite("all tests", [TESTS], CORES, 460, NNC_TEST_ONE_IN=sample)
        return Stage(job.seconds, 1, [job])

    def stages(self) -> dict[str, Stage]:
        return {
            "prelude": self.prelude(),
            "tests": self.tests(),
            "sanitizer": self.sanitizer(),
            **{f"race-{batch}": self.race(batch) for batch in BATCHES},
            "kernels": self.kernels(),
            "quantized": self.quantized_kernels(),
            "all-tests": self.all_tests(),
        }
