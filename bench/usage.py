"""The time and memory that one use of the command takes."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.engines import BUILD, EngineError

# A child's peak memory is never below its parent's, so a small process in between measures it.
MEASURER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def run_command(folder: Path, *arguments: str) -> Usage:
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", MEASURER, str(BUILD / "nnc"), *arguments, "--quiet"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise EngineError(done.stderr.strip() or f"nnc ended with status {done.returncode}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    cpu_seconds, peak_kibibytes = figures.split()
    return Usage(seconds, float(cpu_seconds), int(peak_kibibytes) * 1024, output)
