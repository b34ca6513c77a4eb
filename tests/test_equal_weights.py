"""Equal tensors are stored once, and so are an embedding table and the output matrix that transposes it."""

import numpy as np
import pytest
from onnx_models import run, run_reference
from test_compress import bytes_of
from test_half import error, matrix, model_of, noise, verify_each_pass  # noqa: F401

import nnc


@pytest.mark.parametrize("level", [0, 2])
def test_equal_bytes_are_stored_once(tmp_path, level):
    first = noise(64, 256)
    model = bytes_of(a=first, b=first.reshape(256, 64), c=first.view(np.int32), d=first.view(np.uint8))
    assert nnc.compile(model, tmp_path / "model.so", O=level)["weight_bytes"] == first.nbytes
    outputs = nnc.load(tmp_path / "model.so").run(None, {"x": noise(1)})
    assert [output.tobytes() for output in outputs[1:]] == [first.tobytes()] * 4


@pytest.mark.parametrize("options", [{}, {"O": 0}, {"quantize": "int4-weights"}])
def test_branches_share_their_own_copies_of_a_weight(tmp_path, options):
    def weight_bytes(other):
        text = """(bool c, float[n, 256] x) => (float[n, 256] y) { y = If(c) <
            then_branch = yes () => (float[n, 256] a) { a = MatMul(x, first) },
            else_branch = no () => (float[n, 256] b) { r = Relu(x) b = MatMul(r, other) } > }"""
        model = model_of(text)
        for branch, weights in zip(
            model.graph.node[0].attribute, [{"first": first}, {"other": other}], strict=True
        ):
            branch.g.initializer.extend(bytes_of(**weights).graph.initializer)
        return nnc.compile(model, tmp_path / "model.so", **options)["weight_bytes"]

    first = matrix(256, 256)
    assert weight_bytes(first) < 0.51 * weight_bytes(matrix(256, 256, seed=1))


TABLE = noise(1000, 96)
FEED = {"ids": np.array([[0, 999, -1, 64, 63], [5, 5, 700, 1, 2]]), "c": np.array(True)}
HEADS = {
    "transposed": "w = Transpose(table) y = MatMul(h, w)",
    "copied": "y = MatMul(h, copy)",
    "in a branch": """y = If(c) <then_branch = yes () => (float[b, n, 1000] a) { a = MatMul(h, copy) },
        else_branch = no () => (float[b, n, 1] z) { z = ReduceSum(h, last) }>""",
}


def language_model(head, copy=TABLE.T):
    text = f"""(int64[b, n] ids, bool c) => (float[b, n, words] y) {{
        rows = Gather(table, ids) h = LayerNormalization(rows, gain) {HEADS[head]} }}"""
    gain = np.exp(noise(96))
    return model_of(text, table=TABLE, copy=copy, gain=gain, last=np.array([-1]))


def compiled(tmp_path, model, **options):
    """The outputs, and the bytes that are stored for each weight of the table."""
    summary = nnc.compile(model, tmp_path / "model.so", **options)
    return nnc.load(tmp_path / "model.so").run(None, FEED), summary["weight_bytes"] / TABLE.size


@pytest.mark.parametrize("head", HEADS)
def test_tied_weights_are_stored_once(tmp_path, head):
    outputs, size = compiled(tmp_path, language_model(head))
    assert size < 4.2
    assert error(outputs, run_reference(language_model(head), FEED)) < 1e-5


def test_a_near_copy_is_not_tied(tmp_path):
    copy = TABLE.T.copy()
    copy[-1, -1] += 1
    outputs, size = compiled(tmp_path, language_model("copied", copy))
    assert size >= 8
    assert error(outputs, run_reference(language_model("copied", copy), FEED)) < 1e-5


def test_a_square_table_is_not_taken_for_its_transpose():
    text = "(int64[n] ids) => (float[n, 64] y) { rows = Gather(table, ids) y = MatMul(rows, table) }"
    model, feed = model_of(text, table=noise(64, 64)), {"ids": np.arange(64)}
    assert error(run(model, feed), run_reference(model, feed)) < 1e-5


@pytest.mark.parametrize(
    ("options", "width", "tolerance"),
    [
        ({"quantize": "fp16"}, 2, 1e-3),
        ({"quantize": "int8-weights"}, 1, 0.015),
        ({"share_weights": 8}, 1, 0.02),
    ],
)
def test_they_stay_tied_in_fewer_bits(tmp_path, options, width, tolerance):
    outputs, size = compiled(tmp_path, language_model("copied"), **options)
    assert size < 1.15 * width
    assert error(outputs, run_reference(language_model("copied"), FEED)) < tolerance
