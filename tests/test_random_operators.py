"""Random operators. The seeds are fixed, and the bounds on statistics are five standard errors or more."""

import numpy as np
import pytest
from onnx_models import node_model, parse, run

import nnc

COUNT = 40_000


def draw(operator, *inputs, **node):
    return run(*node_model(operator, inputs, ["dynamic"], **node))


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_uniform(dtype):
    (x,) = draw("RandomUniformLike", np.zeros((COUNT // 8, 8), dtype), low=-1.0, high=3.0)
    assert x.dtype == dtype and x.min() >= -1 and x.max() < 3
    np.testing.assert_allclose(np.histogram(x, 4, (-1, 3))[0] / COUNT, 0.25, atol=0.012)
    np.testing.assert_allclose(np.corrcoef(x.T), np.eye(8), atol=0.08)


def test_normal():
    (x,) = draw("RandomNormal", shape=[COUNT], mean=3.0, scale=2.0)
    shares = [np.mean(x < 3 + 2 * deviations) for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(shares, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=0.013)


def test_bernoulli():
    (x,) = draw("Bernoulli", np.tile(np.float32([0, 0.2, 1]), (COUNT, 1)), dtype=9)
    assert not x[:, 0].any() and x[:, 2].all()
    assert x[:, 1].mean() == pytest.approx(0.2, abs=0.01)


def test_multinomial():
    logits = np.float32([[1000, -np.inf, 1000 + np.log(3), -np.inf], [-np.inf, -np.inf, -np.inf, 0]])
    (x,) = draw("Multinomial", logits, sample_size=COUNT)
    assert (x.dtype, set(x[0]), set(x[1])) == (np.int32, {0, 2}, {3})
    assert np.mean(x[0] == 0) == pytest.approx(0.25, abs=0.012)


def test_dropout_in_training():
    y, kept = draw("Dropout", np.full(COUNT, 3, "f"), np.float32(0.25), np.True_, outputs=2)
    np.testing.assert_allclose(y, 4 * kept, 1e-6)
    assert kept.mean() == pytest.approx(0.75, abs=0.012)


def test_draws_depend_on_the_seed_and_the_run_alone(tmp_path):
    model = parse(f"() => (float[] y) {{y = RandomUniform<shape=[{COUNT}]>()}}")
    for level in (0, 2):
        nnc.compile(model, tmp_path / f"{level}.so", O=level)

    def two_runs(level, threads, seed):
        context = nnc.load(tmp_path / f"{level}.so", threads).context(seed)
        return np.stack([context.run(None, {})[0].copy() for _ in range(2)])

    draws = two_runs(2, 2, seed=1)
    np.testing.assert_array_equal(draws, two_runs(0, 1, seed=1))
    assert np.mean(draws[0] == draws[1]) < 0.01
    assert np.mean(draws == two_runs(2, 2, seed=2)) < 0.01


def test_nodes_share_draws_only_if_they_share_a_seed():
    nodes = """a = RandomNormalLike<seed=1.0>(x) b = RandomNormalLike<seed=1.0>(x)
        c = RandomNormalLike<seed=2.0>(x)"""
    a, b, c = run(parse(f"(float[8] x) => (float[] a, float[] b, float[] c) {{{nodes}}}"), np.zeros(8, "f"))
    assert (a == b).all() and (a != c).all()


def test_each_iteration_of_nested_loops_draws_anew():
    inner = "inner (int64 j, bool d) => (bool d, float[] r) {r = RandomUniform<shape=[2], dtype=11>()}"
    outer = f'outer (int64 i, bool c) => (bool c, float[] s) {{s = Loop<body = {inner}>(n, "")}}'
    (y,) = run(parse(f'(int64 n) => (float[] y) {{y = Loop<body = {outer}>(n, "")}}'), np.array(4))
    assert len(np.unique(y)) == 4 * 4 * 2
