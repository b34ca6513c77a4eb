"""-O3 and its cache. No test depends on which kernel is faster: where that matters, it edits the records."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import small_models as models
from onnx import TensorProto, helper

import nnc

TUNE = ["compile", "-O3", "--threads", "2"]
NO_TIME = ["--tune-time", "1e-9"]


def network(seed=0, prefix="", size=6):
    """Two equal convolutions, and a matmul."""
    random = np.random.default_rng(seed)
    shapes = {"a": (8, 8, 3, 3), "b": (8, 8, 3, 3), "c": (size, 20)}
    weights = {prefix + name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}
    nodes = [
        helper.make_node("Conv", ["x", f"{prefix}a"], ["first"], f"{prefix}first"),
        helper.make_node("Conv", ["x", f"{prefix}b"], ["second"], f"{prefix}second"),
        helper.make_node("MatMul", ["x", f"{prefix}c"], ["third"], f"{prefix}third"),
    ]
    inputs = [("x", TensorProto.FLOAT, [1, 8, size, size])]
    return models.make(nodes, inputs, ["first", "second", "third"], weights)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, cli):
    """A folder in which the network has been tuned from nothing."""
    folder = tmp_path_factory.mktemp("tuned")
    models.save(network(), folder / "net.onnx")
    done = cli(*TUNE, "net.onnx", "--json", cwd=folder, env={**os.environ, "NNC_CACHE_DIR": "cache"})
    assert done.stderr == ""  # no progress bar either
    (folder / "first.json").write_text(done.stdout)
    return folder


@pytest.fixture(autouse=True)
def folder(tuned, tmp_path, monkeypatch):
    shutil.copytree(tuned, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("NNC_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path
    assert list(tmp_path.rglob(".*")) == []


@pytest.fixture
def tune(cli):
    return lambda *flags, model="net.onnx": json.loads(cli(*TUNE, model, "--json", *flags).stdout)["tuning"]


def counts(tuning):
    return tuning["timed"], tuning["cached"], tuning["unfinished"]


def entries(subject=""):
    found = {path: json.loads(path.read_text()) for path in Path("cache/tuning").iterdir()}
    return {path: entry for path, entry in found.items() if entry["subject"].startswith(subject)}


def set_trials(subject, speedup_of):
    """Gives each trial the speed-up for its name, or drops it for None."""
    for path, entry in entries(subject).items():
        speedups = {name: speedup_of(name) for name in entry["trials"]}
        entry["trials"] = {name: {"speedup": x, "assured": x} for name, x in speedups.items() if x}
        path.write_text(json.dumps(entry))


def test_a_second_compile_takes_everything_from_the_cache(tune, folder):
    first, second = json.loads((folder / "first.json").read_text())["tuning"], tune("-o", "again.so")
    assert (counts(first), counts(second)) == ((2, 0, 0), (0, 2, 0))
    assert second == {**first, "timed": 0, "cached": 2} and second["problem"] is None
    assert (folder / "again.so").read_bytes() == (folder / "net.so").read_bytes()


def test_what_a_key_covers(tune, folder):
    models.save(network(seed=1, prefix="other/"), folder / "alike.onnx")
    models.save(network(size=7), folder / "larger.onnx")
    assert counts(tune(*NO_TIME, model="alike.onnx")) == (0, 2, 0)
    assert counts(tune(*NO_TIME, model="larger.onnx")) == (0, 0, 2)
    for flags in ["--threads 3", "--cpu x86-64", "--disable fast-convolution", "--no-cache"]:
        assert counts(tune(*NO_TIME, *flags.split())) == (0, 0, 2), flags


def test_winners_are_kept_only_if_the_whole_is_faster(cli, tune, folder):
    def code(*flags):
        return cli(*flags, "net.onnx", "--emit", "asm").stdout

    standard = code("compile", "--no-cache")
    for path in entries("net.onnx"):
        path.unlink()
    set_trials("", lambda name: 2 if name == "third-tile" else 1)
    assert tune()["speedup"] > 0  # it has raced them, and their outputs agree

    set_trials("net.onnx", lambda _: 0.99)
    assert tune()["choices"] == [] and code(*TUNE) == standard

    set_trials("net.onnx", lambda _: 1.25)
    summary = nnc.compile("net.onnx", "tuned.so", O=3, threads=2, tune_time=5)["tuning"]
    assert [(choice["nodes"], choice["candidate"]) for choice in summary["choices"]] == [
        (2, "third-tile"),
        (1, "third-tile"),
    ]
    assert "2 from the cache; 2 changed, measured at 1.25x" in cli(*TUNE, "net.onnx").stdout
    assert code(*TUNE) != standard and code("compile", "-O2") == standard

    cli("compile", "net.onnx", "-O0", "-o", "plain.so")
    feed = {"x": np.random.default_rng(1).normal(size=(1, 8, 6, 6)).astype("f")}
    tuned, plain = (nnc.load(folder / name).run(None, feed) for name in ("tuned.so", "plain.so"))
    for output, expected in zip(tuned, plain, strict=True):
        np.testing.assert_allclose(output, expected, atol=1e-3)


def test_what_time_cut_off_is_measured_later(cli, tune):
    set_trials("", lambda name: None if name == "third-tile" else 0.5)
    before = entries()
    done = cli(*TUNE, "net.onnx", *NO_TIME)
    assert "2 unfinished" in done.stdout and "ran out of time" in done.stderr and entries() == before
    assert counts(tune()) == (2, 0, 0)
    for entry in entries("conv").values():
        assert "third-tile" in entry["trials"] and entry["trials"]["first-tile"]["speedup"] == 0.5


def test_a_damaged_entry_is_ignored_and_rewritten(cli, tune):
    set_trials("", lambda _: 1)
    [(path, entry)], [other] = entries("matmul").items(), entries("conv")
    text = path.read_text()
    changes = [
        {"format": 2},
        {"trials": []},
        {"trials": {"third-tile": {"speedup": -1, "assured": -1}}},
        {"trials": {"third-tile": {"speedup": "fast"}}},
    ]
    damaged = ["", text[:-9], "\0" * 99, other.read_text(), *(json.dumps(entry | part) for part in changes)]
    for contents in damaged:
        path.write_text(contents)
        assert cli("cache", "list").stdout.count("damaged, or") == 1, contents
    assert counts(tune()) == (1, 1, 0)
    assert entries("matmul")[path]["trials"].keys() == entry["trials"].keys()


def test_an_entry_may_say_more_than_applies(tune):
    set_trials("", lambda _: 1)
    [(path, entry)] = entries("matmul").items()
    entry["trials"] |= {name: {"speedup": 9, "assured": 9} for name in ("winograd-4", "new")}
    path.write_text(json.dumps(entry | {"remark": "new"}))
    summary = tune()
    assert counts(summary) == (0, 2, 0) and summary["speedup"] is None


def test_an_unwritable_cache_is_no_error_and_a_terminal_shows_progress(build, folder):
    models.save(models.mlp(), folder / "mlp.onnx")
    screen, terminal = pty.openpty()
    command = [build / "nnc", *TUNE, "mlp.onnx", "--dim", "batch=1", "--json"]
    environment = {**os.environ, "NNC_CACHE_DIR": "net.onnx/cache"}
    output = subprocess.check_output(command, stderr=terminal, env=environment)
    os.close(terminal)
    shown = ""
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while more := file.read(4096):
            shown += more.decode()
    assert counts(json.loads(output)["tuning"]) == (2, 0, 0)
    assert "tuning [###" in shown and shown.count("is not kept: cannot write net.onnx/cache") == 1


def test_a_model_that_cannot_be_timed_is_compiled_as_at_o2(cli, folder):
    model = models.mlp()
    model.graph.input.append(helper.make_tensor_value_info("shape", TensorProto.INT64, [2]))
    model.graph.node.append(helper.make_node("Reshape", ["y", "shape"], ["z"]))
    model.graph.output[0].name = "z"
    models.save(model, folder / "picky.onnx")
    before, done = entries(), cli(*TUNE, "picky.onnx", "--emit", "asm")
    assert "-O2 build: it does not run on made-up inputs" in done.stderr and entries() == before
    assert done.stdout == cli("compile", "picky.onnx", "--emit", "asm").stdout


@pytest.mark.skipif("avx512vl" in Path("/proc/cpuinfo").read_text(), reason="this machine runs every --cpu")
def test_code_for_another_machine_is_not_tuned(tune):
    assert "cannot run code for --cpu x86-64-v4" in tune("--cpu", "x86-64-v4")["problem"]


def test_list_and_clear(cli, folder):
    ours = entries()
    listed = json.loads(cli("cache", "list", "--json").stdout)["entries"]
    assert [entry["key"] for entry in listed] == sorted(entry["key"] for entry in ours.values())
    assert "matmul [1, 8, 6, 6] by [1, 8, 6, 20], 2 threads" in cli("cache", "list").stdout

    theirs = [folder / "cache" / name for name in ("notes", "tuning/0123456789abcdef", "tuning/my.tuning")]
    for path in [*theirs, folder / "cache/tuning/.nnc-0123456789abcdef"]:
        path.write_text("text")
    assert f"Removed {len(ours)} entries" in cli("cache", "clear").stdout
    assert {path for path in (folder / "cache").rglob("*") if path.is_file()} == set(theirs)
    assert "0 entries" in cli("cache", "list").stdout


def test_where_the_cache_is(cli):
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    environment |= {"HOME": "", "NNC_CACHE_DIR": ""}
    assert "set NNC_CACHE_DIR" in cli("cache", "dir", env=environment, status=1).stderr
    for name, value, expected in [
        ("HOME", "/home", "/home/.cache/nnc"),
        ("XDG_CACHE_HOME", "relative", "/home/.cache/nnc"),
        ("XDG_CACHE_HOME", "/xdg", "/xdg/nnc"),
        ("NNC_CACHE_DIR", "missing", "missing"),
    ]:
        environment[name] = value
        assert cli("cache", "dir", env=environment).stdout == f"{expected}\n"
    assert "0 entries" in cli("cache", "clear", env=environment).stdout
