"""--emit obj."""

import numpy as np
import pytest
from lossy_models import noise
from onnx_models import run_reference
from programs import output_of
from report_models import perceptron, saved

import nnc

PROGRAM = """
#include <stdio.h>
#include "first.h"
#include "2-b.h"

static int show(nnc_status (*load)(const nnc_load_options *, nnc_model **))
{
    static nnc_tensor input, output;
    float x[16] = {1, 2, 3};
    nnc_model *model;
    nnc_context *context;
    input.dtype = NNC_FLOAT32, input.rank = 2, input.shape[0] = 1, input.shape[1] = 16, input.data = x;
    if (load(NULL, &model) || nnc_context_create(model, NULL, &context) ||
        nnc_run(context, &input, 1, &output, 1, NULL))
        return puts(nnc_last_error());
    for (int i = 0; i < 8; i++)
        printf("%.9g ", ((float *)output.data)[i]);
    nnc_context_free(context);
    nnc_model_free(model);
    return 0;
}

int main(void) { return show(one_load) || show(model_2_b_load); }
"""


@pytest.mark.parametrize(
    "compiler",
    [
        "cc -xc -std=c99 -static",
        "c++ -xc++ -std=c++11 -pie -s -Wl,--gc-sections",
        "clang-19 -xc -fuse-ld=lld",
    ],
)
def test_two_models_link_into_one_program(plain_build, tmp_path, compiler):
    models = perceptron(), perceptron(256, w3=np.sign(noise(256, 8)))
    nnc.compile(models[0], tmp_path / "first.o", emit="obj", prefix="one", cpu="portable")
    built = nnc.compile(models[1], tmp_path / "2-b.o", emit="obj", compress=True)
    assert (built["header"], built["prefix"]) == (str(tmp_path / "2-b.h"), "model_2_b")
    assert built["compressed_weight_bytes"] < built["weight_bytes"]
    assert output_of("nm", "--extern-only", tmp_path / "first.o").split()[1:] == ["D", "one_model"]
    assert "matmul_row" in output_of("nm", tmp_path / "first.o")
    flags = [
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        "-Wl,--fatal-warnings",
        f"-I{plain_build}/include",
        "-I.",
    ]
    files = ["-", "-xnone", "first.o", "2-b.o", plain_build / "libnnc.a", "-lm", "-pthread"]
    output_of(*compiler.split(), *flags, *files, input=PROGRAM, cwd=tmp_path)
    x = np.pad(np.float32([[1, 2, 3]]), [(0, 0), (0, 13)])
    expected = np.concatenate([run_reference(model, {"x": x})[0][0] for model in models])
    np.testing.assert_allclose(np.float32(output_of(tmp_path / "a.out").split()), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--emit obj --prefix a-b", 2, "cannot begin"),
        ("--emit obj --prefix nnc", 2, "cannot begin"),
        ("--prefix a", 2, "needs --emit obj"),
        ("--emit obj -o -", 2, "model.o"),
        ("--emit obj -o mine.o", 1, "which nnc did not write"),
    ],
)
def test_bad_names_are_refused_and_no_header_is_lost(cli, tmp_path, flags, status, words):
    (tmp_path / "mine.h").write_text("int mine;")
    assert (
        words
        in cli("compile", saved(perceptron(), tmp_path), *flags.split(), status=status, cwd=tmp_path).stderr
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.h", "model.onnx"]
    assert (tmp_path / "mine.h").read_text() == "int mine;"


def test_the_default_names_come_from_the_model_and_may_be_written_again(cli, tmp_path):
    for _ in range(2):
        assert (
            "Wrote model.o and model.h"
            in cli("compile", saved(perceptron(), tmp_path), "--emit", "obj", cwd=tmp_path).stdout
        )
