"""What ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import assert_same, check, node_model, refusal, run, run_reference

BATCH, LENGTH, HEADS, SIZE = 2, 5, 4, 16
HIDDEN = HEADS * SIZE


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.uniform(-0.5, 0.5, shape).astype("f")


def i32(values):
    return np.array(values, np.int32)


def check_fused(operator, *inputs, **node):
    check(f"com.microsoft.{operator}", *inputs, **node)


def test_activations(noise):
    x, bias = 8 * noise(2, 3, 7), noise(7)
    check_fused("Gelu", x)
    check_fused("BiasGelu", x, bias)
    check_fused("FastGelu", x)
    check_fused("FastGelu", x, bias)
    check_fused("QuickGelu", x)
    check_fused("QuickGelu", x, alpha=0.5)


@pytest.mark.parametrize(
    ("activation", "values"),
    [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("Clip", [-0.1, 0.2]), ("HardSigmoid", [2.0, 0.1])],
)
def test_fused_conv(noise, activation, values):
    node = {"activation": activation, "pads": [1, 0, 1, 0], "group": 2, "ways": ["fixed"]}
    node |= {"activation_params": values} if values else {}
    check_fused("FusedConv", noise(1, 4, 5, 5), noise(6, 2, 3, 3), noise(6), noise(1, 6, 5, 3), **node)


def test_fused_gemm(noise):
    a, b, c = noise(3, 4), noise(5, 4), noise(5)
    check_fused("FusedGemm", a, b, c, transB=1, alpha=2.0, beta=0.5, activation="Relu")
    check_fused("FusedGemm", a, b.T, alpha=3.0, activation="LeakyRelu", activation_alpha=0.25)
    check_fused("FusedGemm", a, b.T, activation="HardSigmoid", activation_alpha=3.0, activation_beta=0.25)


def test_fused_matmul(noise):
    check_fused("FusedMatMul", noise(2, 4, 3), noise(5, 4), transA=1, transB=1, alpha=0.5)
    check_fused("FusedMatMul", noise(4), noise(2, 4, 5), transA=1)
    check_fused("FusedMatMul", noise(3, 2, 6, 4), noise(5, 2, 6, 4), transBatchA=1, transBatchB=1, transB=1)


def test_simplified_layer_normalization(noise):
    check("SimplifiedLayerNormalization", noise(2, 3, 8), noise(3, 8), axis=1, epsilon=0.01)


@pytest.mark.parametrize(("operator", "vectors"), [("", 1), ("", 3), ("Simplified", 1), ("Simplified", 2)])
def test_skip_normalization(noise, operator, vectors):
    inputs = [noise(2, 3, 8), noise(1, 3, 8), *(noise(8) for _ in range(vectors))]
    name = f"com.microsoft.Skip{operator}LayerNormalization"
    model, feed = node_model(name, inputs, ["dynamic"], outputs=4, epsilon=0.01)
    del model.graph.output[1:3]  # the statistics, which are for training
    assert_same(run(model, feed), run_reference(model, feed))


def test_embed_layer_normalization(noise):
    ids, segments, mask = (
        i32([[3, 0, 9], [1, 1, 2]]),
        i32([[0, 0, 1], [1, 0, 1]]),
        i32([[1, 1, 1], [1, 0, 0]]),
    )
    words, places, kinds, scale, bias = noise(10, 8), noise(6, 8), noise(2, 8), noise(8), noise(8)
    check_fused("EmbedLayerNormalization", ids, segments, words, places, kinds, scale, bias, mask, outputs=3)
    positions = i32([[5, 2, 0]])
    check_fused(
        "EmbedLayerNormalization", ids, None, words, places, None, scale, bias, None, positions, outputs=2
    )


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(noise, interleaved):
    positions, tables = np.array([[0, 1, 2], [8, 4, 4]]), [noise(9, 4), noise(9, 4)]
    check_fused("RotaryEmbedding", noise(2, 3, 16), positions, *tables, interleaved=interleaved)
    check_fused("RotaryEmbedding", noise(2, 5, 3, 8), np.array([4]), *tables, interleaved=interleaved)
    partly = {"interleaved": interleaved, "num_heads": 2, "rotary_embedding_dim": 8}
    check_fused("RotaryEmbedding", noise(2, 3, 24), positions, *tables, **partly)


MASKS = {
    "none": None,
    "ends": i32([5, 2]),
    "ends_and_starts": i32([5, 3, 1, 0]),
    "keys": i32([[1, 1, 0, 1, 0], [1, 1, 1, 1, 1]]),
    "pairs": i32(np.arange(BATCH * LENGTH * LENGTH).reshape(BATCH, LENGTH, LENGTH) % 3 > 0),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_masks(noise, mask):
    inputs = [noise(BATCH, LENGTH, 6), noise(6, 3 * HIDDEN), noise(3 * HIDDEN), MASKS[mask]]
    check_fused("Attention", *inputs, num_heads=HEADS, mask_filter_value=-2.0)


def test_attention_with_a_cache(noise):
    inputs = [noise(BATCH, 3, 6), noise(6, 3 * HIDDEN), noise(3 * HIDDEN), MASKS["keys"]]
    past = noise(2, BATCH, HEADS, 2, SIZE)
    check_fused("Attention", *inputs, past, num_heads=HEADS, unidirectional=1, outputs=2)


def test_attention_with_narrower_values_and_a_bias(noise):
    inputs = [noise(BATCH, LENGTH, 6), noise(6, 40), noise(40), None, None, noise(1, HEADS, LENGTH, LENGTH)]
    check_fused("Attention", *inputs, num_heads=HEADS, qkv_hidden_sizes=[16, 16, 8], scale=0.7)


@pytest.mark.parametrize("mask", ["none", "ends", "keys"])
def test_multi_head_attention(noise, mask):
    q, k, v = noise(BATCH, 3, HIDDEN), noise(BATCH, LENGTH, HIDDEN), noise(BATCH, LENGTH, 8)
    extras = [noise(2 * HIDDEN + 8), MASKS[mask], noise(BATCH, 1, 3, LENGTH)]
    check_fused("MultiHeadAttention", q, k, v, *extras, num_heads=HEADS)


def test_multi_head_attention_with_a_cache(noise):
    q, k, v = (noise(BATCH, 3, HIDDEN) for _ in range(3))
    past = [noise(BATCH, HEADS, 2, SIZE) for _ in range(2)]
    node = {"num_heads": HEADS, "unidirectional": 1, "outputs": 3}
    check_fused("MultiHeadAttention", q, k, v, None, None, None, *past, **node)
    check_fused("MultiHeadAttention", q, *past, noise(3 * HIDDEN), num_heads=HEADS)


def grouped_inputs(noise, added, room, counts):
    new = [noise(len(counts), added, heads * SIZE) for heads in (HEADS, 2, 2)]
    caches = [noise(len(counts), 2, room, SIZE) if room else None for _ in range(2)]
    return [*new, *caches, i32(counts) - 1, i32(max(counts))]


GROUPED = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3}
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "token": (1, 6, [7, 3]),
    "spare_room": (1, 9, [4, 6]),
    "chunk": (3, 4, [7]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2, "softcap": 0.1, "scale": 0.5}])
def test_group_query_attention(noise, step, attributes):
    check_fused("GroupQueryAttention", *grouped_inputs(noise, *STEPS[step]), **GROUPED, **attributes)


@pytest.mark.parametrize("step", ["prompt", "token"])
def test_group_query_attention_packed_and_rotated(noise, step):
    q, k, v, *rest = grouped_inputs(noise, *STEPS[step])
    inputs = [np.concatenate([q, k, v], -1), None, None, *rest, noise(12, SIZE // 2), noise(12, SIZE // 2)]
    check_fused("GroupQueryAttention", *inputs, **GROUPED, do_rotary=1)
    positions = np.array([[7, 2, 3, 9, 0], [1, 1, 4, 5, 6]])[:, : q.shape[1]]
    bias = noise(1, HEADS, q.shape[1], int(rest[-1]))
    check_fused("GroupQueryAttention", *inputs, positions, bias, **GROUPED, do_rotary=1, rotary_interleaved=1)


def test_group_query_attention_both_ways(noise):
    check_fused("GroupQueryAttention", *grouped_inputs(noise, *STEPS["prompt"]), **GROUPED, causal=0)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({5: i32([9, 2])}, {}, "a row has 10 keys"),
        ({5: i32([-1, 2])}, {}, "a row has 0 keys"),
        ({5: i32([8, 2]), 6: i32(9)}, {}, "needs 8 past keys"),
        ({11: np.zeros(HEADS, "f")}, {}, "takes at most 11"),
        ({}, {"smooth_softmax": 1}, "'smooth_softmax' is supported only as 0"),
        ({}, {"k_quant_type": "PER_TENSOR"}, "'k_quant_type' is not supported"),
    ],
)
def test_group_query_attention_refusals(noise, changes, attributes, message):
    given = dict(enumerate(grouped_inputs(noise, *STEPS["token"]))) | changes
    inputs = [given.get(k) for k in range(12)]
    model, feed = node_model("com.microsoft.GroupQueryAttention", inputs, ["late"], **GROUPED, **attributes)
    assert message in refusal(model, feed)
