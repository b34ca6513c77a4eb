"""A compile that lacks memory or disk, or is killed, leaves the earlier artifact and the cache intact."""

import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from programs import FULL, ROOT, output_of
from report_models import perceptron, report, saved

EARLIER = b"earlier"


class Workshop:
    """A folder with a model, an earlier output, and a cache that has one entry."""

    def __init__(self, cli, build, folder):
        self.cli, self.folder = cli, folder
        self.command = [build / "nnc", "compile", saved(perceptron(), folder), "-o", "model.so"]
        self.right = cli("compile", "model.onnx", "-o", "-", "--no-cache", text=False).stdout
        cli("compile", "model.onnx", "-O0", "-o", "model.so")
        (self.entry,) = Path("cache/build").iterdir()
        self.reset()

    def reset(self):
        Path("model.so").write_bytes(EARLIER)
        for entry in set(self.entry.parent.iterdir()) - {self.entry}:
            entry.unlink()

    def run(self, **options):
        done = subprocess.run(
            self.command, capture_output=True, text=True, check=False, timeout=120, **options
        )
        assert done.returncode == 0 or (done.returncode == 1 and "nnc: error: " in done.stderr), done
        self.check(done.returncode == 0)
        return done

    def check(self, succeeded):
        assert Path("model.so").read_bytes() in ([self.right] if succeeded else [EARLIER, self.right])
        entries = report(self.cli, "cache", "list")["entries"]
        assert self.entry.exists() and all(entry["summary"] for entry in entries)
        assert sorted(os.listdir()) == ["cache", "model.onnx", "model.so"]
        if len(entries) > 1:
            assert self.cli("compile", "model.onnx", "-o", "-", text=False).stdout == self.right
        self.reset()


@pytest.fixture
def workshop(cli, plain_build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("NNC_CACHE_DIR", "cache")
    monkeypatch.delenv("NNC_CACHE_SIZE")
    monkeypatch.delenv("NNC_VERIFY", raising=False)
    return Workshop(cli, plain_build, tmp_path)


@pytest.mark.parametrize(
    ("whose", "sampled", "whole"), [({}, 60, 10**9), ({"FAIL_LLVM": "1"}, 20, 500)], ids=["own", "llvm"]
)
def test_each_allocation_may_fail(workshop, tmp_path_factory, whose, sampled, whole):
    library = tmp_path_factory.mktemp("faults") / "failing_malloc.so"
    output_of(
        "cc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/endurance/failing_malloc.c", "-o", library
    )
    environment = {**os.environ, **whose, "LD_PRELOAD": str(library)}
    count = int(workshop.run(env=environment).stderr.split()[-1])
    chosen = random.Random(0).sample(range(1, count + 1), min(count, whole if FULL else sampled))
    chosen += [] if FULL else range(1, 8)  # the first ask LLVM about this machine
    failures = [
        done for n in chosen if (done := workshop.run(env=environment | {"FAIL_AT": str(n)})).returncode
    ]
    print(f"{len(chosen)} of {count} allocations, {len(failures)} errors")
    assert failures and all(
        "memory" in done.stderr or "cannot start a thread" in done.stderr for done in failures
    )


def test_a_disk_may_fill_at_any_size(workshop):
    def limit_files(size):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    whole = len(workshop.right)
    sizes = [
        0,
        100,
        *range(4000, whole, whole // 8),
        whole - 1,
        whole,
    ]  # the last is too little only for the cache
    statuses = [workshop.run(preexec_fn=lambda size=size: limit_files(size)).returncode for size in sizes]
    assert statuses == [1] * (len(sizes) - 1) + [0]


def test_a_file_system_that_is_really_full(workshop):
    script = """mount -t tmpfs -o size=16k none small && echo earlier > small/model.so || exit 77
        "$0" compile model.onnx -o small/model.so; echo $?; ls -A small; cat small/model.so"""
    os.mkdir("small")
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, workshop.command[0]],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        pytest.skip("no file system can be mounted here")
    assert done.stdout.split() == ["1", "model.so", "earlier"] and "No space left on device" in done.stderr


def has_nameless_files():
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_RDWR))
    except OSError:
        return False
    return True


def test_the_compiler_may_be_killed_at_any_moment(workshop):
    """A finished file has a hidden name for an instant before it replaces the earlier one."""
    start = time.monotonic()
    workshop.run()
    seconds, moments = time.monotonic() - start, 400 if FULL else 30
    for moment in range(moments):
        with subprocess.Popen(workshop.command, stdout=subprocess.DEVNULL) as compiler:
            time.sleep(seconds * moment / moments)
            compiler.kill()
        for stray in Path().glob(".nnc-*"):
            assert not has_nameless_files() or stray.read_bytes() == workshop.right
            stray.unlink()
        workshop.check(compiler.returncode == 0)
