"""Operators at their edges, against ONNX Runtime or, where that has no kernel or errs, the specification."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx_models import assert_same, check, node_model, parse, refusal, run, run_reference

import nnc.backend

INF, NAN = np.inf, np.nan
MAX, MIN = 2**63 - 1, -(2**63)
STATIC = ("fixed", "late")


def floats(*values):
    return np.array(values, "f")


def ints(*values):
    return np.array(values, np.int64)


def noise(*shape, dtype="f"):
    return np.random.default_rng(len(shape) + sum(shape)).normal(size=shape).astype(dtype)


X = noise(2, 3, 4)
ORDINARY = floats(-6, -2.5, -1, -0.5, -1e-4, 0, 1e-4, 0.3, 0.5, 1, 1.5, 2.5, 7)
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Tan Tanh ThresholdedRelu"""
BINARY = "Add Sub Mul Div Pow Min Max Sum Mean Equal Less LessOrEqual Greater GreaterOrEqual"


@pytest.mark.parametrize("operator", UNARY.split())
def test_unary(operator):
    check(operator, ORDINARY, ways=["dynamic"])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Elu", {"alpha": 0.5}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.5, "beta": 0.25}),
        ("LeakyRelu", {"alpha": -2.0}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Shrink", {"bias": 1.5, "lambd": 1.0}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("Clip", {"max": 2.0, "opset": 9}),
    ],
)
def test_activation_attributes(operator, attributes):
    check(operator, ORDINARY, **attributes)


def test_activations_of_extreme_values():
    x = floats(300, -300, INF, NAN)
    check("Softplus", x, expected=floats(300, 0, INF, NAN))
    check("Sigmoid", x, expected=floats(1, 0, 1, NAN))
    check("Mish", x, expected=floats(300, 0, INF, NAN))
    check("Swish", x, alpha=2.0, opset=24, expected=floats(300, 0, INF, NAN))
    check("Elu", x, expected=floats(300, -1, INF, NAN))
    check("Relu", x, expected=floats(300, 0, INF, NAN))
    check("Sign", x, expected=floats(1, -1, 1, NAN))
    check("IsInf", floats(INF, -INF, NAN, 1), detect_negative=0)


def test_clip():
    check("Clip", ORDINARY, np.float32(2), np.float32(1))
    check("Clip", floats(-INF, INF, 3), None, np.float32(1))
    check("Clip", ints(MIN, MAX, 3), np.int64(0))


@pytest.mark.parametrize("operator", BINARY.split())
def test_binary_operators_broadcast_both_ways(operator):
    check(operator, abs(noise(3, 1, 4)), noise(2, 1))


def test_logic():
    a, b = np.array([[True], [False]]), np.array([True, False])
    for operator in ("And", "Or", "Xor"):
        check(operator, a, b)
        check(f"Bitwise{operator}", ints(-5, 12), ints(6, MIN))
    check("Where", a, floats(INF, NAN), np.float32(3))
    check("BitShift", np.uint8([1, 200]), np.uint8([7, 1]), direction="LEFT")
    check("BitShift", np.uint64([2**63, 200]), np.uint64([63, 1]), direction="RIGHT")


def test_old_broadcasting_lines_up_with_an_axis():
    check("Add", X, noise(3), broadcast=1, axis=1, opset=6, expected=X + noise(3)[:, None])
    check("PRelu", X, noise(3), opset=6, expected=np.where(X < 0, X * noise(3)[:, None], X))


def test_integer_signs():
    a, b = ints(-9, 9, -9, 9, 8, 2**62 + 1), ints(4, -4, -4, 4, -4, 3)
    check("Div", a, b)
    check("Mod", a, b)
    check("Mod", a, b, fmod=1, expected=np.fmod(a, b))
    check("Mod", floats(-4.5, 4.5, 1), floats(2, -2, INF), fmod=1)


def test_powers():
    bases, exponents = ints(3, -2, 7, -1, -1, 1, 2, 0), ints(39, 5, 0, -3, 100, -7, -1, 70)
    check("Pow", bases, exponents, expected=ints(3**39, -32, 1, -1, 1, 1, 0, 0))
    check("Pow", np.int32([4, 9]), floats(0.5, 2))
    check("Pow", floats(-1, -2), ints(2**24 + 1, 3), expected=floats(-1, -8))


def test_casts():
    check("Cast", floats(70000, 2049, NAN), to=TensorProto.FLOAT16)
    check("Cast", floats(-2.7, 2.7), to=TensorProto.INT8)
    check("Cast", floats(-0.0, 0.1, NAN), to=TensorProto.BOOL)
    check("Cast", ints(200, -1, 2**40 + 5), to=TensorProto.INT8)
    check("Cast", floats(1.5), to="INT32", opset=5, expected=np.int32([1]))
    check("Cast", floats(-1, 17.5), to=TensorProto.UINT4, expected=np.array([15, 1], ml_dtypes.uint4))
    check("CastLike", ints(MAX, 3), np.zeros(0))
    check("BitCast", floats(1, -2), to=TensorProto.INT32, opset=26, expected=floats(1, -2).view("i"))


def test_casts_to_small_floats():
    x = floats(1.06, 1e6, -INF, NAN)
    e4m3, e4m3z, e8m0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e8m0fnu
    check("Cast", x, to=TensorProto.FLOAT8E4M3FN, expected=np.array([1, 448, -448, NAN], e4m3))
    check("Cast", x, to=TensorProto.FLOAT8E4M3FN, saturate=0, expected=np.array([1, NAN, NAN, NAN], e4m3))
    check("Cast", x, to=TensorProto.FLOAT8E4M3FNUZ, opset=23, expected=np.array([1, 240, NAN, NAN], e4m3z))
    check("Cast", x, to=TensorProto.FLOAT8E4M3FNUZ, opset=24, expected=np.array([1, 240, -240, NAN], e4m3z))
    expected = np.array([1, 6, -6, 0], ml_dtypes.float4_e2m1fn)
    check("Cast", x, to=TensorProto.FLOAT4E2M1, opset=23, expected=expected)
    x = floats(1.25, 1.5, 4, 0, INF)
    for mode, powers in {"up": [2, 2, 4], "down": [1, 1, 4], "nearest": [1, 2, 4]}.items():
        expected = np.array([*powers, 2.0**-127, 2.0**127], e8m0)
        check("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode, opset=24, expected=expected)
    expected = np.array([2, 2, 4, NAN, NAN], e8m0)
    check("Cast", x, to=TensorProto.FLOAT8E8M0, saturate=0, opset=24, expected=expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn])
def test_narrow_types_cross_the_boundary_packed(dtype):
    x = np.array([[1, 0, 3], [2, 2, 1], [0, 3, 1]]).astype(dtype)
    check("Transpose", x, opset=25, expected=x.T)


@pytest.mark.parametrize(
    "bounds",
    [
        ints(3, 9, 3),
        ints(10, 4, -4),
        ints(5, 5, 1),
        ints(5, 1, 1),
        np.int16([-30000, 30000, 25000]),
        floats(1, 2, 0.3),
        floats(1, -1, -0.5),
    ],
)
def test_range(bounds):
    start, limit, delta = bounds.tolist()
    check("Range", *bounds, expected=np.arange(start, limit, delta).astype(bounds.dtype))


def test_range_of_extreme_integers():
    check("Range", *ints(MAX - 2, MAX, 1), expected=ints(MAX - 2, MAX - 1))
    check("Range", *ints(MIN, MAX, MAX), expected=ints(MIN, -1, MAX - 1))


def test_shapes_and_constants():
    check("Shape", X, start=-2, end=9)
    check("Shape", X, start=2, end=1)
    check("Size", X)
    check("ConstantOfShape", ints(2, 0, 3), ways=STATIC)
    check("ConstantOfShape", ints(), value=numpy_helper.from_array(ints(7)), ways=STATIC)
    check("Dropout", X, np.float32(0.5), np.False_, outputs=2)


@pytest.mark.parametrize("shape", [(4, -1), (0, -1), (-1, 0, 2), (1, 2, 1, 12), (-1,)])
def test_reshape(shape):
    check("Reshape", X, ints(*shape))


def test_reshape_of_nothing():
    check("Reshape", noise(0, 3, 4), ints(3, 4, 0), allowzero=1)
    check("Reshape", noise(0, 3, 4), ints(-1, 6))
    check("Reshape", noise(0, 3, 4), ints(0, -1), expected=noise(0, 12))
    check("Reshape", noise(0, 3, 0), ints(-1, 0, 0), expected=noise(0, 3, 0))
    check("Reshape", noise(1, 1), ints())
    check("Reshape", X, shape=[0, 12], opset=4, expected=X.reshape(2, 12))


def test_axes_come_and_go():
    for axis in (0, -1, 3):
        check("Flatten", X, axis=axis)
    check("Squeeze", noise(1, 3, 1, 2, 1), ints(-1, 0))
    check("Squeeze", noise(1, 3, 1), ways=STATIC)
    check("Squeeze", noise(1, 3, 1), axes=[-1], opset=11)
    check("Unsqueeze", X, ints(-1, 0, 3))
    check("Unsqueeze", X, axes=[1], opset=11)
    check("Transpose", X)
    check("Transpose", X, perm=[1, 2, 0])


def test_repeating_and_joining():
    check("Expand", noise(3, 1), ints(2, 1, 4))
    check("Expand", noise(3, 1), ints(0))
    check("Tile", X, ints(2, 1, 3))
    check("Tile", X, ints(1, 0, 1))
    check("Tile", X, np.float32(2), np.float32(1), opset=5, expected=np.tile(X, (1, 2, 1)))
    check("Concat", X, noise(2, 0, 4), noise(2, 1, 4), axis=-2)
    check("Concat", X, floats(), axis=1, expected=X)


def test_split():
    check("Split", X, ints(1, 0, 3), axis=-1, outputs=3)
    check("Split", noise(7, 2), num_outputs=3, outputs=3)
    check("Split", X, axis=2, outputs=2, opset=13)
    check("Split", X, axis=1, split=[2, 1], outputs=2, opset=11)


def test_every_slice_of_a_short_axis():
    graph = """(float[n] x, int64[1] start, int64[1] end, int64[1] step) => (float[] y)
        <int64[1] axis = {0}> {y = Slice(x, start, end, axis, step)}"""
    model = nnc.backend.prepare(parse(graph))
    bounds = [MIN, -5, -3, -1, 0, 1, 3, 5, MAX]
    for size, start, end, step in itertools.product([0, 1, 4], bounds, bounds, [MIN, -2, -1, 1, 3, MAX]):
        x = np.arange(size, dtype="f")
        # Going backwards, ONNX starts at the first element where Python would find none.
        first = max(start, -size) if step < 0 and size else start
        assert_same(model.run([x, ints(start), ints(end), ints(step)]), [x[first:end:step]])


@pytest.mark.parametrize(
    "arguments",
    [
        [ints(1, -1), ints(MAX, MIN), ints(-1, 1), ints(2, -1)],
        [ints(0, 1), ints(-1, 1000)],
        [np.int32([-100]), np.int32([2**31 - 1]), np.int32([2])],
        [ints(2), ints(1), ints(1)],
        [ints(0), ints(MAX), ints(1), ints(MAX)],
    ],
)
def test_slice(arguments):
    check("Slice", X, *arguments)


def test_slice_by_attributes():
    check("Slice", X, starts=[1], ends=[MAX], axes=[2], opset=9)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    check("Pad", X, ints(0, 1, 2, 1, 0, 1), mode=mode)
    check("Pad", X, ints(2, 1), np.float32(5), ints(-1), mode=mode)
    check(
        "Pad",
        X,
        ints(0, 0, -1, 0, 0, 2),
        mode=mode,
        expected=np.pad(X[..., 1:], [(0, 0), (0, 0), (0, 2)], mode),
    )
    check("Pad", noise(3), ints(7, 8), mode=mode, expected=np.pad(noise(3), (7, 8), mode))


def test_pad_by_attributes():
    check("Pad", X, pads=[0, 1, -1, 0, 0, 2], value=1.5, opset=10)


def test_gathers():
    check("Gather", X, ints([0, -1], [-3, 2]), axis=1)
    check("Gather", X, np.int32(-1), axis=-1)
    check("Gather", X, ints())
    check("GatherElements", X, ints([[0, -1], [3, 1]]), axis=2)
    check("GatherND", X, ints([[1, -1]], [[0, 2]]))
    check("GatherND", X, ints([[1], [-1]], [[0], [2]]), batch_dims=1)


REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


@pytest.mark.parametrize("operator", [f"Reduce{name}" for name in REDUCTIONS.split()])
def test_reductions(operator):
    check(operator, abs(X), ints(-1, 0), keepdims=0)
    check(operator, abs(X), ints(1))
    check(operator, abs(X), ints())
    check(operator, abs(X), axes=[1], keepdims=0, opset=11)


def test_reductions_at_their_edges():
    check("ReduceSumSquare", X, ints(), noop_with_empty_axes=1, expected=X * X)
    check("ReduceMax", noise(2, 0), ints(1), expected=floats([-INF], [-INF]))
    check("ReduceProd", noise(2, 0), ints(1), expected=floats([1], [1]))
    check("ReduceMin", np.array([[True, False], [True, True]]), ints(1))
    check("ReduceMean", np.int32([[1, 2], [-4, -3]]), ints(1))
    check("ReduceL2", ints([3, 4], [1, 1]), ints(1), expected=ints([5], [1]))
    check("ReduceSum", np.ones(4097, "e"), expected=np.array([4096], "e"))
    x = floats([1000, 1000], [-INF, -INF], [INF, 0])
    check("ReduceLogSumExp", x, ints(1), keepdims=0, expected=floats(1000 + np.log(2), -INF, INF))


@pytest.mark.parametrize(("operator", "last"), list(itertools.product(["ArgMax", "ArgMin"], [0, 1])))
def test_ties_of_extremes(operator, last):
    x = floats([2, 7, 7, 2], [-INF, -INF, -INF, -INF], [INF, INF, 0, 0])
    check(operator, x, axis=-1, select_last_index=last, keepdims=last)
    check(operator, floats(1, NAN, 3), select_last_index=last, expected=ints(1))


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 1, 4, 3), (5, 3, 2)), ((2, 0), (0, 3))],
)
def test_matmul(left, right):
    check("MatMul", noise(*left), noise(*right), expected=noise(*left) @ noise(*right))


def test_gemm():
    check("Gemm", noise(3, 2), noise(4, 3), noise(2, 1), alpha=2.0, beta=0.5, transA=1, transB=1)
    check("Gemm", noise(2, 3), noise(3, 4))
    check("Gemm", noise(2, 3), noise(3, 4), np.float32(NAN), beta=0.0, expected=noise(2, 3) @ noise(3, 4))
    large = np.full((1, 1), 512, "e")
    check("Gemm", large, large, alpha=1 / 512, expected=large)


WINDOWS = [
    {"pads": [1, 0, 2, 1]},
    {"strides": [2, 3], "pads": [1, 1, 1, 1]},
    {"dilations": [2, 1], "pads": [2, 0, 1, 0]},
    {"auto_pad": "SAME_UPPER", "strides": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
    {"auto_pad": "VALID", "strides": [3, 1]},
]


@pytest.mark.parametrize("window", WINDOWS)
def test_conv(window):
    check("Conv", noise(2, 4, 8, 7), noise(6, 2, 3, 2), noise(6), group=2, **window)


def test_conv_of_other_ranks():
    check("Conv", noise(1, 3, 9), noise(3, 1, 4), group=3, pads=[2, 1])
    check("Conv", noise(1, 2, 4, 5, 3), noise(3, 2, 2, 3, 1), kernel_shape=[2, 3, 1], strides=[1, 2, 2])


@pytest.mark.parametrize("window", [*WINDOWS, *({**window, "ceil_mode": 1} for window in WINDOWS[1:3])])
def test_pools(window):
    x = noise(2, 2, 8, 7)
    check("MaxPool", x - 9, kernel_shape=[3, 2], outputs=2, **window)
    check("AveragePool", x, kernel_shape=[3, 2], **window)
    check("AveragePool", x, kernel_shape=[3, 2], count_include_pad=1, **window)
    check("LpPool", x, kernel_shape=[3, 2], p=3, **window)


def test_pools_at_their_edges():
    x = floats([[1, 2, 3, 4, 5]])
    window = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}
    check("MaxPool", x, pads=[1, 1], **window, expected=floats([[1, 3, 5]]))
    check("AveragePool", x, count_include_pad=1, **window, expected=floats([[1.5, 3.5, 5]]))
    check("MaxPool", x, kernel_shape=[1], strides=[5], auto_pad="SAME_UPPER", expected=floats([[1]]))
    check("MaxPool", np.int8([[[-128, -7, -9]]]), kernel_shape=[2], pads=[1, 0])
    check("MaxPool", noise(2, 2, 4, 5), kernel_shape=[2, 2], storage_order=1, outputs=2)
    for operator in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"):
        check(operator, noise(2, 3, 4, 5))


def test_normalizations():
    scale, bias, variance = noise(3), noise(3) + 1, abs(noise(3))
    check("BatchNormalization", X, scale, bias, -scale, variance, epsilon=0.1)
    check("BatchNormalization", X, scale, bias, -scale, variance, training_mode=1, momentum=0.7, outputs=3)
    check("BatchNormalization", X, *[abs(noise(3, 4))] * 4, spatial=0, opset=7)
    check("InstanceNormalization", X, scale, bias)
    check("LayerNormalization", X, noise(3, 4), noise(3, 4), axis=1, outputs=3)
    check("RMSNormalization", X, noise(4), opset=23)
    check("GroupNormalization", noise(2, 6, 5), noise(6), noise(6) + 1, num_groups=2)


def test_first_group_normalization_scales_groups():
    x, scale = floats([[0], [2], [0], [4]]), floats(2, 3)
    expected = floats([[0], [4], [0], [6]])
    check("GroupNormalization", x, scale, scale, num_groups=2, epsilon=0.0, opset=18, expected=expected)


def test_variance_neither_cancels_nor_overflows():
    check("LayerNormalization", floats([9999, 10001]), floats(1, 1), expected=floats([-1, 1]))
    check("LayerNormalization", np.float16([[-400, 400]]), np.float16([1, 1]), expected=np.float16([[-1, 1]]))


@pytest.mark.parametrize(("operator", "opset"), list(itertools.product(["Softmax", "LogSoftmax"], [11, 13])))
def test_softmax_depends_on_the_opset(operator, opset):
    check(operator, X + 1000, opset=opset)
    check(operator, X, axis=1, opset=opset)


def test_masked_softmax():
    check("Softmax", floats([-INF, 0], [-INF, -INF]), expected=floats([0, 1], [NAN, NAN]))


def test_shape_arithmetic_at_every_size():
    model = parse("""(float[batch, length, 6] x) => (float[] y, int64[] positions)
        <int64[2] heads = {2, 3}, int64 zero = {0}, int64 one = {1}>
        {front = Shape<end = 2>(x)  shape = Concat<axis = 0>(front, heads)  split = Reshape(x, shape)
         y = Transpose<perm = [0, 2, 1, 3]>(split)  length = Gather(front, one)
         positions = Range(zero, length, one)}""")
    prepared = nnc.backend.prepare(model)
    for batch, length in [(1, 1), (2, 5), (0, 3), (2, 0)]:
        feed = {"x": noise(batch, length, 6)}
        assert_same(prepared.run(feed), run_reference(model, feed))


def test_a_dynamic_size_may_turn_out_to_be_one():
    model = parse("(float[n] a, float[k] b) => (float[] y) {y = Add(a, b)}")
    assert_same(run(model, [floats(10), floats(1, 2)]), [floats(11, 12)])


@pytest.mark.parametrize("way", STATIC)
@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("Gather", [X, ints(0, 2)], {}, "index 2 is out of range for an axis of size 2"),
        ("Gather", [X, ints(MIN)], {}, f"index {MIN} is out of range"),
        ("Gather", [noise(0), ints(0)], {}, "index 0 is out of range for an axis of size 0"),
        ("GatherElements", [noise(3), ints(-4)], {}, "index -4 is out of range"),
        ("GatherND", [X, ints([0, 3])], {}, "index 3 is out of range for an axis of size 3"),
        ("Div", [ints(1, 2), ints(1, 0)], {}, "division by zero"),
        ("Mod", [ints(1, 2), ints(0)], {}, "division by zero"),
        ("Reshape", [X, ints(5, -1)], {}, "numbers of elements"),
        ("Reshape", [X, ints(-1, -1)], {}, "-1 more than once"),
        ("Reshape", [X, ints(-2, -12)], {}, "-2 is negative"),
        ("Reshape", [noise(0), ints(2**32, 2**32)], {}, "overflows"),
        ("Expand", [X, ints(5)], {}, "cannot be broadcast"),
        ("Tile", [X, ints(2**31, 2**31, 1)], {}, "overflows"),
        ("ConstantOfShape", [ints(-1)], {}, "-1 is negative"),
        ("Slice", [X, ints(0), ints(1), ints(3)], {}, "axis 3 is out of range for rank 3"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step is zero"),
        ("Squeeze", [noise(1, 3), ints(1)], {}, "size 3, not 1"),
        ("Unsqueeze", [X, ints(1, -4)], {}, "named twice"),
        ("Split", [X, ints(1, 2)], {"outputs": 2}, "add up to 3"),
        ("Pad", [noise(2), ints(-2, -1)], {}, "-1 is negative"),
        ("Pad", [noise(0), ints(1, 1)], {"mode": "edge"}, "no elements to pad with"),
        ("Range", [*floats(0, 1, 0)], {}, "step is zero"),
        ("Range", [*floats(0, INF, 1)], {}, "overflows"),
        ("Dropout", [X, np.float32(1), np.True_], {}, "below 1"),
        ("Add", [X, ints(1)], {}, "different types"),
        ("Add", [X], {}, "input 1 is missing"),
        ("Add", [X, X, X], {}, "at most 2"),
        ("MatMul", [X, X], {}, "inner sizes"),
        ("Gemm", [noise(1, 2), noise(2, 2), noise(3, 2)], {}, "does not broadcast"),
        ("Conv", [X, noise(1, 3, 2)], {"strides": [0]}, "'strides' holds 0"),
        ("Conv", [X, noise(1, 3, 2)], {"kernel_shape": [3]}, "kernel_shape"),
        ("MaxPool", [X], {}, "'kernel_shape' is missing"),
        ("MaxPool", [X], {"kernel_shape": [2], "auto_pad": "SAME"}, "must be one of"),
        ("Softmax", [X], {"axis": 1.0}, "'axis' must be an integer"),
        ("Cast", [X], {"to": TensorProto.STRING}, "strings are not supported"),
    ],
)
def test_errors_name_the_node_and_the_cause(operator, inputs, attributes, message, way):
    error = refusal(*node_model(operator, inputs, [way], **attributes))
    assert message in error and "subject" in error


def test_squeezing_everything_refuses_to_guess_a_rank():
    assert "--dim" in refusal(*node_model("Squeeze", [noise(1, 3)], ["dynamic"]))
