"""nnc.h and libnnc, as an application meets them."""

import re

import pytest
from programs import output_of

PROGRAM = """
#include <nnc.h>
#include <stdio.h>

int main(void)
{
    nnc_model *model;
    nnc_status status = nnc_model_load("absent.so", NULL, &model);
    return printf("%d %s", (int)status, nnc_last_error()) < 0;
}
"""


@pytest.mark.parametrize(
    "compiler", ["cc -xc -std=c99 - -lnnc", "c++ -xc++ -std=c++11 - -l:libnnc.a -lm -pthread"]
)
def test_a_strict_program_compiles_links_and_runs(plain_build, tmp_path, compiler):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{plain_build}/include", f"-L{plain_build}"]
    output_of(*compiler.split(), *flags, f"-Wl,-rpath,{plain_build}", input=PROGRAM, cwd=tmp_path)
    assert output_of("./a.out", cwd=tmp_path) == "3 cannot load absent.so: No such file or directory"


def test_a_static_program_links_without_a_warning(plain_build, tmp_path):
    flags = ["-static", "-Wl,--fatal-warnings", f"-I{plain_build}/include", f"-L{plain_build}"]
    output_of("cc", "-xc", "-", "-lnnc", "-lm", "-pthread", *flags, input=PROGRAM, cwd=tmp_path)
    assert output_of("./a.out", cwd=tmp_path).startswith("3 cannot load")


def test_the_library_is_small_and_needs_only_the_c_library(plain_build, tmp_path):
    output_of("strip", plain_build / "libnnc.so", "-o", tmp_path / "libnnc.so")
    assert (tmp_path / "libnnc.so").stat().st_size < 200_000
    needed = re.findall(r"NEEDED\s+(\S+)", output_of("objdump", "-p", plain_build / "libnnc.so"))
    assert needed and all(re.match(r"lib(c|m|dl|pthread)\.|ld-linux", name) for name in needed)


def test_the_library_exports_the_header_and_nothing_else(plain_build):
    def symbols(*arguments):
        return set(re.findall(r"^\w+ \w (\w+)", output_of("nm", "--defined-only", *arguments), re.MULTILINE))

    declared = re.findall(
        r"^NNC_API [^(]*?(\w+)\(", (plain_build / "include/nnc.h").read_text(), re.MULTILINE
    )
    assert symbols("--dynamic", plain_build / "libnnc.so") == set(declared)
    assert all(name.startswith("nnc_") for name in symbols("--extern-only", plain_build / "libnnc.a"))
