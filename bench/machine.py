"""What this machine is, and the two limits on its speed: multiply-adds, and reading from memory."""

import ctypes
import os
import platform
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FLOPS_A_PASS = 10**9  # on each thread
PASSES = 3


def processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts:
        return platform.machine()
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    details += [
        name
        for name in ("avx2", "avx512f", "avx_vnni", "avx512_vnni")
        if name in facts.get("flags", "").split()
    ]
    return f"{facts['model name']} ({', '.join(details)})"


def largest_cache_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return 1024 * max((int(file.read_text().rstrip("K\n")) for file in files), default=0)


@dataclass(frozen=True)
class Peaks:
    flops_a_second: float
    bytes_a_second: float


def best_seconds(job: Callable[[int], object], threads: int) -> float:
    """The shortest time in which every thread did its job. ctypes releases the interpreter's lock."""
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(PASSES):
            start = time.perf_counter()
            list(pool.map(job, range(threads)))
            seconds.append(time.perf_counter() - start)
    return min(seconds)


class Gauge:
    """With `integers`, the multiply-adds are of bytes."""

    def __init__(self, integers: bool = False) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            library = f"{scratch}/peak.so"
            compiler = shlex.split(os.environ.get("CC") or "cc")
            flags = "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"
            subprocess.run([*compiler, *flags, Path(__file__).with_name("peak.c"), "-o", library], check=True)
            self.code = ctypes.CDLL(library)
        self.multiply = self.code.multiply_bytes if integers else self.code.multiply_add
        self.multiply.argtypes = ctypes.c_int64, ctypes.c_float
        self.flops = FLOPS_A_PASS * (4 if integers else 1)
        self.code.read_floats.argtypes = ctypes.c_void_p, ctypes.c_int64
        self.data = np.ones(max(500_000_000, 8 * largest_cache_bytes()) // 4, np.float32)

    def measure(self, threads: int) -> Peaks:
        parts = np.array_split(self.data, threads)
        computing = best_seconds(lambda _: self.multiply(self.flops, 0.5), threads)
        reading = best_seconds(lambda i: self.code.read_floats(parts[i].ctypes.data, parts[i].size), threads)
        return Peaks(threads * self.flops / computing, self.data.nbytes / reading)
