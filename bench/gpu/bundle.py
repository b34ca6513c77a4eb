"""Packs a build, its libraries and the checks for a GPU host into one file that unpacks anywhere.

A bundle is laid out as a checkout with its build/, so the tests and the script run in it unchanged. Programs
find their libraries, and the compiler its linker, in the lib/ beside them.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import onnx

from bench.engines import BUILD
from bench.models import ROOT

NAME = "nnc-bundle"
MOST_MIB = 55

# The host's own, which may be newer: the driver and NVRTC run in the same process, and were built for them.
HOST_LIBRARIES = re.compile(r"(libc|libm|libdl|libpthread|librt|libstdc\+\+|libgcc_s)\.so")

SOURCES = [
    "bench/**/*.py",
    "bench/gpu/check-gpu",
    "codegen/cuda/templates/*",
    "docs/cuda.md",
    "runtime/cuda/driver.h",
    "tests/*.py",
    "tests/*.txt",
    "tests/cuda/*.py",
    "tests/cuda/*.cu",
    "tests/unit/codegen/test_*.c",
]
BUILT = [
    "include/nnc.h",
    "libnnc.*",
    "python/nnc/*.*",
    "tests/cuda/*.h",
    "tests/cuda/*.cuh",
    "tests/cuda/*.so*",
]
PROGRAMS = ["nnc", "kernel_times", "tests/cuda/observe"]
LINKS = {"nnc": "build/nnc", "check-gpu": "bench/gpu/check-gpu", "build/python/nnc/nnc": "../../nnc"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def copy_matching(patterns: list[str], source: Path, target: Path) -> None:
    for pattern in patterns:
        files = sorted(source.glob(pattern))
        if not files:
            sys.exit(f"{source / pattern} is missing")
        for file in files:
            copy(file, target / file.relative_to(source))


def libraries_of(program: Path) -> dict[str, Path]:
    """All that it loads, apart from the host's."""
    listing = output_of("ldd", program)
    if "not found" in listing:
        sys.exit(f"{program} lacks a library:\n{listing}")
    found = re.findall(r"(\S+) => (.+) \(0x", listing)
    return {name: Path(path) for name, path in found if not HOST_LIBRARIES.match(name)}


def set_search_path(file: Path, path: str) -> None:
    """An RPATH, since LD_LIBRARY_PATH could override a RUNPATH."""
    output_of("patchelf", "--force-rpath", "--set-rpath", path, file)


def trial_programs() -> list[str]:
    """Those that tests/test_cuda_trials.py runs."""
    return [f"tests/test_codegen_{name}" for name in (ROOT / "tests/cuda_trials.txt").read_text().split()]


def add_programs(build: Path) -> list[Path]:
    """Returns the files that were taken from the system."""
    programs = [BUILD / name for name in PROGRAMS + trial_programs()]
    linker = re.findall(r"^NNC_LLD:FILEPATH=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[0]
    borrowed = {"ld.lld": Path(linker)} | libraries_of(Path(linker))
    for program in programs:
        borrowed |= libraries_of(program)
        own = copy(program, build / program.relative_to(BUILD))
        output_of("strip", "--strip-debug", own)
        set_search_path(own, "$ORIGIN/lib")
    for name, path in borrowed.items():
        own = copy(path, build / "lib" / name)
        if libraries_of(path):
            set_search_path(own, "$ORIGIN")
    for folder in {program.parent.relative_to(BUILD) for program in programs} - {Path()}:
        (build / folder / "lib").symlink_to("../" * len(folder.parts) + "lib")
    return list(borrowed.values())


def add_licences(files: list[Path], folder: Path) -> None:
    """Each Debian package's statement, and the common texts to which those refer."""
    for file in files:
        # The package may have listed it with or without /usr.
        owners = output_of("dpkg-query", "--search", f"*{str(file.resolve()).removeprefix('/usr')}")
        package = owners.partition(":")[0]
        copy(Path("/usr/share/doc", package, "copyright"), folder / package)
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def add_conformance_suite(top: Path) -> None:
    """The host's onnx may have other cases than tests/conformance_failures.txt is about, or none."""
    shutil.copytree(Path(onnx.__file__).parent / "backend/test/data", top / "tests/onnx_data")
    for file in metadata.files("onnx") or []:
        if file.parent.name == "licenses":
            copy(Path(str(file.locate())), top / f"licences/onnx-{file.name}")


def assemble(top: Path) -> None:
    copy_matching(SOURCES, ROOT, top)
    copy_matching(BUILT, BUILD, top / "build")
    add_licences(add_programs(top / "build"), top / "licences")
    add_conformance_suite(top)
    for name, target in LINKS.items():
        (top / name).symlink_to(target)


def check_relocated(top: Path) -> None:
    for program in (top / "build/nnc", top / "build/lib/ld.lld"):
        if strays := [path for path in libraries_of(program).values() if not path.is_relative_to(top)]:
            sys.exit(f"{program.name} would load {strays[0]} from outside the bundle")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.bundle", description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=BUILD / f"{NAME}.tar.xz")
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch, NAME).resolve()
        assemble(top)
        check_relocated(top)
        packed = top.with_suffix(".tar.xz")
        # Where xz is not installed, `python3 -m tarfile -e` unpacks this.
        compressor = "--use-compress-program=xz --threads=0 --x86 --lzma2=preset=6,dict=16MiB"
        output_of(
            "tar", "-cf", packed, compressor, "--sort=name", "--owner=0", "--group=0", "-C", scratch, NAME
        )
        size = packed.stat().st_size / 2**20
        if size > MOST_MIB:
            sys.exit(f"the bundle takes {size:.1f} MiB, and the limit is {MOST_MIB}")
        shutil.move(packed, file)
    print(f"Wrote {file}: {size:.1f} MiB, of at most {MOST_MIB}")


if __name__ == "__main__":
    main()
