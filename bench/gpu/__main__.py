"""Checks nnc's CUDA code on this machine's GPU, and races it against the PyTorch that is installed.

Exit status: 0 all passed; 1 something failed; 2 wrong usage; 3 a speed target missed, or a job skipped.
"""

import argparse
import os
import signal
import sys
from importlib import metadata
from pathlib import Path

from bench.engines import BUILD
from bench.gpu.jobs import Job, Outcome, run_jobs
from bench.gpu.plan import DEFAULT_STAGES, TESTS, Plan
from bench.gpu.races import MODELS
from bench.gpu.report import Report
from bench.gpu.script import run_stages
from bench.models import ROOT
from bench.options import count

CARRIED_DATA = TESTS / "onnx_data"


def set_environment(rehearsal: bool) -> None:
    """For every job."""
    sys.path.append(str(TESTS / "cuda"))
    import stand_in

    if not stand_in.find_nvrtc() or (rehearsal and stand_in.obstacle()):
        sys.exit(stand_in.obstacle())
    os.environ.update(stand_in.environment() if rehearsal else stand_in.hardware_environment())
    folders = ROOT, TESTS / "cuda", os.environ.get("PYTHONPATH")
    os.environ.update(
        NNC_BUILD=str(BUILD),
        NNC_TEST_TARGET="cuda" if rehearsal else "cuda-hardware",
        PYTHONPATH=os.pathsep.join(str(folder) for folder in folders if folder),
        HF_HUB_OFFLINE="1",
    )
    if CARRIED_DATA.exists():  # the list of failures is about one version's cases
        os.environ["NNC_TEST_ONNX_DATA"] = str(CARRIED_DATA)


def describe_machine() -> str:
    """The driver is asked in a job, since it may hang."""
    program = "import bare_cuda; print(bare_cuda.Gpu().name())"
    ((gpu, _),) = run_jobs([Job("", "", [sys.executable, "-c", program], 60)], 1, 60)
    versions = [f"Python {sys.version.split()[0]}"]
    for package in ("torch", "transformers", "onnx"):
        found = next(iter(metadata.distributions(name=package)), None)
        versions.append(f"{package} {found.version}" if found else f"no {package}")
    return f"{gpu.detail if gpu.outcome == Outcome.PASSED else 'No usable GPU'}; {', '.join(versions)}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="check-gpu", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the results go")
    add(
        "stages",
        nargs="*",
        metavar="stage",
        help=f"{', '.join(DEFAULT_STAGES)} (the default), quantized or all-tests",
    )
    add("--models", default=",".join(MODELS), help="those to race and to time (%(default)s)")
    add("--one-in", type=count, metavar="N", help="the sample of the conformance suite (5; rehearsing, 40)")
    add("--rehearse", action="store_true", help="use the stand-in driver, reduced models and no GPU")
    options = parser.parse_intermixed_args()
    models = list(dict.fromkeys(options.models.split(",")))
    if not set(models) <= set(MODELS):
        parser.error(f"--models: choose from {', '.join(MODELS)}")
    stages = Plan(models, options.rehearse, options.one_in or (40 if options.rehearse else 5)).stages()
    if not set(options.stages) <= set(stages) or str(options.folder) in stages:
        parser.error(f"give a folder, and then any of {', '.join(stages)}")

    set_environment(options.rehearse)
    try:
        report = Report(options.folder.resolve(), describe_machine(), options.rehearse)
    except (OSError, ValueError, KeyError, TypeError) as problem:
        parser.error(f"cannot use the folder {options.folder}: {problem}")
    os.chdir(ROOT)
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the jobs end too
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    return run_stages({name: stages[name] for name in options.stages or DEFAULT_STAGES}, report)


if __name__ == "__main__":
    sys.exit(main())
