"""Writing, compiling and comparing small ONNX models, for the tests of the frontend."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import nnc
import nnc.backend


def parse(graph, opset=21, imports="", functions=""):
    """A model from ONNX's own text form, starting at the graph's inputs."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}{imports}]>'
    return onnx.parser.parse_model(f"{header} test {graph} {functions}")


def run(model, feed, **options):
    return nnc.backend.prepare(model, **options).run(feed)


def run_reference(model, feed):
    """ONNX Runtime, with its optimiser off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def assert_same(outputs, expected):
    assert len(outputs) == len(expected)
    for output, wanted in zip(outputs, expected, strict=True):
        assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(output, wanted)
        else:
            tolerance = {2: 2e-3, 4: 2e-5, 8: 1e-7}.get(wanted.dtype.itemsize, 0)
            np.testing.assert_allclose(output.astype("d"), wanted.astype("d"), tolerance, tolerance / 4)


def declare(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def node_model(operator, inputs, ways, opset=21, outputs=1, **attributes):
    """A model and its feed, with a copy of one node for each way that its inputs can arrive.

    "fixed": the first is an input and the rest are constants. "dynamic": the same, with sizes left open.
    "late": all are inputs. An operator outside the default domain is written "com.microsoft.Gelu".
    """
    domain, _, operator = operator.rpartition(".")
    graph, feed = onnx.GraphProto(name="test"), {}
    for way in ways:
        names = ["" if value is None else f"{way}{k}" for k, value in enumerate(inputs)]
        for k, (name, value) in enumerate(zip(names, inputs, strict=True)):
            if name and (k == 0 or way == "late"):
                feed[name] = np.asarray(value)
                shape = [None if way == "dynamic" else size for size in feed[name].shape]
                graph.input.append(declare(name, feed[name], shape))
            elif name:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        results = [f"{way}_result{k}" for k in range(outputs)]
        graph.node.append(helper.make_node(operator, names, results, "subject", domain=domain, **attributes))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    opsets = [helper.make_opsetid(*pair) for pair in {domain: 1, "": opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def check(operator, *inputs, expected=None, ways=("fixed", "dynamic", "late"), **node):
    """Compares one node, however its inputs arrive, with `expected` or else with ONNX Runtime."""
    if expected is None:
        expected = run_reference(*node_model(operator, inputs, ["late"], **node))
    else:
        expected = [np.asarray(expected)]
    assert_same(run(*node_model(operator, inputs, ways, **node)), expected * len(ways))


def refusal(model, feed=None, **options):
    """The message with which compiling, or running on `feed`, fails."""
    try:
        prepared = nnc.backend.prepare(model, **options)
        if feed is not None:
            prepared.run(feed)
    except nnc.Error as error:
        return str(error)
    raise AssertionError("the model was accepted")
