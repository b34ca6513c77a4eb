"""Large models compile and give the right answer, in proportionate memory. `make scale` times them."""

import os
from functools import partial

import pytest

from bench.engines import TOLERANCE
from bench.scale import BATCH, measure, write_deep, write_heavy

full = pytest.mark.skipif(not os.environ.get("NNC_TEST_FULL"), reason="set NNC_TEST_FULL=1")
# A sanitizer keeps freed memory, and adds its own.
SANITIZED = "ASAN_OPTIONS" in os.environ


@pytest.mark.parametrize(("batch", "level"), [(BATCH, "-O2"), ("batch", "-O2"), ("batch", "-O0")])
def test_3000_nodes(batch, level):
    assert measure(partial(write_deep, nodes=3000, batch=batch), level).error <= TOLERANCE


@full
@pytest.mark.parametrize("batch", [BATCH, "batch"])
def test_100000_nodes(batch):
    small, large = (measure(partial(write_deep, nodes=nodes, batch=batch)) for nodes in (10_000, 100_000))
    assert large.error <= TOLERANCE
    assert large.compiling.peak_bytes < 12 * small.compiling.peak_bytes


@full
def test_3_gigabytes_of_weights_are_held_only_once():
    result = measure(partial(write_heavy, gigabytes=3))
    assert result.error <= TOLERANCE
    assert SANITIZED or result.compiling.peak_bytes < 4e9
