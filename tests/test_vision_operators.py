"""Resampling, scattering, selection, detection and spectra, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from onnx_models import assert_same, check, node_model, refusal, run, run_reference


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f")


def floats(*values):
    return np.array(values, "f")


def ints(*values):
    return np.array(values, "q")


IMAGE = normal(2, 4, 5, 7)


@pytest.mark.parametrize(
    ("mode", "coordinates", "more"),
    [
        ("nearest", "asymmetric", {"nearest_mode": "floor"}),
        ("nearest", "half_pixel", {}),
        ("nearest", "align_corners", {"nearest_mode": "round_prefer_ceil"}),
        ("linear", "pytorch_half_pixel", {}),
        ("linear", "align_corners", {}),
        ("linear", "half_pixel", {"antialias": 1}),
        ("cubic", "half_pixel", {"exclude_outside": 1, "cubic_coeff_a": -0.5}),
    ],
)
def test_resize(mode, coordinates, more):
    check(
        "Resize",
        IMAGE,
        None,
        None,
        ints(2, 4, 15, 4),
        mode=mode,
        coordinate_transformation_mode=coordinates,
        **more,
    )


def test_an_exported_resize_between_corners_ends_on_the_corner():
    inputs = [IMAGE, None, floats(1, 1, 1.5, 0.5)]
    model, feed = node_model(
        "Resize", inputs, ["dynamic"], mode="linear", coordinate_transformation_mode="align_corners"
    )
    model.producer_name = "pytorch"
    outputs = run(model, feed)
    assert_same(outputs, run_reference(model, feed))
    np.testing.assert_allclose(outputs[0][..., -1, -1], IMAGE[..., -1, -1], 1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_by_scales(mode):
    check("Resize", IMAGE, None, floats(1, 1, 2, 0.6), mode=mode)
    check("Resize", IMAGE, floats(1, 1, 1.7, 0.6), mode=mode, opset=10)
    check("Upsample", IMAGE, mode=mode, scales=[1.0, 1.0, 2.0, 1.5], opset=7)


def test_resize_sees_a_tie_through_rounding_errors():
    x = np.arange(20, dtype="f")  # output 4 lies at 14.5
    check(
        "Resize",
        x,
        None,
        None,
        ints(6),
        nearest_mode="round_prefer_ceil",
        expected=floats(1, 5, 8, 11, 15, 18),
    )


def test_affine_grid_centres_an_axis_of_one():
    identity, expected = np.eye(2, 3, dtype="f")[None], floats([[[-1, 0], [1, 0]]])
    check("AffineGrid", identity, ints(1, 1, 1, 2), align_corners=1, expected=expected)


def test_resize_keeps_an_infinity_in_its_own_channel():
    x = floats(1, 3, np.inf, np.inf).reshape(2, 2)
    y = run(*node_model("Resize", [x, None, floats(1, 2)], ["late"], mode="linear"))[0]
    assert_same([y[0]], [floats(1, 1.5, 2.5, 3)])


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [3, 2]},
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2], "group": 2},
        {"strides": [2, 2], "dilations": [2, 3], "group": 4},
        {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
    ],
)
def test_conv_transpose(attributes):
    bias = normal(3 * attributes.get("group", 1))
    check("ConvTranspose", IMAGE, normal(4, 3, 3, 2, seed=1), bias, **attributes)


def test_scatters():
    check("ScatterND", IMAGE, ints([1, -1], [0, 2], [1, 3]), normal(3, 5, 7, seed=1), reduction="add")
    check("ScatterElements", IMAGE[0, 0], ints([-1, 0], [3, 3]), normal(2, 2), axis=1, reduction="max")


@pytest.mark.parametrize("axis", [0, -2])
def test_running_totals(axis):
    check("CumSum", IMAGE, np.int64(axis), exclusive=1, reverse=axis < 0)


def test_selections():
    x = np.round(IMAGE)
    check("TopK", x, ints(3), axis=2, outputs=2)
    check("NonZero", x)
    check("NonZero", np.zeros((2, 3), "f"))
    check("Compress", x, np.array([True, False, True]), axis=-1)
    check("Unique", x, sorted=0, outputs=4)
    check("Unique", np.sign(normal(2, 19)), axis=1, outputs=4)


@pytest.mark.parametrize(("centred", "most", "least_score"), [(0, 5, 0.3), (1, 2**63 - 1, -9), (0, 5, 9)])
def test_non_max_suppression(centred, most, least_score):
    inputs = abs(normal(2, 70, 4)), normal(2, 3, 70, seed=1), ints(most), floats(0.2), floats(least_score)
    check("NonMaxSuppression", *inputs, center_point_box=centred)


@pytest.mark.parametrize(
    ("mode", "padding", "aligned"),
    [
        ("linear", "zeros", 0),
        ("nearest", "reflection", 1),
        ("cubic", "reflection", 0),
        ("cubic", "border", 1),
    ],
)
def test_grid_sample(mode, padding, aligned):
    check(
        "GridSample",
        IMAGE,
        normal(2, 3, 6, 2, seed=1),
        mode=mode,
        padding_mode=padding,
        align_corners=aligned,
    )


def test_grid_sample_is_zero_far_outside():
    grid = floats(np.inf, 0, -1e30, 0, 0, 1e10).reshape(1, 1, 3, 2)
    check("GridSample", IMAGE[:1], grid, expected=np.zeros((1, 4, 1, 3), "f"))


def test_deform_conv_without_offsets_is_conv():
    w, attributes = normal(6, 2, 3, 2, seed=1), {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    expected = run(*node_model("Conv", [IMAGE, w], ["fixed"], **attributes))[0]
    check(
        "DeformConv", IMAGE, w, np.zeros((2, 24, 3, 6), "f"), offset_group=2, expected=expected, **attributes
    )


def test_regions():
    regions, images = (
        floats([0, 0, 13, 9], [-5, 3, 4, 20], [3, 3, 3.5, 4], [30, 30, 40, 40]),
        ints(1, 0, 1, 0),
    )
    check("RoiAlign", IMAGE, regions, images, output_height=2, output_width=3, spatial_scale=0.5)
    check("RoiAlign", IMAGE, regions, images, output_height=2, sampling_ratio=2, opset=10)
    numbered = np.column_stack([images.astype("f"), regions])
    check("MaxRoiPool", IMAGE, numbered, pooled_shape=[2, 3], spatial_scale=0.5)


def test_det_pivots():
    x = normal(3, 6, 6).astype("d")
    x[0, 0, 0] = x[1, :, 2] = 0
    check("Det", x, expected=np.linalg.det(x))


@pytest.mark.parametrize("length", [1, 16, 21])
def test_dft(length):
    x = normal(2, 19, 3, 2).astype("d")
    y = np.fft.fft(x[..., 0] + 1j * x[..., 1], length, axis=1)
    check("DFT", x, np.int64(length), np.int64(1), expected=np.stack([y.real, y.imag], -1))


@pytest.mark.parametrize(
    ("operator", "inputs", "message"),
    [
        ("Resize", [IMAGE, None, floats(1, 1, -1, 1)], "scale is not positive"),
        ("Resize", [IMAGE, None, floats(1, 1, 1e30, 1e30)], "overflows"),
        ("Resize", [normal(0), None, None, ints(3)], "empty axis"),
        ("ScatterND", [normal(3), ints([3]), normal(1)], "index 3 is out of range"),
        ("TopK", [normal(3), ints(4)], "k is 4"),
        ("CumSum", [normal(3), np.int64(1)], "axis 1 is out of range"),
        ("ReverseSequence", [normal(3, 1), ints(4)], "length of 4"),
        ("RoiAlign", [IMAGE, floats([0, 0, 1e20, 1]), ints(0)], "too many"),
        ("RoiAlign", [IMAGE, floats([0, 0, 1, 1]), ints(2)], "index 2 is out of range"),
        ("DFT", [normal(1, 4, 1), np.int64(0)], "out of range"),
    ],
)
def test_bad_values_are_refused_at_run_time(operator, inputs, message):
    assert message in refusal(*node_model(operator, inputs, ["late"]))
