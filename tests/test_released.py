"""What each released format has written must go on working. See released/make.py."""

import os
import re

import numpy as np
import pytest
from programs import ROOT, output_of, through_pipes
from report_models import report

import nnc

FOLDERS = sorted((ROOT / "tests/released").glob("format-*"))
pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def assert_right(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


def test_no_format_is_missing(folder):
    newest = int(re.search(r"#define NNC_ABI_FORMAT (\d+)", (ROOT / "runtime/abi.h").read_text())[1])
    assert {each.name for each in FOLDERS} == {f"format-{number + 1}" for number in range(newest)}


@pytest.mark.parametrize(("name", "path"), [("portable", ""), ("portable", "x86-64"), ("compressed", "")])
def test_an_artifact_runs(folder, monkeypatch, name, path):
    monkeypatch.setenv("NNC_CPU", path)
    model, answers = nnc.load(folder / f"{name}.artifact"), np.load(folder / "answers.npz")
    assert model.metadata == {"labels": "a,b"} and model.get_inputs()[1].shape == ["n", 24]
    assert_right(model.run(["y"], {"ids": answers["ids"], "past": answers["present"]})[0], answers["second"])
    with pytest.raises(nnc.Error, match="400"):
        model.run(None, {"ids": answers["ids"] + 1, "past": answers["present"]})


def test_a_state_is_kept(folder):
    context, answers = nnc.load(folder / "state.artifact").context(), np.load(folder / "answers.npz")
    for step in "first", "second":
        assert_right(context.run(None, {"ids": answers["ids"]})[0], answers[step])


def test_an_object_links(folder, plain_build, tmp_path):
    (tmp_path / "load.h").write_text(
        f'#include "{folder}/linked.h"\n'
        "#define nnc_model_load(path, options, model) linked_load(options, model)\n"
    )
    files = [ROOT / "tests/pipe_model.c", folder / "linked.o", plain_build / "libnnc.a", "-lm"]
    output_of(
        "cc", f"-I{ROOT}", f"-I{plain_build}/include", "-include", tmp_path / "load.h", *files, cwd=tmp_path
    )
    answers = np.load(folder / "answers.npz")
    assert_right(
        through_pipes([tmp_path / "a.out", "unused"], {"ids": answers["ids"]}, [answers["first"]])[0],
        answers["first"],
    )


def test_the_command_reads_them_all(folder, cli):
    for artifact in folder.glob("*.artifact"):
        found = report(cli, "inspect", artifact)
        assert f"format-{found['format']}" == folder.name and found["flops"] >= 2 * 5 * 24 * 24
    assert "compressed_weight_bytes" in report(cli, "inspect", folder / "compressed.artifact")
    kernels = report(cli, "profile", folder / "state.artifact", "--iterations", "1")["kernels"]
    assert any("a" in kernel["nodes"] for kernel in kernels)
    entries = report(cli, "cache", "list", env={**os.environ, "NNC_CACHE_DIR": str(folder / "cache")})[
        "entries"
    ]
    assert entries and all(entry["summary"] for entry in entries)
