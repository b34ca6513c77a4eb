"""Small graphs on which compilers are known to go wrong. Each stands for a whole kind of fault.

The answers are worked out from the specification, since no other implementation has them all right.
"""

import numpy as np
import pytest
from onnx import helper
from onnx_models import assert_same, parse, run

import nnc

INF, NAN, LOWEST = np.inf, np.nan, np.finfo("f").min
SQUARE, WIDE = [[1, 2], [3, 4]], [[0, 1, 2], [3, 4, 5]]


def row(*values):
    return [[[list(values)]]]


def typed(values, declarations):
    types = [helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in declarations]
    return [np.array(value, dtype) for value, dtype in zip(values, types, strict=True)]


@pytest.fixture(params=[0, 2], ids=["O0", "O2"])
def expect(request):
    def expect(graph, inputs, *outputs, opset=13):
        model = parse(graph, opset)
        results = run(model, typed(inputs, model.graph.input), O=request.param)
        assert_same(results, typed(outputs, model.graph.output))

    return expect


# Fusion must respect other users, attributes and broadcasting.


def test_a_shared_weight_is_not_scaled_for_both_users(expect):
    graph = """(float[1,1,1,2] x, float[1,1,1,2] z) => (float[] a, float[] c)
        <float[1,1,1,1] w={2}, float[1] s={3}, float[1] b={1}, float[1] m={0}, float[1] v={1}>
        {t=Conv(x,w) a=BatchNormalization<epsilon=0.0>(t,s,b,m,v) c=Conv(z,w)}"""
    expect(graph, [row(1, 2), row(1, 2)], row(7, 13), row(2, 4), opset=15)


def test_zero_padding_is_not_a_pools_padding(expect):
    graph = """(float[1,1,2,2] x) => (float[] y) <int64[8] p={0,0,1,1,0,0,1,1}>
        {t=Pad(x,p) y=MaxPool<kernel_shape=[2,2],strides=[2,2]>(t)}"""
    expect(graph, [-np.ones((1, 1, 2, 2))], np.zeros((1, 1, 2, 2)))


def test_gemm_keeps_every_attribute(expect):
    graph = """(float[2,2] a) => (float[] y) <float[2,2] b={1,0,1,1}, float[2,1] c={10,20}>
        {y=Gemm<alpha=2.0,beta=0.5,transA=1,transB=1>(a,b,c)}"""
    expect(graph, [SQUARE], [[7, 13], [14, 22]])


def test_a_bias_may_widen_a_product(expect):
    graph = """(float[2,2] a) => (float[] y) <float[2,1] b={1,1}, float[1,3] c={0,10,20}>
        {t=MatMul(a,b) y=Add(t,c)}"""
    expect(graph, [SQUARE], [[3, 13, 23], [7, 17, 27]])


def test_a_wider_clip_does_not_replace_a_relu(expect):
    graph = "(float[3] x) => (float[] y) <float l={-1}, float h={6}> {t=Relu(x) y=Clip(t,l,h)}"
    expect(graph, [[-2, 0.5, 9]], [0, 0.5, 6], opset=14)


def test_a_norm_over_a_middle_axis_is_no_layer_norm(expect):
    graph = """(float[1,2,2] x) => (float[] y) <float two={2}, float e={0.000001}, float[2,1] g={1,2}>
        {m=ReduceMean<axes=[1]>(x) d=Sub(x,m) q=Pow(d,two) v=ReduceMean<axes=[1]>(q) u=Add(v,e) s=Sqrt(u)
         n=Div(d,s) y=Mul(n,g)}"""
    expect(graph, [[[[0, 0], [2, 4]]]], [[[-1, -1], [2, 2]]])


# Rewrites must hold for every value.


def test_a_lossy_pair_of_casts_stays(expect):
    graph = "(float[2] x) => (float[] y) {t=Cast<to=10>(x) y=Cast<to=1>(t)}"
    expect(graph, [[70000, 2049]], [INF, 2048])


def test_times_one_may_add_an_axis(expect):
    expect("(float[2,2] a) => (float[] y) <float[1,1,1] c={1}> {y=Mul(a,c)}", [SQUARE], [SQUARE])


def test_where_hides_an_infinity(expect):
    expect("(float[2] x) => (float[] y) <float z={0}> {c=IsInf(x) y=Where(c,z,x)}", [[INF, 3]], [0, 3])


def test_two_draws_are_not_merged(expect):
    graph = """(float[64] x) => (float[] y)
        {a=RandomUniformLike(x) b=RandomUniformLike(x) d=Sub(a,b) e=Abs(d) m=ReduceMax<keepdims=0>(e)
         y=Sign(m)}"""
    expect(graph, [np.zeros(64)], 1, opset=15)


@pytest.mark.parametrize(
    ("operator", "shape", "weights"),
    [("MatMul", [1, 1024], [1024, 1024]), ("Conv", [1, 256, 12, 12], [256, 256, 3, 3])],
)
def test_a_huge_fill_is_not_folded_into_the_artifact(tmp_path, operator, shape, weights):
    graph = f"""(float{shape} x) => (float[] y)
        {{s=Constant<value_ints={weights}>() c=ConstantOfShape<value=float[1]{{2}}>(s) y={operator}(x,c)}}"""
    nnc.compile(parse(graph), tmp_path / "model.so")
    assert (tmp_path / "model.so").stat().st_size < 2**20
    [y] = nnc.load(tmp_path / "model.so").run(None, {"x": np.ones(shape, "f")})
    np.testing.assert_allclose(y, 2 * np.prod(weights[1:]), 1e-4)


# An operator's meaning depends on the opset.


def test_an_old_softmax_spans_all_later_axes(expect):
    graph = "(float[1,2,4] x) => (float[] y) {y=Softmax(x)}"
    expect(graph, [np.zeros((1, 2, 4))], np.full((1, 2, 4), 0.125), opset=11)


def test_an_old_clip_has_attributes(expect):
    expect("(float[3] x) => (float[] y) {y=Clip<max=6.0>(x)}", [[-2, 0.5, 9]], [-2, 0.5, 6], opset=9)


def test_the_first_resize_is_asymmetric(expect):
    graph = '(float[1,1,1,2] x) => (float[] y) <float[4] s={1,1,1,2}> {y=Resize<mode="linear">(x,s)}'
    expect(graph, [row(0, 4)], row(0, 2, 4, 4), opset=10)


def test_upsample_is_asymmetric(expect):
    graph = '(float[1,1,1,2] x) => (float[] y) <float[4] s={1,1,1,2}> {y=Upsample<mode="linear">(x,s)}'
    expect(graph, [row(0, 4)], row(0, 2, 4, 4), opset=9)


def test_axes_may_arrive_at_run_time(expect):
    graph = "(float[2,3] x, int64[1] a) => (float[] y) {y=ReduceSum<keepdims=0>(x,a)}"
    expect(graph, [WIDE, [-1]], [3, 12], opset=18)


# Windows and resampling.


def test_empty_scales_are_absent(expect):
    graph = """(float[1,1,1,2] x) => (float[] y) <float[0] r={}, float[0] s={}, int64[4] z={1,1,1,4}>
        {y=Resize(x,r,s,z)}"""
    expect(graph, [row(0, 4)], row(0, 0, 4, 4), opset=11)


def test_no_window_starts_in_the_end_padding(expect):
    graph = (
        "(float[1,1,5] x) => (float[] y) {y=MaxPool<kernel_shape=[2],strides=[2],pads=[1,1],ceil_mode=1>(x)}"
    )
    expect(graph, [[[[1, 2, 3, 4, 5]]]], [[[1, 3, 5]]], opset=19)


def test_same_lower_pads_the_front(expect):
    graph = '(float[1,1,3] x) => (float[] y) <float[1,1,2] w={1,1}> {y=Conv<auto_pad="SAME_LOWER">(x,w)}'
    expect(graph, [[[[1, 2, 3]]]], [[[1, 3, 5]]])


# Indices, empty tensors and integers.


def test_negative_indices_on_a_negative_axis(expect):
    graph = "(float[2,3] x, int64[2] k) => (float[] y) {y=Gather<axis=-1>(x,k)}"
    expect(graph, [WIDE, [-1, -3]], [[2, 0], [5, 3]])


def test_a_slice_down_to_the_least_integer(expect):
    graph = """(float[4] x, int64[1] s, int64[1] e, int64[1] t) => (float[] y) <int64[1] a={0}>
        {y=Slice(x,s,e,a,t)}"""
    expect(graph, [[0, 1, 2, 3], [-1], [-(2**63)], [-1]], [3, 2, 1, 0])


def test_offsets_reach_past_32_bits():
    graph = "(uint8[n,65536] x, int64[1] k) => (uint8[] y) {y=Gather(x,k)}"
    x = np.zeros((32769, 65536), np.uint8)  # pages that are never touched take no memory
    x[-1] = 7
    assert_same(run(parse(graph), [x, np.array([32768])]), [x[-1:]])


def test_a_product_over_nothing_is_zero(expect):
    graph = "(float[2,0] a, float[0,3] b) => (float[] y) {y=MatMul(a,b)}"
    expect(graph, [np.zeros((2, 0)), np.zeros((0, 3))], np.zeros((2, 3)))


def test_the_signs_of_quotients_and_remainders(expect):
    graph = """(int64[2] a, int64[2] b) => (int64[] d, int64[] m, int64[] r)
        {d=Div(a,b) m=Mod(a,b) r=Mod<fmod=1>(a,b)}"""
    expect(graph, [[-9, 9], [4, -4]], [-2, -2], [3, -3], [-1, 1], opset=14)


# NaN, infinity and half precision.


def test_softmax_of_masked_rows(expect):
    graph = "(float[3,2] x) => (float[] y, float[] z) <float o={0}> {y=Softmax(x) n=IsNaN(y) z=Where(n,o,y)}"
    rows = [[-INF, 0], [-INF, -INF], [LOWEST, LOWEST]]
    expect(graph, [rows], [[0, 1], [NAN, NAN], [0.5, 0.5]], [[0, 1], [0, 0], [0.5, 0.5]])


def test_a_variance_too_large_for_half_precision(expect):
    graph = "(float16[1,2] x, float16[2] g) => (float16[] y) {y=LayerNormalization(x,g)}"
    expect(graph, [[[-400, 400]], [1, 1]], [[-1, 1]], opset=17)


def test_sums_of_half_precision_do_not_stall_at_2048(expect):
    graph = """(float16[1,4096] x) => (float16[] y, float16[] z)
        {y=ReduceSum(x) t=Transpose(x) z=MatMul(x,t)}"""
    expect(graph, [np.ones((1, 4096))], [[4096]], [[4096]])


def test_softplus_of_large_numbers(expect):
    expect("(float[2] x) => (float[] y) {y=Softplus(x)}", [[300, -300]], [300, 0])


# The structure of the graph.


def test_outputs_that_no_node_or_one_node_makes(expect):
    graph = "(float[2] x) => (float[2] x, float[] y, float[] y, float[1] c) <float[1] c={7}> {y=Neg(x)}"
    expect(graph, [[1, 2]], [1, 2], [-1, -2], [-1, -2], [7])


def test_a_dimension_that_turns_out_to_be_one(expect):
    expect("(float[N] a, float[K] b) => (float[] y) {y=Add(a,b)}", [[10], [1, 2, 3]], [11, 12, 13])


def test_a_value_that_only_a_branch_uses(expect):
    graph = """(float[1] x, bool c) => (float[] y) <float[1] k={10}> {n=Neg(x) t=Identity(n)
        y=If(c) <then_branch=a()=>(float[1] p){p=Add(t,k)}, else_branch=b()=>(float[1] q){q=Identity(k)}>}"""
    expect(graph, [[1], True], [9], opset=16)


# Quantization.


def test_ties_go_to_even_and_large_numbers_saturate(expect):
    graph = "(float[6] x) => (int8[] y) <float s={1}, int8 z={1}> {y=QuantizeLinear(x,s,z)}"
    expect(graph, [[0.5, 1.5, 2.5, -0.5, 1e10, -1e10]], [1, 3, 3, 1, 127, -128])


def test_sums_do_not_saturate_at_16_bits(expect):
    graph = "(uint8[1,2] a) => (int32[] y) <int8[2,1] b={127,127}> {y=MatMulInteger(a,b)}"
    expect(graph, [[[255, 255]]], [[64770]])


def test_padding_is_the_zero_point(expect):
    graph = """(uint8[1,1,1,1] x) => (int32[] y) <uint8[1,1,1,3] w={1,1,1}, uint8 z={100}>
        {y=ConvInteger<pads=[0,1,0,1]>(x,w,z)}"""
    expect(graph, [row(105)], row(5))


def test_a_relu_is_not_assumed_from_the_range(expect):
    graph = """(float[2] x) => (float[] y) <float s={0.5}, uint8 z={10}>
        {r=Relu(x) q=QuantizeLinear(r,s,z) y=DequantizeLinear(q,s,z)}"""
    expect(graph, [[-2, 3]], [0, 3])


def test_a_channel_of_zeros_may_have_a_scale_of_zero(expect):
    graph = """(uint8[1,1] a) => (uint8[] y) <float s={1}, uint8 z={3}, int8[1,2] b={0,2}, float[2] t={0,1},
        int8[2] u={0,0}> {y=QLinearMatMul(a,s,z,b,t,u,s,z)}"""
    expect(graph, [[[8]]], [[3, 13]])


def test_a_huge_bias_does_not_wrap_when_it_is_requantized(expect):
    graph = """(uint8[1,1,1,1] x) => (uint8[] y) <float s={1}, float o={0.001}, uint8 z={0}, uint8 m={100},
        uint8[2,1,1,1] w={1,1}, int32[2] b={2147483000,-2147483000}> {y=QLinearConv(x,s,z,w,s,z,o,m,b)}"""
    expect(graph, [row(5)], [[[[255]], [[0]]]])
