"""The manual page, shell completion and suggestions."""

import re
import subprocess

import pytest
from programs import needs
from report_models import perceptron, sample, saved

COMMANDS = ["compile", "run", "bench", "compare", "inspect", "profile", "verify", "advise", "cache"]


def options_of(cli, command):
    return set(re.findall(r"^  (--?[\w-]+)", cli(command, "--help").stdout, re.MULTILINE))


def test_the_manual_is_well_formed_and_has_every_option(cli):
    needs("mandoc")
    source = cli("--manual").stdout
    lint = subprocess.run(
        ["mandoc", "-Tlint", "-Wwarning"], input=source, text=True, capture_output=True, check=False
    )
    complaints = (lint.stdout + lint.stderr).splitlines()
    assert [line for line in complaints if "missing date" not in line] == []  # builds are reproducible
    page = re.sub(".\b", "", subprocess.check_output(["mandoc", "-Tascii"], input=source, text=True))
    for command in COMMANDS:
        assert f"nnc {command}" in page
        assert options_of(cli, command) <= set(re.findall(r"--?[\w-]+", page))


def complete_in_bash(script, line):
    code = f"""source {script}; COMP_LINE=$1; COMP_POINT=${{#1}}; read -ra COMP_WORDS <<<"$1"
        [[ $1 == *' ' ]] && COMP_WORDS+=(''); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p nnc | sed 's/.*-F \\([^ ]*\\).*/\\1/') nnc "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", code, "bash", line], text=True).split()


def complete_in_fish(script, line):
    code = f"source {script}; complete -C $argv[1]"
    listing = subprocess.check_output(["fish", "--no-config", "-c", code, line], text=True, cwd=script.parent)
    return [row.split("\t")[0] for row in listing.splitlines()]


@pytest.mark.parametrize(("shell", "complete"), [("bash", complete_in_bash), ("fish", complete_in_fish)])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("nnc comp", {"compile", "compare"}),
        ("nnc verify --tol", {"--tolerance"}),
        ("nnc compile --quantize int8-", {"int8-dynamic", "int8-weights"}),
        ("nnc bench --disable fo", {"fold", "fold-scales"}),
    ],
)
def test_completion(cli, tmp_path, shell, complete, line, expected):
    needs(shell)
    script = tmp_path / "script"
    script.write_text(cli("--completion", shell).stdout)
    assert set(complete(script, line)) == expected


def test_zsh_accepts_its_completion(cli):
    needs("zsh")
    script = cli("--completion", "zsh").stdout
    subprocess.run(["zsh", "-n"], input=script, text=True, check=True)
    assert all(option in script for command in COMMANDS for option in options_of(cli, command))


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["profiel"], "profile"),
        (["bench", "m.so", "--thread", "2"], "--threads"),
        (["compile", "m.onnx", "--quantise", "int8"], "--quantize"),
        (["compile", "m.onnx", "--quantize", "int8-weight"], "int8-weights"),
        (["compile", "m.onnx", "--disable", "fuze"], "fuse"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(cli, arguments, meant):
    assert f"did you mean '{meant}'" in cli(*arguments, status=2).stderr


def test_mistyped_names_of_the_model_get_one_too(cli, tmp_path):
    source = saved(perceptron(), tmp_path)
    for arguments, meant in [
        (["run", "--input", f"X={sample(tmp_path)}"], "x"),
        (["bench", "--size", "bacth=2"], "batch"),
        (["inspect", "--dim", "bacth=2"], "batch"),
        (["compile", "--keep-output", "midle"], "middle"),
    ]:
        done = cli(arguments[0], source, *arguments[1:], status=1)
        assert f"did you mean '{meant}'" in done.stderr


def test_a_word_that_is_like_none_gets_none(cli):
    assert "did you mean" not in cli("bench", "m.so", "--xylophone", status=2).stderr
