"""Whole models in the idioms of each tool that writes them, against ONNX Runtime."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_models import assert_same, parse, run_reference

import nnc.backend


def noise(*shape):
    return np.random.default_rng(shape).uniform(-0.5, 0.5, shape).astype("f")


def with_weights(model, **shapes):
    model.graph.initializer.extend(numpy_helper.from_array(noise(*s), name) for name, s in shapes.items())
    return model


def agree(model, *feeds, reference=None):
    compiled = nnc.backend.prepare(model)
    for feed in feeds:
        assert_same(compiled.run(feed), run_reference(reference or model, feed))


def test_older_pytorch_squeezes_a_dynamic_axis_under_an_if():
    graph = f"""(float[batch, 4, frames] x) => (float[batch, 3] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] back = {{-1}},
         int64[1] start = {{{1 - 2**63}}}, int64[1] end = {{{2**63 - 1}}}, float top = {{0.1}}> {{
        weight = Identity(stored)
        rest = Slice(x, one, end, two)  flipped = Slice(rest, back, start, one, back)
        shape = Shape(flipped)  size = Gather(shape, two)  single = Equal(size, one)  c = Cast<to = 9>(single)
        flat = If(c) <then_branch = t() => (p) {{ p = Squeeze(flipped, two) }},
                      else_branch = f() => (q) {{ q = Identity(flipped) }}>
        z = Gemm<transB = 1>(flat, weight)  y = Clip(z, "", top) }}"""
    agree(with_weights(parse(graph, 17), stored=(3, 4)), {"x": noise(1, 4, 2)}, {"x": noise(5, 4, 2)})


def test_dynamo_uses_functions_and_external_data(tmp_path):
    graph = """(float[s0, s1, 4] x) => (float[?, 4] y, float[s0, s1, 4] x) {
        last = Shape<start = -1>(x)  first = Shape<start = 0, end = 1>(x)
        rest = Constant<value_ints = [-1]>()  shape = Concat<axis = 0>(rest, last)  rows = Reshape(x, shape)
        product = MatMul(rows, weight)  y = pkg.torch.aten_div(product, first) }"""
    function = """<domain: "pkg.torch", opset_import: ["" : 18]>
        aten_div (a, b) => (c) {like = CastLike(b, a)  c = Div(a, like)}"""
    model = with_weights(parse(graph, 18, ', "pkg.torch" : 1', function), weight=(4, 4))
    reference = onnx.load_from_string(model.SerializeToString())
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    agree(tmp_path / "m.onnx", {"x": noise(2, 3, 4)}, {"x": noise(1, 5, 4)}, reference=reference)


RESIDUAL_LAYER = """t{0} = Transpose<perm = [0, 3, 1, 2]>(h{0})  u{0} = Conv<pads = [1, 1, 1, 1]>(t{0}, w, b)
    c{0} = Transpose<perm = [0, 2, 3, 1]>(u{0})  r{0} = Relu(c{0})  h{1} = Add(r{0}, h{0}) """


def test_tf2onnx_transposes_cancel(cli, tmp_path):
    layers = "".join(RESIDUAL_LAYER.format(k, k + 1) for k in range(3))
    graph = f"(float[unk__1, 5, 7, 8] h0) => (float[unk__2, 5, 7, 8] h3) {{{layers}}}"
    model = with_weights(parse(graph, 15, ', "ai.onnx.ml" : 2'), w=(8, 8, 3, 3), b=(8,))
    agree(model, {"h0": noise(2, 5, 7, 8)})
    onnx.save(model, tmp_path / "model.onnx")
    text = cli("compile", tmp_path / "model.onnx", "--emit", "ir", "-o", "-").stdout
    assert re.findall(r"^%\d+ = (?!const)(\w+)", text, re.MULTILINE) == ["conv"] * 3


def test_tf2onnx_names_equal_sizes_apart():
    graph = """(float[unk__1, unk__2, 4] "a:0", float[unk__3, unk__4, 4] "b:0") => (float[?, ?, ?] "y:0") {
        sum = Add("a:0", "b:0")  turned = Transpose<perm = [0, 2, 1]>("b:0")  scores = MatMul(sum, turned)
        both = Concat<axis = 2>(sum, "a:0")  "y:0" = MatMul(scores, both) }"""
    agree(parse(graph), *({"a:0": noise(*size, 4), "b:0": -noise(*size, 4)} for size in [(1, 1), (2, 3)]))


MERGED_DECODER = """(int64[batch, length] ids, float[batch, past_length, 4] past, bool[1] use_cache_branch)
    => (float[batch, length, 4] y, float[batch, "past_length + 1", 4] present) {
    y, present = If(use_cache_branch) <
        then_branch = with_past() => (out, keys) {
            x = Gather(table, ids)  fresh = MatMul(x, weight)  keys = Concat<axis = 1>(past, fresh)  ATTEND },
        else_branch = no_past() => (out, keys) {
            x = Gather(table, ids)  keys = MatMul(x, weight)  ATTEND }> }"""
ATTEND = "t = Transpose<perm = [0, 2, 1]>(keys)  s = MatMul(x, t)  p = Softmax(s)  out = MatMul(p, keys)"


@pytest.mark.parametrize("start_cached", [False, True])
def test_optimum_merges_two_decoders_and_starts_from_an_empty_cache(start_cached):
    model = with_weights(parse(MERGED_DECODER.replace("ATTEND", ATTEND), 14), table=(9, 4), weight=(4, 4))
    compiled, past = nnc.backend.prepare(model), noise(2, 0, 4)
    for ids, cached in ([[1, 2, 3], [4, 5, 6]], start_cached), ([[7], [8]], True), ([[0], [1]], True):
        feed = {"ids": np.array(ids), "past": past, "use_cache_branch": np.array([cached])}
        outputs = compiled.run(feed)
        assert_same(outputs, run_reference(model, feed))
        past = outputs[1]
    assert past.shape == (2, 5, 4)


def test_what_onnx_runtimes_optimiser_saves(tmp_path):
    graph = """(float[n, 3, 4, 4] x) => (float[n, 5] y) {
        c = Conv(x, filters)  r = Relu(c)  flat = Flatten(r)  g = Gemm(flat, weight, bias)  h = Tanh(g)
        s = Sigmoid(h)  y = Mul(h, s) }"""
    model = with_weights(parse(graph), filters=(2, 3, 3, 3), weight=(8, 5), bias=(5,))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    optimised = onnx.load(tmp_path / "optimised.onnx")
    assert {"FusedConv", "FusedGemm"} <= {node.op_type for node in optimised.graph.node}
    agree(optimised, {"x": noise(2, 3, 4, 4)}, reference=model)
