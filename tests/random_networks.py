"""Seeded random networks: a few blocks of a convolutional network or a transformer, and perhaps a head."""

import random_attention_blocks as transformers
import random_vision_blocks as vision
from random_graph_builder import require
from random_graphs import STEPS
from random_network_builder import NetworkBuilder, channels


def attend_to_pixels(g, x):
    require(x.everywhere(lambda a: a[0, 0].size < 700))
    tokens = g.transpose(g.reshape(x, 0, channels(x), -1), 0, 2, 1)
    tokens = g.choice([transformers.attention, transformers.feed_forward])(g, tokens)
    return g.op("Reshape", g.transpose(tokens, 0, 2, 1), g.op("Shape", x))


def add_side_branch(g):
    """Gives an inner tensor more readers, of the kinds that the small random graphs have."""
    layers = [x for x in g.layers if x.is_tame()]
    g.values = g.sample(layers, min(3, len(layers)))
    first, wanted = len(g.values), g.randint(1, 3)
    for _ in range(20):
        if 0 < len(g.values) < first + wanted:
            g.attempt(g.choices(list(STEPS), list(STEPS.values()))[0], g.values[-1])
    g.outputs += g.values[first:][-1:]


def generate(seed):
    g = NetworkBuilder(seed)
    if g.chance(0.6):
        start = vision.mobile_stem if g.chance(0.25) else vision.image
        blocks, heads = vision.BLOCKS | {attend_to_pixels: 2}, vision.HEADS
    else:
        start, blocks, heads = transformers.sequence, transformers.BLOCKS, transformers.HEADS
    while not g.values:
        g.attempt(start)
    wanted = g.randint(2, 4)
    while len(g.values) < wanted:
        g.attempt(g.choices(list(blocks), list(blocks.values()))[0], g.values[-1])
    if g.chance(0.3):
        g.attempt(g.choice(heads), g.values[-1])
    g.outputs.append(g.values[-1])
    g.steady = set(g.outputs)
    for _ in range(g.choice([0, 0, 1, 3])):
        add_side_branch(g)
    inputs = [x for x, _ in g.inputs]
    g.outputs = [x for x in dict.fromkeys(g.outputs) if x not in inputs]
    # An empty state takes its other sizes from inputs, by their names.
    named = all(None not in labels for _, labels in g.inputs)
    g.states = {past: present for past, present in g.states.items() if past in inputs and named}
    return g
