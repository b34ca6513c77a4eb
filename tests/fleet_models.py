"""Models for tests of other processors, and of serving."""

import numpy as np
from lossy_models import model_of, noise

TOKENS = 50


def convolutional(batch=1):
    """It has Winograd, strided, depthwise and pointwise layers, with channels that fill no panel."""
    text = f"""(float[{batch}, 3, 20, 20] x) => (float[{batch}, 10] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, w1)  b = Relu(a)
        c = Conv<pads = [1, 1, 1, 1]>(b, w2)  d = Relu(c)
        e = Conv<strides = [2, 2]>(d, w3)  f = Relu(e)
        g = Conv<pads = [1, 1, 1, 1], group = 112>(f, w4)
        h = Conv(g, w5)  i = GlobalAveragePool(h)  j = Flatten(i)  y = MatMul(j, w6)
    }}"""
    shapes = (40, 3, 3, 3), (80, 40, 3, 3), (112, 80, 3, 3), (112, 1, 3, 3), (200, 112, 1, 1)
    weights = {
        f"w{i + 1}": noise(*shape) / np.float32(np.prod(shape[1:]) ** 0.5) for i, shape in enumerate(shapes)
    }
    return model_of(text, **weights, w6=noise(200, 10)), {"x": noise(1, 3, 20, 20)}


def transformer(tokens=9):
    text = f"""(int64[1, {tokens}] ids) => (float[1, {tokens}, 80] y) {{
        x = Gather(table, ids)  n = LayerNormalization(x, gain)
        q = MatMul(n, wq)  k = MatMul(n, wk)  v = MatMul(n, wv)  t = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, t)  weights = Softmax(scores)  mixed = MatMul(weights, v)  r = Add(x, mixed)
        up = MatMul(r, w1)  g = Gelu(up)  down = MatMul(g, w2)  y = Add(r, down)
    }}"""
    square = {name: noise(80, 80, seed=seed) / 20 for seed, name in enumerate(["wq", "wk", "wv"])}
    model = model_of(
        text, table=noise(TOKENS, 80), gain=noise(80), w1=noise(80, 336) / 9, w2=noise(336, 80) / 18, **square
    )
    return model, {"ids": np.arange(9)[None] * 5}


def tagger():
    """Each token's output depends on that token alone."""
    text = """(int64[batch, seq] ids) => (float[batch, seq, 32] tags) {
        x = Gather(table, ids)  a = MatMul(x, w1)  b = Relu(a)  tags = MatMul(b, w2)
    }"""
    return model_of(text, table=noise(TOKENS, 64), w1=noise(64, 256) / 8, w2=noise(256, 32) / 16)


def error_of(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)
