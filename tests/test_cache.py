"""Reproducible builds, and the cache of them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from fleet_models import convolutional, transformer
from lossy_models import noise
from report_models import perceptron, report, saved

from bench.scale import write_heavy
from bench.usage import run_command


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("NNC_CACHE_SIZE")
    monkeypatch.delenv("NNC_VERIFY", raising=False)
    saved(perceptron(), tmp_path)
    return tmp_path


def is_cached(cli, *flags, model="model.onnx"):
    return report(cli, "compile", model, "-o", "model.so", "--no-report", *flags)["cached"]


def entries():
    return sorted(Path("cache/build").glob("*"))


@pytest.mark.parametrize("make", [convolutional, transformer])
@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O1",
        "--cpu portable --compress",
        "--quantize int8 --prune 0.25 --calibrate x.npz",
        "--emit obj",
    ],
)
def test_the_bytes_owe_nothing_to_paths_threads_or_addresses(cli, folder, make, flags):
    (model, feed), builds = make(), []
    for threads, name in enumerate(["a", "somewhere else"], 1):
        (folder / name).mkdir()
        np.savez(folder / name / "x.npz", **feed)
        source = saved(model, folder / name, f"{name}.onnx")
        environment = {**os.environ, "MALLOC_PERTURB_": str(threads), "TMPDIR": str(folder / name)}
        arguments = [
            source,
            "-o",
            "out",
            "--no-cache",
            "--no-report",
            "--threads",
            str(threads),
            *flags.split(),
        ]
        cli("compile", *arguments, cwd=folder / name, env=environment)
        builds.append((folder / name / "out").read_bytes())
    assert builds[0] == builds[1]


def test_a_second_compile_gives_the_same_file_and_summary(cli):
    first = report(cli, "compile", "model.onnx", "-o", "first.so", "--html", "first.html")
    shutil.copy("model.onnx", "renamed.onnx")
    second = report(cli, "compile", "renamed.onnx", "-o", "second.so", "--html", "second.html")
    assert Path("first.so").read_bytes() == Path("second.so").read_bytes()
    assert {key for key in first if first[key] != second[key]} == {"model", "output", "compile_s", "cached"}
    assert "from the cache" in cli("compile", "model.onnx").stdout
    assert not is_cached(cli, "--no-cache")


def test_whatever_a_build_depends_on_is_in_its_key(cli, folder):
    def change_external_data():
        Path("w.bin").write_bytes(Path("w.bin").read_bytes()[:-4] + bytes(4))

    (folder / "samples").mkdir()
    for name in "x.npy", "samples/0.npy":
        np.save(name, noise(2, 16))
    onnx.save(perceptron(), "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    calibrated = ["--quantize", "int8", "--calibrate", "x=samples"]
    for flags, change in [
        ([], change_external_data),
        (["-O1"], lambda: saved(perceptron(32), folder)),
        (["--const", "x=@x.npy"], lambda: np.save("x.npy", noise(2, 16, seed=1))),
        (calibrated, lambda: np.save("samples/1.npy", noise(2, 16, seed=2))),
        ([*calibrated, "--cpu", "x86-64"], lambda: np.save("samples/0.npy", noise(2, 16, seed=3))),
    ]:
        assert [is_cached(cli, *flags), is_cached(cli, *flags)] == [False, True], flags
        change()
        assert not is_cached(cli, *flags), flags


def test_another_build_of_the_compiler_shares_nothing(cli, build, folder):
    is_cached(cli)
    shutil.copy(build / "nnc", "other")
    with open("other", "ab") as file:
        file.write(b"\0")
    subprocess.run(["./other", "compile", "model.onnx"], check=True)
    assert len(entries()) == 2


def test_what_measures_or_prints_is_never_skipped(cli):
    for _ in range(2):
        assert "lossy" in report(cli, "compile", "model.onnx", "--quantize", "fp16")
        assert "matmul" in cli("compile", "model.onnx", "--print-after", "fuse").stderr
    assert not entries()


@pytest.mark.parametrize("damage", ["empty", "cut", "code", "weights", "summary", "seal", "another"])
def test_a_damaged_entry_is_built_again(cli, damage):
    is_cached(cli, "-O1")
    (other,) = entries()
    is_cached(cli)
    right, (entry,) = Path("model.so").read_bytes(), set(entries()) - {other}
    data = bytearray(entry.read_bytes())
    if position := {"code": 4000, "weights": len(right) - 9000, "summary": len(right) + 20, "seal": -12}.get(
        damage
    ):
        data[position] ^= 1
    entry.write_bytes({"empty": b"", "cut": data[:-1], "another": other.read_bytes()}.get(damage, data))
    assert not is_cached(cli) and Path("model.so").read_bytes() == right
    assert is_cached(cli)


def test_the_entry_used_longest_ago_makes_room(cli, monkeypatch):
    def pinned(batch):
        return is_cached(cli, "-O0", "--dim", f"batch={batch}")

    pinned(2)
    limit = int(2.5 * entries()[0].stat().st_size)
    monkeypatch.setenv("NNC_CACHE_SIZE", f"{limit / 1000}k")
    assert [pinned(batch) for batch in (3, 2, 4, 2, 3)] == [False, True, False, True, False]
    assert sum(entry.stat().st_size for entry in entries()) <= limit
    monkeypatch.setenv("NNC_CACHE_SIZE", "1kB")
    assert not pinned(5) and not entries()
    monkeypatch.setenv("NNC_CACHE_SIZE", "plenty")
    assert "NNC_CACHE_SIZE" in cli("compile", "model.onnx", status=1).stderr


def test_processes_share_it_while_it_is_trimmed_and_cleared(cli, build, monkeypatch):
    expected = {
        level: cli("compile", "model.onnx", level, "-o", "-", "--no-cache", text=False).stdout
        for level in ("-O0", "-O1")
    }
    monkeypatch.setenv("NNC_CACHE_SIZE", str(len(expected["-O1"]) + 20000))
    levels = list(expected) * 8
    compilers = [
        subprocess.Popen([build / "nnc", "compile", "model.onnx", level, "-o", f"{i}.so", "--quiet"])
        for i, level in enumerate(levels)
    ]
    while any(compiler.poll() is None for compiler in compilers):
        cli("cache", "list")
        cli("cache", "clear")
    assert [compiler.returncode for compiler in compilers] == [0] * len(levels)
    assert all(Path(f"{i}.so").read_bytes() == expected[level] for i, level in enumerate(levels))


def test_storing_a_build_does_not_hold_its_weights_again(cli, folder):
    write_heavy(folder, gigabytes=0.25)
    command = folder, "compile", "model.onnx", "-o", "model.so"
    without, storing = run_command(*command, "--no-cache"), run_command(*command)
    assert is_cached(cli)
    assert storing.peak_bytes < without.peak_bytes + 50e6


def test_an_unwritable_cache_is_no_error(cli, monkeypatch):
    monkeypatch.setenv("NNC_CACHE_DIR", "model.onnx/cache")
    assert [is_cached(cli), is_cached(cli)] == [False, False]


def test_the_command_lists_and_clears_builds(cli):
    cli("bench", "model.onnx", "-O1", "--iterations", "1")
    assert is_cached(cli, "-O1")
    (entry,) = report(cli, "cache", "list")["entries"]
    assert entry["kind"] == "build" and entry["summary"].startswith("model.onnx -O1")
    assert report(cli, "cache", "clear")["removed"] == 1 and not entries()
