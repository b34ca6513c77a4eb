"""Models as exporters write them, the options that change their inputs and outputs, and bad files."""

import io
import pickle
import re
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import assert_same, parse, refusal, run

import nnc
import nnc.backend

X = np.float32([1, -2])
WEIGHTS = np.float32([10, 20])
LOCAL = ', "local" : 1'


@pytest.fixture
def load(tmp_path):
    def compile_and_load(model, **options):
        nnc.compile(model, tmp_path / "model.so", **options)
        return nnc.load(tmp_path / "model.so")

    return compile_and_load


def shapes(ports):
    return {port.name: port.shape for port in ports}


def adder(weights=None):
    model = parse("(float[2] x) => (float[2] y) {y = Add(x, w)}")
    model.graph.initializer.append(weights or numpy_helper.from_array(WEIGHTS, "w"))
    return model


def constant_model(tensor):
    model = parse("() => (float[] w) {}", opset=25)
    is_dense = isinstance(tensor, TensorProto)
    (model.graph.initializer if is_dense else model.graph.sparse_initializer).append(tensor)
    return model


def function(name, body, attributes=""):
    return f'<domain: "local", opset_import: ["" : 21{LOCAL}]> {name} {attributes} {body}'


# Ordinary files.


def test_nodes_may_be_unsorted_and_declared_shapes_stale():
    model = parse("(float[2] x) => (int64[7, 7] y) <float[9] a> {y = Mul(a, b)  b = Neg(a)  a = Abs(x)}")
    assert_same(run(model, [X]), [np.float32([-1, -4])])


def test_outputs_without_a_node_of_their_own(load):
    graph = "(float[2] x) => (float[2] x, float[] y, float[] y, float[1] c) <float[1] c = {7}> {y = Neg(x)}"
    assert_same(load(parse(graph)).run(None, {"x": X}), [X, -X, -X, np.float32([7])])


def test_names_are_any_text(load):
    names = ["/a/b.c::0", "12", "x:0", "x_0", 'é "=,*{}']
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in names]
    model = parse("() => (float[] y) {}")
    model.graph.input.extend(inputs)
    model.graph.node.append(helper.make_node("Concat", names, ["y"], axis=0, name="%s{}"))
    feed = {name: X * k for k, name in enumerate(names)}
    assert_same(load(model).run(None, feed), [np.concatenate(list(feed.values()))])
    assert load(model, shape={names[4]: [5]}).get_inputs()[4].shape == [5]


def test_domains_and_opsets():
    model = parse(
        "(float[1, 2, 2] x) => (float[] y) {y = Softmax(x)}", 11, ', "ai.onnx.ml" : 99, "ai.onnx" : 13'
    )
    model.graph.node[0].domain = "ai.onnx"
    assert_same(run(model, [np.zeros((1, 2, 2), "f")]), [np.full((1, 2, 2), 0.5, "f")])


def test_an_attribute_without_a_value_is_zero():
    model = parse("(float[2] x) => (float[] y) {y = LeakyRelu<alpha = 5.0>(x)}")
    model.graph.node[0].attribute[0].ClearField("f")
    assert_same(run(model, [X]), [np.float32([1, 0])])


def test_weights_as_constant_nodes():
    model = parse("""(float[2] x) => (float[] y, int64[] k)
        {w = Constant<value = float[2] {10, 20}>()  v = Identity(w)  s = Constant<value_floats = [2.0]>()
         t = Constant<value_float = 1.0>()  z = Sum(x, v, s, t)  shape = Constant<value_ints = [2, 1]>()
         y = Reshape(z, shape)  k = Constant<value_int = -3>()}""")
    assert_same(run(model, [X]), [np.float32([[14], [21]]), np.array(-3)])


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHiIlLefd", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint2],
)
def test_typed_fields_and_raw_data(dtype, raw):
    array = np.array([3, 0, -2, 1, 2]).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", element, [5], array)
    assert_same(run(constant_model(tensor), []), [array])


def test_any_byte_but_zero_is_true():
    model = parse("() => (int32[] y) {y = Cast<to = 6>(w)}")
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.BOOL, [3], b"\0\2\xff", raw=True))
    assert_same(run(model, []), [np.int32([0, 1, 1])])


def sparse(indices):
    values = numpy_helper.from_array(WEIGHTS, "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 2])


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializers(indices):
    assert_same(run(constant_model(sparse(indices)), []), [np.float32([[0, 10], [20, 0]])])


def test_an_initializer_that_is_listed_as_an_input_is_a_constant(load):
    model = adder()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    assert shapes(load(model).get_inputs()) == {"x": [2]}
    assert "constant" in refusal(model, {"x": X, "w": X})
    assert_same(run(model, [X], const={"w": [1, 1]}), [X + 1])


def test_functions_pass_attributes_and_absent_inputs():
    leaky = function(
        "Leaky", "(a, top) => (b) {t = LeakyRelu<alpha: float = @k>(a)  b = Clip(t, , top)}", "<k>"
    )
    twice = function(
        "Twice",
        "(x) => (y) {t = local.Leaky<k: float = @slope>(x)  y = local.Leaky<k: float = @unset>(t)}",
        "<slope: float = 3.0, unset>",
    )
    graph = "(float[2] x) => (float[] y, float[] t) {y = local.Twice<slope = 50.0>(x)  t = local.Twice(x)}"
    outputs = run(parse(graph, imports=LOCAL, functions=leaky + twice), [X])
    assert_same(outputs, [np.float32([1, -1]), np.float32([1, -0.06])])


def test_metadata_is_kept(load):
    model = adder()
    helper.set_model_props(model, {"labels": "cat\ndog", "binary": "a\0b"})
    assert load(model).metadata == {"labels": "cat\ndog", "binary": "a\\x00b"}


# Dimensions and options.

PAIR = "(float[n, 2] a, float[n, 2] b) => (float[rows, 2] y) {y = Concat<axis = 0>(a, b)}"


def test_axes_that_share_a_name_are_equal(load):
    feed = {"a": np.zeros((1, 2), "f"), "b": np.zeros((3, 2), "f")}
    assert shapes(load(parse(PAIR)).get_outputs()) == {"y": ["rows", 2]}
    assert "--shape" in refusal(parse(PAIR), feed)
    assert run(parse(PAIR), feed, shape={"b": ["m", 2]})[0].shape == (4, 2)


@pytest.mark.parametrize("unknown", ["", "?", "*", "None", -1, 0])
def test_unknown_sizes_are_each_their_own(unknown):
    model = parse(PAIR)
    model.producer_name = "PaddlePaddle"
    for port in model.graph.input:
        axis = port.type.tensor_type.shape.dim[0]
        setattr(axis, "dim_param" if isinstance(unknown, str) else "dim_value", unknown)
    assert run(model, [np.zeros((1, 2), "f"), np.zeros((3, 2), "f")])[0].shape == (4, 2)


def test_zero_is_a_real_size_and_arithmetic_only_a_label(load):
    model = parse("(float[0, n, m] x) => (float[] y) {y = Neg(x)}")
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "n + 1"
    loaded = load(model)
    assert shapes(loaded.get_inputs()) == {"x": [0, "n", "n + 1"]}
    assert loaded.run(None, {"x": np.zeros((0, 2, 7), "f")})[0].shape == (0, 2, 7)


def test_an_input_without_a_rank_needs_a_shape(load):
    model = parse("(float[] x) => (float[] y) {y = Neg(x)}")
    assert "--shape" in refusal(model)
    assert shapes(load(model, shape={"x": [1, "h", None]}).get_inputs()) == {"x": [1, "h", "x_dim2"]}


def test_dimensions_can_be_pinned_and_bounded(load):
    assert shapes(load(parse(PAIR), dim={"n": 3}).get_outputs()) == {"y": [6, 2]}
    four = [np.zeros((4, 2), "f")] * 2
    assert run(parse(PAIR), four, dim={"n": (1, 4)})[0].shape == (8, 2)
    assert "3" in refusal(parse(PAIR), four, dim={"n": (1, 3)})


def test_constants_take_the_shape_of_their_input(load):
    for value in ([1, 2, 3, 4], np.float64([[1, 2], [3, 4]])):
        loaded = load(parse(PAIR), const={"a": value})
        assert shapes(loaded.get_inputs()) == {"b": [2, 2]}
        assert_same(
            loaded.run(None, {"b": np.eye(2, dtype="f")}), [np.float32([[1, 2], [3, 4], [1, 0], [0, 1]])]
        )
    assert_same(run(adder(), [], const={"x": 5}), [WEIGHTS + 5])


def test_kept_outputs_leave_other_nodes_behind(load):
    model = parse("(float[2] x) => (float[] y) {step1 = Neg(x)  step2 = Relu(step1)  y = Unheard(step2)}")
    loaded = load(model, keep_output=["step2", "st*p*"])
    assert [port.name for port in loaded.get_outputs()] == ["step2", "step1"]
    assert_same(loaded.run(None, {"x": X}), [np.float32([0, 2]), -X])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "c=1,2"}, "no input 'c'; it has 'a', 'b'"),
        ({"shape": "a"}, "takes NAME="),
        ({"shape": "a=1"}, "rank 2, not 1"),
        ({"shape": "a=-3,2"}, "'-3' is not a size"),
        ({"dim": "batch=1"}, "no dimension 'batch'; it has 'n'"),
        ({"dim": "n=5..2"}, "lower bound"),
        ({"dim": "n=many"}, "'many' is not a size"),
        ({"const": "a=1,2,3"}, "3 values do not fill"),
        ({"const": "a=1,x"}, "'x' is not a value of type f32"),
        ({"const": {"a": np.zeros((1, 3), "f")}}, "axis 1 does not fit"),
        ({"const": {"a": np.zeros((1, 2), "i")}}, "holds i32"),
        ({"keep_output": "z*"}, "matches no value"),
    ],
)
def test_bad_options(options, message):
    assert message in refusal(parse(PAIR), **options)


# External data.


def external(folder, location="weights.bin", **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "Model é.ONNX").write_bytes(adder(tensor).SerializeToString())
    return folder / "Model é.ONNX"


@pytest.mark.parametrize("location", ["data/W é", "./data//W é", "other/../data/W é"])
def test_external_data_may_be_unaligned_and_have_no_length(tmp_path, location):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/W é").write_bytes(b"abc" + WEIGHTS.tobytes() + b"more")
    assert_same(run(external(tmp_path, location, offset=3), [X]), [X + WEIGHTS])


def test_external_data_may_lie_past_4_gigabytes(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.seek(2**32 + 1)
        file.write(WEIGHTS.tobytes())
    assert_same(run(external(tmp_path, offset=2**32 + 1), [X]), [X + WEIGHTS])


def test_attribute_tensors_may_be_external(tmp_path):
    model = parse("(float[2] x) => (float[] y) {y = Add(x, w)}")
    model.graph.node.append(
        helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(WEIGHTS, "v"))
    )
    how = {"size_threshold": 0, "convert_attribute": True, "all_tensors_to_one_file": False}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **how)
    assert (tmp_path / "v").exists()
    assert_same(run(tmp_path / "model.onnx", [X]), [X + WEIGHTS])


def test_model_and_data_may_be_links_into_another_folder(tmp_path):
    model = external(tmp_path / "blobs")
    (tmp_path / "blobs/1f3a").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(model)
    (tmp_path / "snapshot/weights.bin").symlink_to("../blobs/1f3a")
    assert_same(run(tmp_path / "snapshot/model.onnx", [X]), [X + WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "missing.*gone.bin"),
        ({"offset": 1}, "weights.bin is too short"),
        ({"offset": 2**63 - 1}, "too short"),
        ({"offset": -4}, "not a number of bytes"),
        ({"length": 4}, "4 bytes"),
        ({"location": "../weights.bin"}, "outside the model's folder"),
        ({"location": "a/../../weights.bin"}, "outside the model's folder"),
        ({"location": ""}, "no file name"),
        ({"location": "pointer"}, "Git LFS pointer"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    model = external(tmp_path / "model", **entries)
    for folder in (tmp_path, model.parent):
        (folder / "weights.bin").write_bytes(WEIGHTS.tobytes())
    (model.parent / "pointer").write_bytes(LFS_POINTER)
    assert re.search(f"tensor 'w'.*{message}", refusal(model))


def test_external_data_may_not_have_an_absolute_path(tmp_path):
    (tmp_path / "weights.bin").write_bytes(WEIGHTS.tobytes())
    assert "absolute" in refusal(external(tmp_path, tmp_path / "weights.bin"))


# Bad files.


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, b"data")
    return buffer.getvalue()


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
WRONG_FILES = {
    "empty": b"",
    "truncated": adder().SerializeToString()[:30],
    "Git LFS": LFS_POINTER,
    "HTML": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
    "PyTorch checkpoint.*torch.onnx.export": zipped("archive/data.pkl"),
    "pickle.*PyTorch": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2),
    "TensorRT": b"ftrt" + bytes(20),
    "OpenVINO": b'<?xml version="1.0"?>\n<net name="m" version="11">\n<layers>',
    "Core ML": b"\x08\x04\x12\x02\x0a\x00\xa2\x1f\x02\x0a\x00",
    "TFLite.*tf2onnx": b"\x1c\0\0\0TFL3" + bytes(20),
    "GGUF": b"GGUF\3\0\0\0" + bytes(20),
    "safetensors": (8).to_bytes(8, "little") + b'{"a": 1}',
    r"\.ort": b"\x14\0\0\0ORTM" + bytes(20),
    "damaged near byte": b"\x08\x08\x3a\x02\x0f\x00",
    "NUL": adder().SerializeToString().replace(b"Add", b"A\0d"),
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_wrong_files_are_named_for_what_they_are(cli, tmp_path, message):
    (tmp_path / "model.onnx").write_bytes(WRONG_FILES[message])
    done = cli("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.so", status=1)
    assert re.search(f"model.onnx: .*{message}", done.stderr)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Neg(b)  b = Neg(a)  y = Neg(b)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("x = Neg(y)  y = Constant<value_int = 1>()", "'x' is defined twice"),
        ("y = Add(x, z)", "'z', which is never defined"),
        ("z = Neg(x)", "'y' is never defined"),
        ("z, y = Neg(x)", "cannot give output 1"),
    ],
)
def test_bad_graphs(nodes, message):
    assert message in refusal(parse(f"(float[2] x) => (float[] y) {{{nodes}}}"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "8 bytes of data, but its shape and type need 12"),
        ({"dims": [1], "float_data": [1, 2]}, "8 bytes of data"),
        ({"dims": [2**32, 2**32]}, "overflows"),
        ({"dims": [-2]}, "negative"),
        ({"dims": [1] * 17, "float_data": [1]}, "rank is 17, and the limit is 16"),
        ({"data_type": TensorProto.STRING}, "strings"),
        ({"data_type": 63}, "not an element type"),
    ],
)
def test_bad_tensors(fields, message):
    error = refusal(adder(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})))
    assert "tensor 'w'" in error and message in error


def test_bad_sparse_tensors():
    assert "index 4 is out of range" in refusal(constant_model(sparse([1, 4])))
    assert "do not match" in refusal(constant_model(sparse([1, 2, 3])))


def test_all_unsupported_operators_are_listed_with_counts():
    graph = """(float[2] x) => (float[] y) {a = Foo(x)  b = Foo(a)  c = other.Relu(b)  d = local.F(c)
        y = Bar(d) <body = inner() => (float[] z) {z = Baz(a)}>}"""
    error = refusal(parse(graph, imports=LOCAL, functions=function("F", "(p) => (q) {q = Foo(p)}")))
    for line in ("Foo (3 nodes)", "other.Relu (1 node)", "Bar (1 node)", "Baz (1 node)"):
        assert line in error


def test_an_opset_from_the_future():
    assert "Neg of opset 99, newer than" in refusal(parse("(float[2] x) => (float[] y) {y = Neg(x)}", 99))


def calls(count, body):
    functions = [function(f"F{k}", body.replace("NEXT", f"local.F{k + 1}")) for k in range(count)]
    functions.append(function(f"F{count}", "(x) => (y) {y = Neg(x)}"))
    return parse("(float[2] x) => (float[] y) {y = local.F0(x)}", imports=LOCAL, functions="".join(functions))


def test_functions_have_limits():
    assert_same(run(calls(63, "(x) => (y) {y = NEXT(x)}"), [X]), [-X])
    assert "more than 64 deep" in refusal(calls(64, "(x) => (y) {y = NEXT(x)}"))
    assert "more than 5000000 nodes" in refusal(calls(40, "(x) => (y) {t = NEXT(x)  y = NEXT(t)}"))
    assert "'F0' calls itself" in refusal(calls(1, "(x) => (y) {y = local.F0(x)}"))


def field(number, contents):
    """A protobuf field of bytes, since the protobuf package refuses to nest deeply."""
    size = len(contents)
    return bytes([number << 3 | 2, size & 0x7F | 0x80, size >> 7 & 0x7F | 0x80, size >> 14]) + contents


def test_ranks_have_a_limit():
    graph = "(float[{}] x) => (float[] y) <int64[1] zero = {{0}}> {{y = Unsqueeze(x, zero)}}"
    fifteen, *too_many = (parse(graph.format(",".join("1" * rank))) for rank in (15, 16, 17))
    assert run(fifteen, [np.ones([1] * 15, "f")])[0].ndim == 16
    for model in too_many:
        assert re.search("limit.* 16|16.* limit", refusal(model))


def test_a_very_long_new_shape_is_refused_for_its_rank():
    model = parse("(float[2] x, int64[50000] shape) => (y) { y = Reshape(x, shape) }")
    assert "the rank is 50000" in refusal(model)


def test_a_cache_of_too_low_a_rank_is_refused():
    graph = "(float[1,2,3,4] x, float[4] past) => (y, k, v) { y, k, v = Attention(x, x, x, , past, past) }"
    assert "cannot be joined along axis 2" in refusal(parse(graph, opset=23))


def test_subgraphs_have_a_limit():
    graph = b""
    for _ in range(65):
        graph = field(1, field(5, field(6, graph)))
    assert "more than 64 deep" in refusal(field(7, graph))


def test_nodes_have_a_limit():
    assert "more than 5000000 nodes" in refusal(field(7, b"\x0a\x00" * 1_000_001) * 5)
