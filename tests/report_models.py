"""Small models with named nodes, for the commands that report on them."""

import json

import numpy as np
import onnx
from lossy_models import model_of, noise

WIDTH = 64


def saved(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def report(cli, *arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def perceptron(width=WIDTH, batch="batch", **changed):
    """Three layers, of which the middle one has most of the work."""
    text = f"""(float[{batch}, 16] x) => (float[{batch}, 8] last) {{
        first = MatMul(x, w1)
        a = Relu(first)
        middle = MatMul(a, w2)
        b = Tanh(middle)
        last = MatMul(b, w3)
    }}"""
    weights = {"w1": noise(16, width) / 4, "w2": noise(width, width) / width**0.5, "w3": noise(width, 8)}
    return model_of(text, **weights | changed)


def convolutions():
    """The second is one for Winograd."""
    text = """(float[1, 32, 24, 24] x) => (float[1, 32, 24, 24] last) {
        first = Add(x, x)
        wide = Conv<pads = [1, 1, 1, 1]>(first, w1)
        last = Mul(wide, wide)
    }"""
    return model_of(text, w1=noise(32, 32, 3, 3) / 16)


def chain(blocks):
    """Residual blocks of four nodes."""
    lines = [
        f"p{i} = MatMul(h{i}, w)\n r{i} = Relu(p{i})\n s{i} = Add(r{i}, h{i})\n h{i + 1} = Softmax(s{i})"
        for i in range(blocks)
    ]
    text = f"(float[4, 16] h0) => (float[4, 16] h{blocks}) {{ {chr(10).join(lines)} }}"
    return model_of(text, w=noise(16, 16))


def decoder():
    """A step that appends to two caches."""
    text = """(float[1, 16] x, float[n, 16] past_key, float[n, 16] past_value)
        => (float[1, 16] y, float[m, 16] present_key, float[m, 16] present_value) {
        present_key = Concat<axis = 0>(past_key, x)
        present_value = Concat<axis = 0>(past_value, x)
        keys = Transpose(present_key)
        scores = MatMul(x, keys)
        y = MatMul(scores, present_value)
    }"""
    return model_of(text)


HOSTILE = [
    b"</script><script>document.title='owned'</script>",
    b"<img src=x onerror=\"document.title='owned'\">",
    b"\x1b[2J\x07\r\n\t\xc2\x9b\xe2\x80\xae",
    b"\xff\xfe\xc0'`$(x)%s%n",
]


def hostile_file(folder):
    """Each name holds all of those. Protobuf would refuse to write them, so they are patched in."""
    poison = b"".join(HOSTILE)
    mark = "Q" * len(poison)
    model = perceptron(batch="batch" + mark)
    graph = model.graph
    for named in *graph.input, *graph.output, *graph.initializer, *graph.node:
        named.name += mark
    for node in graph.node:
        node.input[:], node.output[:] = [n + mark for n in node.input], [n + mark for n in node.output]
    model.producer_name = mark
    onnx.helper.set_model_props(model, {mark: mark})
    path = folder / "hostile.onnx"
    path.write_bytes(model.SerializeToString().replace(mark.encode(), poison))
    return path


def sample(folder, name="x.npy", *shape):
    np.save(folder / name, noise(*shape or (3, 16), seed=7))
    return folder / name
