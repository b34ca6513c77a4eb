"""The nnc command: usage, compile, bench and compare. test_cli_data.py has run and its data files."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import small_models as models
from onnx import TensorProto, helper
from onnx_models import parse

QUICK = ["--warmup", "1", "--iterations", "5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, build):
    """A working folder with two models, which is also where temporary files go. None may be left."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    models.save(models.mlp(), tmp_path / "mlp.onnx")
    models.save(models.lookup(), tmp_path / "lookup.onnx")
    yield tmp_path
    assert list(tmp_path.glob(".*")) == []


@pytest.fixture
def report(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--json").stdout)


def test_version_and_help(cli):
    assert cli("--version").stdout.startswith("nnc 0.")
    overview = cli("--help").stdout
    for command, option in [
        ("compile", "--emit"),
        ("run", "--input"),
        ("bench", "--batch"),
        ("compare", "--variant"),
    ]:
        done = cli(command, "--help")
        assert command in overview
        assert option in done.stdout and "--dim" in done.stdout and done.stderr == ""
    assert "--variant" not in cli("compile", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a command is needed"),
        ("frobnicate", "unknown command 'frobnicate'"),
        ("compile", "a model is needed"),
        ("compile mlp.onnx lookup.onnx", "one model is enough"),
        ("compile mlp.onnx --fast", "unknown option '--fast'"),
        ("compile mlp.onnx --warmup 2", "does not apply"),
        ("compile mlp.onnx -O3 --tune-time 0", "a positive number"),
        ("cache", "takes dir, list or clear"),
        ("cache empty", "not 'empty'"),
        ("cache list clear", "one action is enough"),
        ("cache list -O3", "does not apply"),
        ("compile mlp.onnx -o", "-o needs a value"),
        ("compile mlp.onnx -o mlp.onnx", "would overwrite the model"),
        ("compile mlp.onnx -o - --json", "both go to standard output"),
        ("compile mlp.onnx --json=yes", "takes no value"),
        ("compile mlp.onnx --emit pdf", "so|ir|dot|llvm|asm|cuda"),
        ("compile mlp.onnx --disable luck", "no pass 'luck'"),
        ("compile mlp.onnx --dim batch", "--dim takes NAME="),
        ("compile mlp.onnx --prune 1", "a fraction above 0 and below 1"),
        ("compile mlp.onnx --share-weights 9", "a whole number from 1 to 8"),
        ("compile mlp.onnx --target tpu", "takes cpu|cuda"),
        ("compile mlp.onnx --target cuda --arch 90", "names such as sm_80"),
        ("compile mlp.onnx --arch sm_90", "needs --target cuda"),
        ("compile mlp.onnx --tf32", "needs --target cuda"),
        ("run mlp.onnx", "--input is needed, for 'x'"),
        ("run mlp.onnx --threads 1,2", "a whole number"),
        ("bench mlp.onnx --threads 0", "a whole number from 1"),
        ("bench mlp.onnx --batch 1,,2", "a whole number"),
        ("bench mlp.onnx --time nan", "a positive number"),
        ("bench mlp.onnx --size batch=-1", "a whole number"),
        ("bench mlp.onnx --size batch=2 --batch 3", "another option makes it 2"),
        ("compare mlp.onnx --variant --json", "does not apply to a variant"),
        ("compare mlp.onnx --variant O2", "'O2' is not one"),
    ],
)
def test_wrong_usage(cli, arguments, message):
    done = cli(*arguments.split(), status=2)
    assert message in done.stderr and done.stdout == ""


def test_compile_reports_what_it_wrote(cli, report, folder):
    assert "native" in cli("compile", "mlp.onnx").stdout
    summary = report("compile", "mlp.onnx", "-O1", "--dim=batch=2", "-o", "fixed.so")
    assert summary["schema"] == 1 and summary["flags"] == "-O1 --dim batch=2"
    assert summary["artifact_bytes"] == (folder / "fixed.so").stat().st_size
    assert summary["flops"] >= 2 * 2 * (16 * 64 + 64 * 4)
    quiet = cli("compile", "mlp.onnx", "--quiet", "-o", "-", text=False)
    assert quiet.stdout == (folder / "mlp.so").read_bytes() and quiet.stderr == b""
    assert cli("compile", "mlp.onnx", "--quiet").stdout == ""


@pytest.mark.parametrize(
    ("kind", "word"), [("ir", "matmul"), ("dot", "digraph"), ("llvm", "define"), ("asm", ".text")]
)
def test_texts_go_to_standard_output_or_a_file(cli, folder, kind, word):
    text = cli("compile", "mlp.onnx", "--emit", kind).stdout
    cli("compile", "mlp.onnx", "--emit", kind, "-o", "text")
    assert word in text and text == (folder / "text").read_text()


def test_every_listed_pass_can_be_named(cli):
    names = [line.split()[0] for line in cli("compile", "--list-passes").stdout.splitlines()]
    assert len(names) > 3
    off = [word for name in names for word in ("--disable", name)]
    done = cli("compile", "mlp.onnx", *off, "--print-after", "import", "--quiet")
    assert "matmul" in done.stderr and done.stdout == ""


def test_a_failure_keeps_the_earlier_output(cli, folder):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    (folder / "out.so").write_bytes(b"earlier")
    (folder / "cut.onnx").write_bytes((folder / "mlp.onnx").read_bytes()[:100])
    odd = models.make([helper.make_node("Frobnicate", ["x"], ["y"])], [("x", TensorProto.FLOAT, [1])], ["y"])
    models.save(odd, folder / "odd.onnx")
    for model, message in [
        ("absent.onnx", "absent.onnx"),
        ("cut.onnx", "cut.onnx"),
        ("odd.onnx", "Frobnicate"),
    ]:
        assert message in cli("compile", model, "-o", "out.so", status=1).stderr
    assert "error" in cli("compile", "mlp.onnx", "-o", "out.so", status=1, preexec_fn=fill_the_disk).stderr
    assert "nowhere/out.so" in cli("compile", "mlp.onnx", "-o", "nowhere/out.so", status=1).stderr
    assert (folder / "out.so").read_bytes() == b"earlier"


def open_files(process):
    """One that is in no folder shows as FOLDER/#NUMBER."""
    return subprocess.run(
        ["ls", "-l", f"/proc/{process}/fd"], capture_output=True, text=True, check=False
    ).stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(build, folder, number):
    cli = subprocess.Popen(
        [build / "nnc", "bench", "mlp.onnx", "--time", "600"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
    )
    while cli.poll() is None and str(folder) + "/#" not in open_files(cli.pid) and not any(folder.glob(".*")):
        time.sleep(0.001)
    cli.send_signal(number)
    assert cli.wait() == -number


def test_an_interruption_stops_the_linker_too(cli, folder):
    linker = folder / "linker"
    linker.write_text("#!/bin/sh\ntrap 'touch stopped; exit' TERM\nsleep 0.5\nkill $PPID\nsleep 1\n")
    linker.chmod(0o700)
    cli("compile", "mlp.onnx", status=-signal.SIGTERM, env={**os.environ, "NNC_LLD": str(linker)})
    assert (folder / "stopped").exists() and not (folder / "mlp.so").exists()


def test_a_model_is_known_by_its_content(cli, report, folder):
    cli("compile", "mlp.onnx", "-o", "artifact.onnx")
    os.rename("mlp.onnx", "source.so")
    for model in ("artifact.onnx", "source.so"):
        assert report("bench", model, *QUICK)["results"]
    assert "already compiled" in cli("bench", "artifact.onnx", "-O1", status=2).stderr
    assert "already compiled" in cli("compile", "artifact.onnx", status=1).stderr
    assert "already compiled" in cli("compare", "artifact.onnx", status=1).stderr
    os.truncate("artifact.onnx", 1000)
    assert "cut short" in cli("bench", "artifact.onnx", status=1).stderr


def test_an_artifact_survives_strip(cli, report):
    np.save("x.npy", models.rows(3))
    cli("compile", "mlp.onnx")
    before = report("run", "mlp.so", "--input", "x.npy")
    subprocess.run(["strip", "mlp.so"], check=True)
    assert report("run", "mlp.so", "--input", "x.npy") == before


def test_bench_covers_each_batch_and_thread_count(report):
    result = report("bench", "lookup.onnx", "--batch", "1,4", "--threads", "1,3", "--size", "seq=7", *QUICK)
    assert result["machine"]["cores"] >= 1
    assert [(entry["batch"], entry["threads"]) for entry in result["results"]] == [
        (1, 1),
        (1, 3),
        (4, 1),
        (4, 3),
    ]
    for entry in result["results"]:
        latency = entry["latency_ms"]
        assert entry["shapes"] == {"ids": [entry["batch"], 7], "mask": [entry["batch"], 7]}
        assert entry["iterations"] == 5 and latency["std"] >= 0
        assert 0 < latency["min"] <= latency["p50"] <= latency["p95"] <= latency["p99"] <= latency["max"]
        assert entry["throughput"] == pytest.approx(entry["batch"] * 1000 / latency["mean"])


def test_bench_makes_the_inputs_that_are_not_given(cli):
    np.save("ids.npy", np.zeros((2, 5), np.int64))
    assert (
        "ids [2, 5], mask [2, 5]"
        in cli("bench", "lookup.onnx", "--input", "ids=ids.npy", "--time", "0.01").stdout
    )


def test_made_up_masks_are_ones_and_indices_are_in_range(report, folder):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["found"]),
        helper.make_node("Div", ["ids", "attention_mask"], ["quotient"]),
    ]
    inputs = [(name, TensorProto.INT64, [1000]) for name in ("ids", "attention_mask")]
    models.save(
        models.make(nodes, inputs, ["found", "quotient"], {"table": models.TABLE[:1]}), folder / "strict.onnx"
    )
    assert report("bench", "strict.onnx", *QUICK)["results"][0]["iterations"] == 5


# The mask is read by position, is broadcast, or is not checked at all.
MASK_USES = {
    "gathered": "seen = Gather <axis = 1> (mask, positions)",
    "added": "column = ReduceSum <keepdims = 0> (present, inner) seen = Add (column, mask)",
    "unchecked": "seen = Relu (mask)",
}


@pytest.mark.parametrize(
    ("use", "total", "flags", "sizes"),
    [
        ("unchecked", "past + seq", "", (224, 128, 352)),
        ("unchecked", "seq+past+2", "--size seq=5 --size past=0", (0, 5, 7)),
        ("unchecked", "past + seq", "--dim seq=4 --size past=9", (9, 4, 13)),
        ("unchecked", "past + seq", "--dim seq=4 --dim past=3", (3, 4, 7)),
        ("unchecked", "past+seq", "--size past+seq=40 --size seq=3", (37, 3, 40)),
        ("unchecked", "past + other", "--size past=3", (3, 128, 128)),
        ("added", "total", "--size past=6 --state cache=present", (6, 128, 134)),
        ("added", "past + 1", "--size seq=6", (224, 6, 230)),
        ("unchecked", "length", "--size past=2 --size seq=3", (2, 3, 5)),
        ("gathered", "total", "--size past=200 --size seq=2", (200, 2, 202)),
    ],
)
def test_made_up_sizes_add_up(report, use, total, flags, sizes):
    model = parse(f"""(float[1, seq, 4] x, float[1, total] mask, float[1, 1, past, 4] cache)
        => (float[1, 1, length, 4] present, seen)
        <int64[1] one = {{1}}, int64[2] inner = {{1, 3}}, int64 zero = {{0}}, int64 step = {{1}}> {{
            heads = Unsqueeze (x, one)
            present = Concat <axis = 2> (cache, heads)
            lengths = Shape <start = 2, end = 3> (present)
            count = Squeeze (lengths)
            positions = Range (zero, count, step)
            {MASK_USES[use]}
        }}""")
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = total
    models.save(model, Path("decoder.onnx"))
    shapes = report("bench", "decoder.onnx", *flags.split(), *QUICK)["results"][0]["shapes"]
    assert (shapes["cache"][2], shapes["x"][1], shapes["mask"][1]) == sizes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--size length=3", "no dynamic size 'length'; it has 'batch'"),
        ("--dim batch=1 --batch 2", "fixed at 1"),
        ("--dim batch=1..4 --batch 5", "at most 4"),
    ],
)
def test_sizes_that_the_model_cannot_take(cli, arguments, message):
    assert message in cli("bench", "mlp.onnx", *arguments.split(), status=1).stderr


def test_compare_races_the_levels(report):
    variants = report("compare", "mlp.onnx", "--batch", "8", "--warmup", "0", "--iterations", "45")[
        "variants"
    ]
    assert [variant["name"] for variant in variants] == ["-O0", "-O1", "-O2"]
    assert variants[0]["speedup"] == 1 and variants[0]["error"] == 0
    assert variants[2]["kernels"] < variants[0]["kernels"]
    for variant in variants:
        assert variant["error"] < 1e-5 and variant["iterations"] == 45 and variant["latency_ms"]["p50"] > 0
        assert all(
            variant[key] > 0 for key in ("speedup", "flops", "artifact_bytes", "workspace_bytes", "compile_s")
        )


def test_compare_picks_sizes_that_every_variant_takes(cli):
    done = cli(
        "compare", "mlp.onnx", "--variant", "-O1", "--variant", "-O2 --shape 'x=3,16'", "--time", "0.01"
    )
    assert "x [3, 16]" in done.stdout and "-O2 --shape 'x=3,16'" in done.stdout
    assert "compiling" in done.stderr and "compiling" not in done.stdout


def test_compare_measures_the_error(report, folder):
    inputs = [(name, TensorProto.FLOAT, [2]) for name in "ab"]
    models.save(models.make([helper.make_node("Div", ["a", "b"], ["c"])], inputs, ["c"]), folder / "div.onnx")
    np.savez("ab.npz", a=np.float32([3, 4]), b=np.float32([1, 1]))
    variants = ["--variant", "--const a=3,5", "--variant", "--const b=1,0"]
    wrong, infinite = report("compare", "div.onnx", "--input", "ab.npz", *variants, *QUICK)["variants"]
    assert wrong["error"] == pytest.approx(1 / 5) and infinite["error"] is None
