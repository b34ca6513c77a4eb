"""Writes the files that test_released.py loads, for the format that this build has. Run it once for each new
format, and never again for one that has been released:

    python tests/released/make.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from conftest import BUILD
from lossy_models import model_of, noise
from onnx_models import run_reference

import nnc

TEXT = """(int64[1, 5] ids, float[n, 24] past) => (float[1, 5, 24] y, float[m, 24] present)
    <int64[1] zero = {0}> {
    x = Gather(table, ids)  a = MatMul(x, w)  b = Tanh(a)  row = ReduceMean<keepdims = 0>(b, one)
    present = Concat<axis = 0>(past, row)  memory = ReduceSum(present, zero)  y = Add(b, memory)
}"""
STATE = {"state": {"past": "present"}}
BUILDS = {
    "portable.artifact": {"cpu": "portable"},
    "state.artifact": {"cpu": "x86-64", **STATE},
    "arm.artifact": {"triple": "aarch64-linux-gnu", **STATE},
    "cuda.artifact": {"target": "cuda", "arch": "sm_80"},
    "linked.o": {"cpu": "x86-64", "emit": "obj", **STATE},
    "compressed.artifact": {"cpu": "x86-64", "compress": True},
}


def main():
    table = np.sign(noise(400, 24))
    model = model_of(TEXT, table=table, w=noise(24, 24) / 5, one=np.array([1]))
    model.metadata_props.add(key="labels", value="a,b")
    nnc.compile(model, probe := BUILD / "probe.so")
    version = json.loads(subprocess.check_output([BUILD / "nnc", "inspect", probe, "--json"]))["format"]
    folder = Path(__file__).with_name(f"format-{version}")
    folder.mkdir()
    for name, options in BUILDS.items():
        nnc.compile(model, folder / name, **options)
    ids = np.array([[3, 399, 0, 7, -1]])
    first, present = run_reference(model, {"ids": ids, "past": np.zeros((0, 24), "f")})
    second, _ = run_reference(model, {"ids": ids, "past": present})
    np.savez(folder / "answers.npz", ids=ids, first=first, present=present, second=second)
    os.environ["NNC_CACHE_DIR"] = str(folder / "cache")
    nnc.compile(model, probe, O=3, threads=1, cpu="x86-64")


if __name__ == "__main__":
    main()
