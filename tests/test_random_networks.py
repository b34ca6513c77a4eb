"""Compares -O2 with ONNX Runtime on random networks: 32 of them, or 3,000 with NNC_TEST_FULL=1.

Each is compiled for one instruction set, and must give the same bits on one thread and on three. Its inputs
lie against pages that cannot be read. As a command, this runs a range of seeds and can save those that fail:

    python tests/test_random_networks.py 5000 6000 --save failures
"""

import contextlib
import ctypes
import mmap
import multiprocessing
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

import conftest  # noqa: F401 (finds the build when this file is run as a command)
import numpy as np
import onnx
import pytest
from onnx_models import parse, run_reference
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors
from random_graph_builder import RUNS, combine, is_fixed, make_model, parse_arguments
from random_networks import generate

import nnc
import nnc.backend

COUNT = 3000 if os.environ.get("NNC_TEST_FULL") else 32
TOLERANCE = 2e-4  # of an output's largest magnitude
LIBC = ctypes.CDLL(None)


@cache
def runnable_cpus():
    """The oldest has the smallest cache, which brings the most kernels within a small network's reach."""
    cpus = ["native"]
    for cpu in "x86-64", "x86-64-v3":
        try:
            nnc.backend.prepare(parse("(float x) => (y) { y = Neg(x) }"), cpu=cpu)
        except nnc.Error:
            break
        cpus.append(cpu)
    return cpus


def against_a_wall(array, at_end):
    """A copy that ends just before, or begins just after, a page that faults."""
    page, size = mmap.PAGESIZE, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for wall in 0, page + size:
        assert LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + wall), page, 0) == 0
    first = page + (size - array.nbytes) * at_end
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@contextlib.contextmanager
def dirty_memory():
    """Has glibc fill what it allocates with huge floats, since fresh zeros would pass for padding."""
    perturb = -6
    LIBC.mallopt(perturb, 0x80)
    try:
        yield
    finally:
        LIBC.mallopt(perturb, 0)


def in_a_branch(model):
    """Makes the network both sides of an If, whose condition is known only at run time."""
    graph, node = model.graph, onnx.helper.make_node
    names = [output.name for output in graph.output]
    side = onnx.helper.make_graph(graph.node, "side", [], graph.output)
    for texts in (texts for inner in side.node for texts in (inner.input, inner.output)):
        texts[:] = [f"{name}_inside" if name in names else name for name in texts]
    for output in side.output:
        output.name += "_inside"
    nodes = [
        node("ReduceMax", [graph.input[0].name], ["most"], keepdims=0),
        node("IsNaN", ["most"], ["is_odd"]),
        node("If", ["is_odd"], names, then_branch=side, else_branch=side),
    ]
    return make_model(onnx.helper.make_graph(nodes, "outer", graph.input, graph.output, graph.initializer))


def small_feed(g):
    """Inputs whose dynamic sizes are small or even 0, which the network need not accept."""
    sizes = {size: g.choice([0, 1, 1, 2, 3, 5, 8]) for x, _ in g.inputs for size in x.shape}
    return {
        x.name: np.resize(x.runs[1], [size[0] if is_fixed(size) else sizes[size] for size in x.shape])
        for x, _ in g.inputs
    }


def mismatch(output, expected):
    if output.shape != expected.shape:
        return f"is {list(output.shape)}, not {list(expected.shape)}"
    limit = TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=1)
    right = np.isclose(output, expected, 0, limit, equal_nan=True)
    if right.all():
        return None
    first = tuple(np.argwhere(~right)[0].tolist())
    return f"has {np.sum(~right)} of {right.size} wrong: {output[first]} at {first}, not {expected[first]}"


def run(context, states, names, feed):
    """The outputs by name. `states` maps the names of inputs to those of outputs."""
    for past in states:
        context.set_state(past, feed[past])
    ordinary = [name for name in names if name not in states.values()]
    results = context.run(ordinary, {name: array for name, array in feed.items() if name not in states})
    outputs = dict(zip(ordinary, results, strict=True))
    return outputs | {present: context.get_state(past) for past, present in states.items()}


class Trial:
    """The network of a seed, how to compile it, and feeds with their expected outputs."""

    def __init__(self, seed):
        g = generate(seed)
        self.model, self.feeds = combine([g])
        self.names = [x.name for x in g.outputs]
        if g.chance(0.1):
            self.model = in_a_branch(self.model)
        self.expected = [{x.name: x.runs[run] for x in g.outputs} for run in RUNS]
        self.steady = {x.name for x in g.steady}
        self.small = small_feed(g)
        self.states = {past.name: x.name for past, x in g.states.items()} if g.chance(0.5) else {}
        self.options = {"cpu": runnable_cpus()[seed % len(runnable_cpus())], "state": self.states}

    def compare(self, contexts, feed, expected, at_end):
        feed = {name: against_a_wall(array, at_end) for name, array in feed.items()}
        with dirty_memory():
            alone, shared = (run(context, self.states, self.names, feed) for context in contexts)
        for name, wanted in expected.items():
            if problem := mismatch(alone[name], wanted):
                return f"{name} {problem}"
            if alone[name].tobytes() != shared[name].tobytes():
                return f"{name} depends on the number of threads"
        return None

    def compare_small(self, contexts):
        """A refusal will do where a size is 0, or where ONNX Runtime refuses too."""
        expected = {}
        if all(array.size for array in self.small.values()):
            with contextlib.suppress(
                ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException
            ):
                outputs = dict(zip(self.names, run_reference(self.model, self.small), strict=True))
                if all(array.size for array in outputs.values()):
                    expected = {name: array for name, array in outputs.items() if name in self.steady}
        try:
            return self.compare(contexts, self.small, expected, True)
        except nnc.Error as error:
            return str(error) if expected else None

    def problem(self):
        try:
            with tempfile.TemporaryDirectory() as folder:
                nnc.compile(self.model, Path(folder, "model.so"), **self.options)
                contexts = [nnc.load(Path(folder, "model.so"), threads).context() for threads in (1, 3)]
            for run in RUNS:
                if problem := self.compare(contexts, self.feeds[run], self.expected[run], run == 0):
                    return f"run {run}: {problem}"
        except nnc.Error as error:
            return str(error)
        problem = self.compare_small(contexts)
        return problem and f"run 2: {problem}"

    def save(self, stem):
        stem.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, f"{stem}.onnx")
        for run, feed in enumerate([*self.feeds, self.small]):
            np.savez(f"{stem}-inputs{run}.npz", **feed)


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_networks(build, seed):
    assert Trial(seed).problem() is None


def report(seed):
    trial = Trial(seed)
    if problem := trial.problem():
        print(f"seed {seed}, {trial.options}: {problem}", flush=True)
        sys.exit(1)


def main():
    seeds, folder = parse_arguments("networks")
    runnable_cpus()
    failed = 0
    for seed in seeds:
        process = multiprocessing.get_context("fork").Process(target=report, args=[seed])  # It may crash.
        process.start()
        process.join()
        if process.exitcode < 0:
            print(f"seed {seed}: ended by signal {-process.exitcode}", flush=True)
        failed += process.exitcode != 0
        if process.exitcode and folder:
            Trial(seed).save(folder / str(seed))
    print(f"{len(seeds) - failed} of {len(seeds)} networks agree, from seed {seeds.start}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
