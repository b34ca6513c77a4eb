"""Compares -O2, -O0 and ONNX Runtime on random graphs: 300 of them, or 20,000 with NNC_TEST_FULL=1.

As a command, it runs a range of seeds and can save the graphs that fail:

    python tests/test_random_graphs.py 5000 6000 --save failures
"""

import os
import sys

import conftest  # noqa: F401 (finds the build when this file is run as a command)
import numpy as np
import onnx
import pytest
from random_graph_builder import RUNS, combine, parse_arguments
from random_graphs import generate

import nnc
import nnc.backend

COUNT = 20_000 if os.environ.get("NNC_TEST_FULL") else 300
# Starting the compiler costs more than a small graph does, so graphs share a model.
BATCH = 20
TOLERANCE = 1e-4


def mismatch(output, expected, exact):
    if (output.dtype, output.shape) != (expected.dtype, expected.shape):
        return f"is {output.dtype}{list(output.shape)}, not {expected.dtype}{list(expected.shape)}"
    right = output == expected if exact else np.isclose(output, expected, TOLERANCE, TOLERANCE)
    if right.all():
        return None
    first = tuple(np.argwhere(~right)[0].tolist())
    return f"has {np.sum(~right)} of {right.size} wrong: {output[first]} at {first}, not {expected[first]}"


def differences(graphs, level):
    """Maps the seed of each graph that nnc gets wrong to what is wrong."""
    model, feeds = combine(graphs.values())
    try:
        prepared = nnc.backend.prepare(model, O=level, threads=2)
        results = [iter(prepared.run(feed)) for feed in feeds]
    except nnc.Error as error:
        found = {}
        if len(graphs) > 1:
            items = list(graphs.items())
            for half in (items[::2], items[1::2]):
                found |= differences(dict(half), level)
        return found or dict.fromkeys(graphs, f"-O{level}: {error}")
    return {
        seed: f"-O{level}, run {run}: {x.name} {problem}"
        for seed, graph in graphs.items()
        for x in graph.outputs
        for run in RUNS
        if (problem := mismatch(next(results[run]), x.runs[run], x.exact))
    }


def failures(seeds):
    graphs = {seed: generate(seed) for seed in seeds}
    return differences(graphs, 2) | differences(graphs, 0)


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_graphs(build, first):
    assert failures(range(first, first + BATCH)) == {}


def test_a_seed_fixes_its_graph():
    assert combine([generate(7)])[0] == combine([generate(7)])[0] != combine([generate(8)])[0]


def save(seed, folder):
    """Writes SEED.onnx, and the inputs and expected outputs of each run."""
    graph = generate(seed)
    model, feeds = combine([graph])
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / f"{seed}.onnx")
    for run in RUNS:
        np.savez(folder / f"{seed}-inputs{run}.npz", **feeds[run])
        np.savez(folder / f"{seed}-expected{run}.npz", **{x.name: x.runs[run] for x in graph.outputs})


def main():
    seeds, folder = parse_arguments("graphs")
    failed = 0
    for start in range(0, len(seeds), BATCH):
        for seed, problem in sorted(failures(seeds[start : start + BATCH]).items()):
            print(f"seed {seed}: {problem}", flush=True)
            failed += 1
            if folder:
                save(seed, folder)
    print(f"{len(seeds) - failed} of {len(seeds)} graphs agree, from seed {seeds.start}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
