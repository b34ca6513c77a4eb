"""The logic of the script for GPU hosts, with made-up jobs and times. It needs no GPU, bundle or PyTorch."""

import json
import os
import select
import shutil
import subprocess

import pytest

from bench.gpu import plan, sanitize
from bench.gpu.jobs import LOG_BYTES, Job, Outcome
from bench.gpu.race import Record, judge
from bench.gpu.races import MODELS, Race
from bench.gpu.report import Report
from bench.gpu.script import Stage, run_stages

PATIENT = 600


def shell(name, text, seconds=PATIENT):
    return Job(name, name, ["sh", "-c", text], seconds)


def run(folder, rehearsal=False, **stages):
    stages = {
        name: Stage(PATIENT, 2, jobs) if isinstance(jobs, list) else jobs for name, jobs in stages.items()
    }
    return run_stages(stages, Report(folder, "a machine", rehearsal))


def saved(folder):
    stages = json.loads((folder / "results.json").read_text())["stages"]
    return {row["name"]: (row["outcome"], row["detail"]) for rows in stages.values() for row in rows}


def test_it_goes_on_past_a_failure_a_crash_and_a_hang(tmp_path, capsys):
    troubles = [
        shell("fails", "echo early; echo wrong answer; exit 1"),
        shell("crashes", "kill -KILL $$"),
        shell("hangs", "exec sleep 600", seconds=0.1),
        Job("absent", "absent", [tmp_path / "absent"], PATIENT),
    ]
    assert run(tmp_path, first=troubles, second=[shell("passes", "echo fine; echo noise >&2")]) == 1
    results = saved(tmp_path)
    assert results.pop("passes") == ("passed", "fine")
    assert {name: (outcome, detail.split()[0]) for name, (outcome, detail) in results.items()} == {
        "fails": ("FAILED", "wrong"),
        "crashes": ("FAILED", "crashed:"),
        "hangs": ("FAILED", "stopped"),
        "absent": ("FAILED", "cannot"),
    }
    assert capsys.readouterr().out.strip() == (tmp_path / "summary.md").read_text().strip()
    assert "early" in (tmp_path / "log.txt").read_text()
    assert sorted(os.listdir(tmp_path)) == ["log.txt", "results.json", "summary.md"]


def test_a_job_leaves_no_process_behind(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert run(tmp_path, only=[shell("parent", f"exec 3>'{tmp_path}/pipe'; sleep 600 &")]) == 0
    assert select.select([pipe], [], [], 60)[0] and os.read(pipe, 1) == b""
    os.close(pipe)


def test_a_stage_keeps_to_its_time(tmp_path):
    assert run(tmp_path, only=Stage(0.5, 1, [shell("hangs", "exec sleep 600"), shell("late", "true")])) == 1
    assert [outcome for outcome, _ in saved(tmp_path).values()] == ["FAILED", "skipped"]


@pytest.mark.parametrize(("ending", "status"), [(0, 0), (76, 3), (77, 3), (3, 1)])
def test_the_exit_status(tmp_path, ending, status):
    assert run(tmp_path, only=[shell("good", "true"), shell("other", f"exit {ending}")]) == status


def test_results_are_saved_as_they_come_and_logs_stay_small(tmp_path):
    jobs = [
        shell("loud", "yes | head -c 1000000"),
        shell("spy", f"cp '{tmp_path}/summary.md' '{tmp_path}/seen'"),
    ]
    run(tmp_path, only=Stage(PATIENT, 1, jobs))
    rows = [line.replace("|", "").split() for line in (tmp_path / "seen").read_text().splitlines()[-2:]]
    assert rows == [["loud", "passed", "y"], ["spy", "FAILED", "never", "ended"]]
    assert (tmp_path / "log.txt").stat().st_size < 2 * LOG_BYTES


def test_stages_that_run_alone_share_a_folder_but_not_with_a_rehearsal(tmp_path):
    run(tmp_path, first=[shell("a", "false")], second=[shell("b", "false")])
    assert run(tmp_path, first=[shell("a", "true")]) == 0
    assert saved(tmp_path) == {"a": ("passed", ""), "b": ("FAILED", "")}
    with pytest.raises(ValueError, match="holds results"):
        run(tmp_path, rehearsal=True)


def test_the_plan_fits_its_time():
    stages = plan.Plan(list(MODELS), rehearsal=False, one_in=1).stages()
    assert max(stage.seconds for stage in stages.values()) < 8 * 60
    assert sum(stages[name].seconds for name in plan.DEFAULT_STAGES) <= 25 * 60
    assert len(stages["race-1"].jobs + stages["race-32"].jobs) == 16
    assert all(len({job.name for job in stage.jobs}) == len(stage.jobs) for stage in stages.values())


@pytest.mark.parametrize(
    ("body", "outcome"),
    [("pass", "passed"), ("assert 0", "FAILED"), ("import pytest; pytest.skip()", "skipped")],
)
def test_a_suite_passes_only_if_a_test_did(tmp_path, monkeypatch, body, outcome):
    monkeypatch.chdir(plan.ROOT)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_one.py").write_text(f"def test(): {body}")
    job = plan.Plan([], rehearsal=False, one_in=1).suite("suite", [tmp_path / "test_one.py"], 1, PATIENT)
    run(tmp_path, only=[job])
    assert saved(tmp_path) == {"suite": (outcome, f"1 {outcome.lower()}")}


def records(nnc=1.0, eager=4.0, compiled=1.5, error=1e-6, peer_error=1e-6):
    """The middle round is slow for all. None is a failure."""

    def record(seconds, error):
        return Record([seconds, 9 * seconds, seconds], error) if seconds else Record(failure="out of time")

    return {"nnc": record(nnc, error), "eager": record(eager, peer_error), "compiled": record(compiled, 1e-6)}


@pytest.mark.parametrize(
    ("precision", "batch", "changes", "outcome", "met"),
    [
        ("fp32", 1, {}, "passed", {"error": True, "eager": True, "compiled": True}),
        ("fp32", 1, {"eager": 2.9}, "missed", {"error": True, "eager": False, "compiled": True}),
        ("fp32", 1, {"compiled": 0.8}, "missed", {"error": True, "eager": True, "compiled": False}),
        ("fp32", 32, {"eager": 1, "compiled": 0.8}, "passed", {"error": True, "compiled": True}),
        ("fp32", 32, {"compiled": 0.6}, "missed", {"error": True, "compiled": False}),
        ("fp16", 32, {"error": 5e-3}, "passed", {"error": True, "compiled": True}),
        ("fp32", 1, {"error": 5e-3}, "FAILED", {"error": False}),
        ("fp32", 1, {"peer_error": 1}, "FAILED", {"error": True, "compiled": True}),
        ("fp32", 1, {"compiled": None}, "FAILED", {"error": True, "eager": True}),
        ("fp32", 1, {"nnc": None}, "FAILED", {}),
    ],
)
def test_a_race_is_held_to_its_targets(precision, batch, changes, outcome, met):
    found, _, figures = judge(Race("gpt2", precision, batch), records(**changes))
    assert (found, figures["met"]) == (outcome, met)


@pytest.mark.parametrize("rehearsal", [False, True])
def test_the_table_gives_verdicts_only_on_real_times(tmp_path, rehearsal):
    _, detail, figures = judge(Race("gpt2", "fp32", 1, rehearsal), records(eager=2))
    line = json.dumps({"detail": detail, **figures})
    run(tmp_path, rehearsal, only=[Job("races", "gpt2", ["echo", line], PATIENT)])
    table = (tmp_path / "summary.md").read_text()
    assert "2.00" in table and "1.0e-06 pass" in table
    assert ("2.00 MISS" in table, "1.50 pass" in table) == (not rehearsal, not rehearsal)
    assert ("times mean nothing" in table, "compute-sanitizer was skipped" in table) == (rehearsal, rehearsal)


class Sanitized:
    """A right answer, and racecheck's words about it."""

    def __init__(self, words):
        self.words = words

    def run(self, *wrapper):
        words = self.words if "--tool=racecheck" in wrapper else "ERROR SUMMARY: 0 errors"
        return subprocess.CompletedProcess(wrapper, 0, words)

    def checked_error(self, _):
        return 0


@pytest.mark.parametrize(
    ("tool", "words", "outcome"),
    [
        ("tool", "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", Outcome.PASSED),
        ("tool", "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)", Outcome.FAILED),
        ("tool", "", Outcome.FAILED),
        ("tool", "Error: Device not supported.", Outcome.SKIPPED),
        (None, "", Outcome.SKIPPED),
    ],
)
def test_the_sanitizer_passes_only_with_a_clean_summary(monkeypatch, tool, words, outcome):
    monkeypatch.setattr(sanitize, "find_sanitizer", lambda: tool)
    assert sanitize.check(Sanitized(words), rehearsal=False)[0] == outcome


def test_the_command_prefers_the_linker_beside_it(build, tmp_path):
    shutil.copy(build / "nnc", tmp_path)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/ld.lld").write_text("#!/bin/sh\necho bundled >&2; exit 1\n")
    (tmp_path / "lib/ld.lld").chmod(0o755)
    command = [
        tmp_path / "nnc",
        "compile",
        plan.ROOT / "examples/digits.onnx",
        "-O0",
        "-o",
        tmp_path / "m.so",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and done.stderr.endswith("bundled\n")
