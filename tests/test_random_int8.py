"""Quantizes random networks to bytes: 8 of them, or 500 with NNC_TEST_FULL=1.

Each is calibrated on the inputs that judge it, so only rounding is left. A channel on the wrong grid, or
wrong padding, is far larger than that.
"""

import os
import platform

import numpy as np
import pytest
from test_half import verify_each_pass  # noqa: F401
from test_random_networks import Trial

import nnc.backend

COUNT = 500 if os.environ.get("NNC_TEST_FULL") else 8
TOLERANCE = 0.1
CANCELS = pytest.mark.xfail(
    reason="the output is a mean that cancels to a hundredth of its terms",
    raises=AssertionError,
    strict=platform.machine() == "x86_64",  # Elsewhere its layers may compute in float.
)
MARKS = {461: CANCELS}


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=MARKS.get(seed, ())) for seed in range(COUNT)])
def test_random_networks_in_bytes(seed):
    trial = Trial(seed)
    chosen = {"quantize": "int8", "calibrate": trial.feeds, "validate": trial.feeds}
    if seed % 4 == 3:
        chosen = {"quantize": "int8-dynamic"}
    prepared = nnc.backend.prepare(trial.model, cpu=trial.options["cpu"], **chosen)
    for feed, expected in zip(trial.feeds, trial.expected, strict=True):
        outputs = dict(zip(trial.names, prepared.run(feed), strict=True))
        for name in trial.steady & set(outputs):
            miss = np.linalg.norm(outputs[name] - expected[name].astype("d"))
            assert miss <= TOLERANCE * np.linalg.norm(expected[name])
