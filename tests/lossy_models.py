"""Small models whose layers differ in how well they take rounding, and a terminal to compile them on."""

import contextlib
import os
import pty
import subprocess

import numpy as np
from onnx import numpy_helper
from onnx_models import parse

WIDTH, CLASSES = 64, 16
LAYERS = ["first", "touchy", "third", "last"]


def on_a_terminal(command):
    """All that a command shows there, progress bars included."""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def model_of(text, **weights):
    """Each node is named after its first output."""
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def classifier(batch="batch"):
    """The layer `touchy` has huge weights for a unit that is always zero, which coarsen all its others."""
    w1, w2, w3 = (noise(WIDTH, WIDTH, seed=seed) / 6 for seed in range(3))
    w1[:, 0], w2[0] = 0, np.resize([220, -220], WIDTH)  # more than balancing the rows can make up for
    text = f"""(float[{batch}, {WIDTH}] x) => (float[{batch}, {CLASSES}] last) {{
        first = MatMul(x, w1)
        a = Relu(first)
        touchy = MatMul(a, w2)
        b = Relu(touchy)
        third = MatMul(b, w3)
        c = Relu(third)
        last = MatMul(c, w4)
    }}"""
    return model_of(text, w1=w1, w2=w2, w3=w3, w4=noise(WIDTH, CLASSES) / 8)


def embedding():
    """Each row of the table has a huge element that nothing reads, which coarsens the others."""
    table, w1 = noise(100, WIDTH), noise(WIDTH, WIDTH) / 8
    table[:, 0], w1[0] = 30, 0
    text = f"""(int64[batch] ids) => (float[batch, {CLASSES}] last) {{
        lookup = Gather(table, ids)
        first = MatMul(lookup, w1)
        a = Relu(first)
        last = MatMul(a, w2)
    }}"""
    return model_of(text, table=table, w1=w1, w2=noise(WIDTH, CLASSES))


def recurrent():
    """A layer inside a loop, and an output that can be a state."""
    row = f"float[1, {WIDTH}]"
    text = f"""({row} x, {row} past) => (float[1, {CLASSES}] last, {row} present)
        <int64 turns = {{3}}> {{
        start = Add(x, past)
        present = Loop(turns, "", start) <body = step (int64 i, bool go, {row} h) => (bool on, {row} next) {{
            [inner] product = MatMul(h, w1)
            next = Tanh(product)
            on = Identity(go)
        }}>
        last = MatMul(present, w2)
    }}"""
    return model_of(text, w1=noise(WIDTH, WIDTH) ** 3 / 24, w2=noise(WIDTH, CLASSES))


def two_inputs():
    text = f"""(float[batch, {WIDTH}] x, int64[batch] ids) => (float[batch, {CLASSES}] y) {{
        row = Gather(table, ids)
        sum = Add(x, row)
        y = MatMul(sum, w)
    }}"""
    return model_of(text, table=noise(10, WIDTH), w=noise(WIDTH, CLASSES))
