"""The report of each command in a browser, and names that try to escape from it or from a terminal."""

import json
import re
import unicodedata

import numpy as np
import pytest
from browser import open_page
from lossy_models import noise
from report_models import chain, hostile_file, perceptron, report, saved

BRIEFLY = ["--iterations", "8", "--warmup", "1", "--threads", "1"]
COMMANDS = {
    "compile": (
        ["-o", "model.so", "--quantize", "int8-weights"],
        ["Pass by pass", "The memory plan", "float build"],
    ),
    "run": (["--input", "x.npy"], ["Outputs"]),
    "inspect": ([], ["Operators", "Layers"]),
    "bench": (["--batch", "1,4", *BRIEFLY], ["Throughput", "Latency distributions"]),
    "compare": (BRIEFLY, ["Speed", "-O1", "Latency distributions"]),
    "profile": (BRIEFLY, ["Roofline", "Memory over a run", "The graph"]),
    "verify": ([], ["Passed", "Error by layer"]),
    "advise": (["--goal", "size", "--threads", "1", "--time", "500"], ["Gain in size", "nnc compile"]),
}


def run_on(cli, command, source, *flags):
    np.save(source.parent / "x.npy", noise(2, 16))
    return cli(command, source, *COMMANDS[command][0], *flags, cwd=source.parent, text=False)


def drawn(path):
    page = open_page(path)
    assert page.console == [] and page.all("body")[0].get("data-drawn") == "yes"
    marks = [value for _, attributes in page.elements for value in attributes.values()]
    assert not re.search(
        r"NaN|undefined|Infinity|\[object", " ".join([page.text, *map(str, marks)]).replace("a NaN", "")
    )
    return page


@pytest.mark.parametrize("command", COMMANDS)
def test_hostile_names_stay_text(cli, tmp_path, command):
    source = hostile_file(tmp_path)
    done = run_on(cli, command, source, "--html", "page.html")
    shown = (done.stdout + done.stderr).decode()
    assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}
    page = drawn(tmp_path / "page.html")
    assert all(words in page.text for words in COMMANDS[command][1])
    assert len(page.all("script")) == 5 and not page.all("img")
    assert f"nnc {command} {source}" in page.text
    markup = (tmp_path / "page.html").read_text()
    embedded = re.search('type="application/json">(.*?)</script>', markup)[1]
    assert json.loads(embedded)["command"] == command and "onerror" in embedded
    assert not re.search(r"(src|href)=\"(?!data:)", markup)


def test_hostile_names_give_valid_json(cli, tmp_path):
    source = hostile_file(tmp_path)
    cli("compile", source, "-o", tmp_path / "model.so")
    for model in source, tmp_path / "model.so":
        name = report(cli, "inspect", model)["inputs"][0]["name"]
        assert name.startswith("x</script>") and "\\x1b[2J" in name and "\\xff\\xfe" in name
    cli("profile", tmp_path / "model.so", "--trace", tmp_path / "trace.json", *BRIEFLY)
    assert "onerror" in str(json.loads((tmp_path / "trace.json").read_bytes()))


def test_a_failed_check_still_has_its_page(cli, tmp_path):
    flags = ["--quantize", "int4-weights", "--html", tmp_path / "page.html"]
    cli("verify", saved(perceptron(), tmp_path), *flags, status=3)
    page = drawn(tmp_path / "page.html")
    assert "the pass narrow-weights" in page.text and page.all("circle", "wrong")


def test_a_graph_of_over_a_thousand_nodes_has_a_row_for_each_kernel(cli, tmp_path):
    found = report(cli, "profile", saved(chain(300), tmp_path), "--html", tmp_path / "page.html", *BRIEFLY)
    page = drawn(tmp_path / "page.html")
    assert len(page.all("div", "row")) == len(found["kernels"]) >= 600
    assert "MatMul + Relu + Add" in page.text and page.all("input")


def test_a_page_that_cannot_be_written_is_refused_before_any_work(cli, tmp_path):
    source = saved(perceptron(), tmp_path)
    cli("compile", source, "-o", tmp_path / "model.so", "--html", tmp_path / "missing/page.html", status=1)
    assert "overwrite" in cli("inspect", source, "--html", source, status=2).stderr
    assert list(tmp_path.iterdir()) == [source]
