"""Einsum, attention, quantization and losses, at the edges that ONNX's own tests leave out."""

import numpy as np
import pytest
from onnx_models import check, node_model, refusal


def noise(*shape, dtype="f"):
    generator = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return generator.uniform(-1, 1, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("ij, jk, kl -> li", [(2, 3), (3, 4), (4, 5)]),
        ("ab,ab,ab->a", [(2, 3)] * 3),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("iij,jkm->k", [(3, 3, 2), (2, 4, 5)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ij,ij->ij", [(1, 3), (2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        (",i->", [(), (3,)]),
        ("ii", [(3, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [noise(*shape) for shape in shapes]
    check("Einsum", *operands, equation=equation, expected=np.einsum(equation, *operands))


@pytest.mark.parametrize(
    "equation", ["ij,j->ii", "ij,j->k", "ij", "ij,j,j", "ijk,j", "i.j,j", "ii,j", "ij,i"]
)
def test_einsum_refuses_a_wrong_equation(equation):
    assert "subject" in refusal(*node_model("Einsum", [noise(2, 3), noise(3)], ["late"], equation=equation))


def test_attention_with_a_cache_and_shared_heads():
    new = [noise(2, 3, 32), noise(2, 3, 16), noise(2, 3, 8)]
    past = [noise(2, 2, 4, 8), noise(2, 2, 4, 4)]
    mask = np.arange(21).reshape(3, 7) % 7 != 2
    check("Attention", *new, mask, *past, q_num_heads=4, kv_num_heads=2, is_causal=1, outputs=3, opset=23)


@pytest.mark.parametrize("mask", [[[False, False], [True, False]], np.float32([[-np.inf] * 2, [1, 2]])])
def test_a_query_that_sees_no_key_gets_zeros(mask):
    check("Attention", noise(1, 2, 2, 8), noise(1, 1, 2, 8), noise(1, 1, 2, 4), mask, opset=23)


def test_quantization_along_an_axis_and_in_blocks():
    x, scales, zeros = 300 * noise(3, 5), noise(3, 3) + 2, noise(3, 3, dtype="i1")
    check("QuantizeLinear", x, scales[0], zeros[0], axis=-2)
    check("QuantizeLinear", x, scales, zeros, block_size=2)
    check("DequantizeLinear", noise(3, 5, dtype="i1"), scales, zeros, block_size=2)
    check("DequantizeLinear", noise(3, dtype="i4"), scales[0], axis=0)
    check("DynamicQuantizeLinear", np.zeros(3, "f"), outputs=3)


def test_integer_products_with_a_zero_point_for_each_row_and_column():
    a, b = noise(3, 70, dtype="u1"), noise(70, 5, dtype="i1")
    a_zero, b_zero = noise(3, dtype="u1"), noise(5, dtype="i1")
    exact = (a.astype("i4") - a_zero[:, None]) @ (b.astype("i4") - b_zero)
    check("MatMulInteger", a, b, a_zero, b_zero, expected=exact)


def test_qlinear_conv_with_a_scale_for_each_filter():
    x = [noise(2, 4, 6, 5, dtype="u1"), np.float32(0.02), np.uint8(120)]
    w = [noise(6, 2, 3, 3, dtype="u1"), (noise(6) + 2) / 100, np.full(6, 130, "u1")]
    y = [np.float32(0.1), np.uint8(100)]
    check("QLinearConv", *x, *w, *y, noise(6, dtype="i2").astype("i4"), group=2, pads=[1, 1, 0, 2])


def test_losses_skip_an_ignored_label_and_refuse_any_other_stray():
    scores, labels = noise(2, 3, 2), np.array([[0, -100], [2, 1]])
    check("SoftmaxCrossEntropyLoss", scores, labels, noise(3) + 2, ignore_index=-100, outputs=2)
    assert "index -100" in refusal(*node_model("NegativeLogLikelihoodLoss", [scores, labels], ["late"]))


def test_normalizations():
    x = noise(2, 6, 3, 2)
    check("LRN", x, size=3, alpha=0.5, bias=2.0)
    check("LpNormalization", x, p=1, axis=1)
    check("MeanVarianceNormalization", x, axes=[1, 2])
    check("Hardmax", np.round(x), axis=1)
    check("Hardmax", np.round(x), axis=1, opset=11)
