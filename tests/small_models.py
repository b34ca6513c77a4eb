"""Small ONNX models for the tests of the command and the Python package."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
W1 = RANDOM.normal(size=(16, 64)).astype(np.float32) / 4
W2 = RANDOM.normal(size=(64, 4)).astype(np.float32) / 8
TABLE = RANDOM.normal(size=(10, 3)).astype(np.float32)


def make(nodes, inputs, outputs, weights=None, opset=21):
    """`inputs` holds (name, type, shape), and `outputs` names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*port) for port in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def mlp():
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["product"]),
        helper.make_node("Relu", ["product"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w2"], ["y"]),
    ]
    model = make(nodes, [("x", TensorProto.FLOAT, ["batch", 16])], ["y"], {"w1": W1, "w2": W2})
    helper.set_model_props(model, {"author": "nobody"})
    return model


def mlp_answer(x):
    return np.maximum(x @ W1, 0) @ W2


def rows(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32)


def lookup():
    """found = TABLE[ids], and masked = ids * mask."""
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["found"], name="embedding"),
        helper.make_node("Mul", ["ids", "mask"], ["masked"]),
    ]
    inputs = [(name, TensorProto.INT64, ["batch", "seq"]) for name in ("ids", "mask")]
    return make(nodes, inputs, ["found", "masked"], {"table": TABLE})


def transpose(dtype, name="x", output="y"):
    """Reverses three dynamic axes, so that every element has to be found and moved."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [helper.make_node("Transpose", [name], [output])]
    return make(nodes, [(name, element, ["a", "b", "c"])], [output])
