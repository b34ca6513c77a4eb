"""Includes run one way, so that each folder can be understood from those beneath it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# What each folder may include besides its own headers.
ALLOWED = {
    "support": [],
    "ir": ["support/"],
    "frontend": ["support/", "ir/"],
    "transforms": ["support/", "ir/"],
    "codegen": ["support/", "ir/", "runtime/abi.h"],
    "runtime": [],
    "cli": ["support/", "ir/", "frontend/", "transforms/", "codegen/", "runtime/"],
    "python": ["runtime/nnc.h", "runtime/cuda/allocation.h"],
    "examples": [],
}
# The one folder that may know each large dependency.
OWNERS = {"llvm-c/": "codegen", "protobuf-c/": "frontend", "Python.h": "python"}


def forbidden_includes(folder, source):
    def allowed(quote, header):
        if ".." in header:
            return False
        if header.split("/")[0] in [*ALLOWED, "tests"]:
            return header.startswith((f"{folder}/", *ALLOWED[folder]))
        if quote == '"':
            return "/" not in header  # a generated header
        return all(owner == folder for prefix, owner in OWNERS.items() if header.startswith(prefix))

    includes = re.findall(r'^\s*#\s*include\s*(["<])(.+?)[">]', source, re.MULTILINE)
    return [header for quote, header in includes if not allowed(quote, header)]


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes_run_one_way(folder):
    files = sorted((ROOT / folder).rglob("*.[ch]"))
    assert files
    found = {str(file.relative_to(ROOT)): forbidden_includes(folder, file.read_text()) for file in files}
    assert {file: headers for file, headers in found.items() if headers} == {}


def test_every_folder_of_c_has_a_rule():
    folders = {file.parent.name for file in ROOT.glob("*/CMakeLists.txt")}
    assert folders - {"tests", "packaging"} <= set(ALLOWED)


@pytest.mark.parametrize(
    ("folder", "header"),
    [
        ("ir", '"frontend/onnx.h"'),
        ("ir", '"ir/../cli/options.h"'),
        ("codegen", '"runtime/nnc.h"'),
        ("runtime", "<support/list.h>"),
        ("transforms", "<llvm-c/Core.h>"),
    ],
)
def test_a_breach_is_noticed(folder, header):
    assert forbidden_includes(folder, f"#include <stdio.h>\n#include {header}\n") == [header[1:-1]]
