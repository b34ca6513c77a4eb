"""The blocks of transformers, for tensors of [batch, tokens, features]."""

import numpy as np
from random_graph_builder import RUNS, fixed, is_fixed, require
from random_network_builder import divisors

LOWEST = np.finfo("f").min


def count_to(g, x, axis):
    size = g.op("Gather", g.op("Shape", x), g.integers(axis))
    return g.op("Range", g.integers(0), size, g.integers(1)), size


def causal_mask(g, query, key):
    (rows, queries), (columns, keys) = count_to(g, query, 2), count_to(g, key, 2)
    latest = g.op("Unsqueeze", g.op("Add", rows, g.op("Sub", keys, queries)), g.integers([1]))
    seen = g.op("LessOrEqual", columns, latest)
    if g.chance(0.2):
        seen = g.op("And", seen, g.op("Greater", columns, g.op("Sub", latest, g.integers(g.randint(1, 40)))))
    return seen


def padding_mask(g, key):
    """Each sample has some tokens, perhaps none, at its start or at its end."""
    step, runs = g.choice([1, 1, -1]), []
    for run in RUNS:
        batch, _, keys, _ = key.runs[run].shape
        runs.append((np.arange(keys)[::step] < g.numbers.integers(0, keys + 1, [batch, 1])).astype(np.int64))
    return g.op("Cast", g.op("Unsqueeze", g.given(runs), g.integers([1, 2])), to=9)


def apply_masks(g, scores, query, key):
    masks = [causal_mask(g, query, key)] * g.chance(0.55) + [padding_mask(g, key)] * g.chance(0.45)
    if len(masks) == 2 and g.chance(0.6):
        masks = [g.op("And", *masks)]
    hidden = g.choice([LOWEST, -np.inf])
    for seen in masks:
        if g.chance(0.5):
            scores = g.op("Where", seen, scores, g.scalar(hidden))
        else:
            scores = g.op("Add", scores, g.op("Where", seen, g.scalar(0), g.scalar(hidden)))
    return scores


def split_heads(g, x, heads):
    return g.transpose(g.reshape(x, 0, 0, heads, x.shape[2][0] // heads), 0, 2, 1, 3)


def rotate(g, x):
    half = x.shape[3][0] // 2
    places = g.op("Unsqueeze", g.op("Cast", count_to(g, x, 2)[0], to=1), g.integers([1]))
    angles = g.op("Mul", places, g.floats([x.shape[3][0]], 0.1))
    turned = g.layer("Concat", g.op("Neg", g.slice(x, 3, half, 2**40)), g.slice(x, 3, 0, half), axis=3)
    return g.layer("Add", g.op("Mul", x, g.op("Cos", angles)), g.op("Mul", turned, g.op("Sin", angles)))


def remember(g, x, past):
    cache = g.input([*x.shape[:2], past, x.shape[3]])
    present = g.op("Concat", cache, x, axis=2)
    g.outputs.append(present)
    if not is_fixed(past) and past not in x.shape:
        g.states[cache] = present
    return present


def repeat_heads(g, x, times):
    heads, depth = x.shape[1][0], x.shape[3][0]
    copies = g.op("Expand", g.op("Unsqueeze", x, g.integers([2])), g.integers([1, 1, times, 1, 1]))
    return g.reshape(copies, (x, 0), heads * times, (x, 2), depth)


def project(g, x, source, sizes):
    if source is x and g.chance(0.3):
        return g.split(g.linear(x, sum(sizes)), 2, *sizes)
    bias = g.choice([0, 0.5, 1])
    return [g.linear(y, size, bias) for y, size in zip((x, source, source), sizes, strict=True)]


def attention(g, x):
    heads, depth = g.choice([1, 2, 3, 4, 6]), g.choice([g.randint(2, 40), 16, 32, 64, 80])
    shared, width = g.choice([heads, g.choice(divisors(heads))]), g.choice([depth] * 3 + [g.randint(1, 70)])
    source = g.input([x.shape[0], tokens(g), *fixed(g.width())]) if g.chance(0.2) else x
    parts = project(g, x, source, [heads * depth, shared * depth, shared * width])
    query, key, value = (split_heads(g, y, n) for y, n in zip(parts, (heads, shared, shared), strict=True))
    if g.chance(0.25):
        query, key = rotate(g, query), rotate(g, key)
    if g.chance(0.4):
        past = g.choice([tokens(g), (0, g.randint(1, 200))])
        key, value = remember(g, key, past), remember(g, value, past)
    if shared < heads and (shared > 1 or g.chance(0.5)):
        key, value = repeat_heads(g, key, heads // shared), repeat_heads(g, value, heads // shared)
    require(max(x.shape[0]) * heads * max(query.shape[2]) * max(key.shape[2]) < 4 * g.most_elements)

    early, scale = g.chance(0.4), g.scalar(depth**-0.5)
    scores = g.layer("MatMul", g.op("Mul", query, scale) if early else query, g.transpose(key, 0, 1, 3, 2))
    scores = scores if early else g.op("Mul", scores, scale)
    if g.chance(0.1):
        scores = g.op("Mul", g.op("Tanh", scores), g.scalar(3))
    weights = g.op("Softmax", apply_masks(g, scores, query, key), axis=-1)
    if g.chance(0.2) or not weights.everywhere(np.isfinite):
        weights = g.op("Where", g.op("IsNaN", weights), g.scalar(0), weights)
    mixed = g.transpose(g.layer("MatMul", g.expose(weights), value), 0, 2, 1, 3)
    return g.layer("Add", x, g.linear(g.reshape(mixed, 0, 0, heads * width), x.shape[2][0]))


def feed_forward(g, x):
    y, hidden = g.layer_norm(x), g.choice([g.width(), g.randint(100, 500)])
    inner = g.activate(g.linear(y, hidden))
    if g.chance(0.5):
        inner = g.layer("Mul", inner, g.linear(y, hidden))
    return g.layer("Add", x, g.linear(inner, x.shape[2][0]))


def projections(g, x):
    """Several products of one input, which finish alike or do not."""
    bias, parts = g.choice([0, 0.5, 1]), []
    finish = g.choice([lambda y: y, lambda y: g.layer("Relu", y), g.activate])
    for _ in range(g.choice([2, 2, 3, 4, 10])):
        part = finish(g.linear(x, g.width(), bias))
        parts.append(g.layer("Mul", part, g.scalar(g.choice([0.5, -1.5]))) if g.chance(0.3) else part)
    return g.layer("Concat", *g.sample(parts, len(parts)), axis=2)


def add_tokens(g, x):
    shape = g.op("Concat", g.op("Shape", x, end=1), g.integers([1, 1]), axis=0)
    extra = g.op("Expand", g.floats([1, g.randint(1, 3), x.shape[2][0]]), shape)
    return g.layer("Concat", *g.sample([extra, x], 2), axis=1)


def convolve_tokens(g, x):
    features = x.shape[2][0]
    y = g.conv(g.transpose(x, 0, 2, 1), features, g.choice([3, 4, 15]), group=g.choice(divisors(features)))
    return g.layer("Add", x, g.transpose(g.activate(y), 0, 2, 1))


def normalize(g, x):
    return g.layer_norm(x)


BLOCKS = {attention: 10, feed_forward: 3, projections: 2, add_tokens: 1, convolve_tokens: 1, normalize: 2}


def tokens(g):
    most = g.choice([1, 4, 9, 40, 140, 140, 600])
    return g.choice([(1, g.randint(1, most)), g.length(1, most, True), g.length(1, most, False)])


def sequence(g):
    return g.input([g.batch(), tokens(g), *fixed(g.width())])


def last_token(g, x):
    return g.linear(g.layer("Gather", x, g.integers(-1), axis=1), g.randint(1, 300))


def average(g, x):
    return g.op("ReduceMean", x, g.integers([1]))


HEADS = [last_token, average]
