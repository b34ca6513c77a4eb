"""--compress."""

import numpy as np
import pytest
from onnx_models import run
from test_half import matrix, model_of, noise

import nnc


def pruned(weights, share):
    return np.where(np.random.default_rng(1).random(weights.shape) < share, 0, weights)


def bytes_of(**tensors):
    """A model that gives back each of the tensors."""
    body = " ".join(f"{name}_out = Identity({name})" for name in tensors)
    model = model_of(f"(float[1] x) => (float[1] y) {{ y = Neg(x) {body} }}", **tensors)
    for name in tensors:
        model.graph.output.add(name=f"{name}_out")
    return model


def seeded_tensor(seed):
    """Of a size and an entropy that vary widely, with rare bytes among common ones."""
    rng = np.random.default_rng(seed)
    count = int(np.exp(rng.uniform(0, 11)))
    odds = rng.random(256) ** np.exp(rng.uniform(-1, 6))
    width = rng.choice([1, 2, 4, 8])
    planes = [rng.choice(256, count, p=rng.permutation(odds) / odds.sum()) for _ in range(width)]
    return pruned(np.stack(planes, -1).astype(np.uint8).view(f"u{width}"), rng.choice([0, 0.5, 0.999]))


def test_every_bit_comes_back(tmp_path):
    rare = np.full(300_001, 255, np.uint8)
    rare[:255] = np.arange(255)
    edges = [rare, np.zeros(5000, np.uint8), np.zeros(0, np.uint8), np.arange(2**20 + 3).astype(np.uint8) % 7]
    edges += [np.random.default_rng(0).integers(0, 256, 9999, np.uint8), noise(2**18 + 1).view(np.uint32)]
    tensors = {
        f"t{k}": tensor for k, tensor in enumerate(edges + [seeded_tensor(seed) for seed in range(60)])
    }
    summary = nnc.compile(bytes_of(**tensors), tmp_path / "model.so", compress=True, O=0)
    assert summary["compressed_weight_bytes"] < summary["weight_bytes"]
    outputs = nnc.load(tmp_path / "model.so").run(None, {"x": noise(1)})
    for output, tensor in zip(outputs[1:], tensors.values(), strict=True):
        np.testing.assert_array_equal(output, tensor)


@pytest.mark.parametrize(
    ("tensor", "bits"),
    [
        (noise(100_000), 27),  # a sign, 23 bits of mantissa, and 2.5 bits for the exponent
        (noise(100_000).astype(np.float16), 14),
        (pruned(noise(100_000), 0.9), 3.5),  # a tenth of the first, and 0.47 bits to say which
        (np.round(noise(100_000) * 16).astype(np.int8), 6.1),  # the logarithm of 16 * sqrt(2 pi e)
    ],
    ids=["float32", "float16", "pruned", "int8"],
)
def test_the_size_is_near_the_entropy(tmp_path, tensor, bits):
    summary = nnc.compile(bytes_of(t=tensor), tmp_path / "model.so", compress=True)
    assert 0.9 * bits < summary["compressed_weight_bytes"] * 8 / tensor.size < bits


@pytest.mark.parametrize("tensor", [noise(10), np.zeros(5000, np.uint8), noise(20_000).view(np.uint8)[::4]])
def test_what_would_not_shrink_stays_mapped(tmp_path, tensor):
    plain, asked = (
        nnc.compile(bytes_of(t=tensor), tmp_path / "model.so", compress=on) for on in (False, True)
    )
    assert asked["compressed_weight_bytes"] == plain["weight_bytes"]


def network():
    text = """(float[n, 256] x) => (float[n, 64] y) {
        a = MatMul(x, first) b = Add(a, bias) c = Relu(b) y = MatMul(c, second) }"""
    return model_of(text, first=matrix(256, 512), bias=noise(512), second=matrix(512, 64))


def test_a_network_computes_the_same_bits():
    feed = {"x": noise(3, 256)}
    np.testing.assert_array_equal(run(network(), feed, compress=True)[0], run(network(), feed)[0])


def test_the_summary_has_both_sizes(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(network().SerializeToString())
    assert "of weights, compressed to" in cli("compile", "model.onnx", "--compress", cwd=tmp_path).stdout


def test_damage_is_noticed_at_load(tmp_path):
    path = tmp_path / "model.so"
    packed = nnc.compile(network(), path, compress=True)["compressed_weight_bytes"]
    whole = path.read_bytes()
    start = (len(whole) - packed) // 4096 * 4096
    for offset in [0, 24, *np.random.default_rng(0).integers(0, packed - 4096, 20)]:
        damaged = bytearray(whole)
        damaged[start + offset] ^= 0x10
        path.write_bytes(damaged)
        with pytest.raises(nnc.Error, match="the checksum of its compressed weights is wrong"):
            nnc.load(path)
