"""--quantize fp16 and bf16, against ONNX Runtime in float32; and files that are float16 already."""

import json
import re

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_models import parse, refusal, run, run_reference

import nnc

TOLERANCES = {"fp16": 3e-3, "bf16": 3e-2}
AS_ON_A_GPU = {"enable": "half-activations"}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def matrix(rows, columns, seed=0):
    return noise(rows, columns, seed=seed) / np.float32(rows**0.5)


def model_of(text, **weights):
    """Each node is named after its first output."""
    model = parse(text)
    for name, value in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(
                np.float32(value) if isinstance(value, float) else np.asarray(value), name
            )
        )
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def error(outputs, expected):
    assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in expected]
    pairs = [(y.astype("d"), wanted.astype("d")) for y, wanted in zip(outputs, expected, strict=True)]
    return np.max([np.linalg.norm(y - wanted) / np.linalg.norm(wanted) for y, wanted in pairs])


def assert_close(model, feeds, quantize="fp16", **options):
    """The lower bound shows that something was rounded."""
    prepared = nnc.backend.prepare(model, quantize=quantize, **AS_ON_A_GPU, **options)
    for feed in feeds:
        assert 1e-5 < error(prepared.run(feed), run_reference(model, feed)) < TOLERANCES[quantize]


@pytest.fixture(autouse=True)
def verify_each_pass(monkeypatch):
    monkeypatch.setenv("NNC_VERIFY", "1")


@pytest.fixture
def graph_text(tmp_path):
    def compile_to_text(model, **options):
        nnc.compile(model, tmp_path / "model.ir", emit="ir", **AS_ON_A_GPU, **options)
        return (tmp_path / "model.ir").read_text()

    return compile_to_text


def products(text):
    """Each product's operation, and whether all its factors are widened from 16 bits."""
    lines, found = text.splitlines(), []
    for k, line in enumerate(lines):
        if match := re.search(r" = (matmul|conv|attention)", line):
            factors = lines[k + 1 : k + (4 if match[1] == "attention" else 3)]
            found.append((match[1], all(re.search(r"\] (guard\(.*, )?f32\(", factor) for factor in factors)))
    return found


def mlp():
    text = """(float[batch, 32] x) => (float[] y) {
        first = MatMul(x, w1)
        hidden = Relu(first)
        y = MatMul(hidden, w2)
    }"""
    return model_of(text, w1=matrix(32, 64), w2=matrix(64, 16))


def convolutions(dtype=np.float32):
    name = "float" if dtype == np.float32 else "float16"
    text = f"""({name}[batch, 3, height, width] x) => ({name}[] y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, w1)
        b = Relu(a)
        c = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)
        d = Concat<axis = 1>(b, c)
        e = Conv<group = 16, pads = [1, 1, 1, 1]>(d, w2)
        y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(e, w3)
    }}"""
    shapes = {"w1": (8, 3, 3, 3), "w2": (16, 1, 3, 3), "w3": (8, 16, 3, 3)}
    return model_of(text, **{key: (noise(*shape) / 4).astype(dtype) for key, shape in shapes.items()})


@pytest.mark.parametrize(("quantize", "level"), [("fp16", 0), ("fp16", 1), ("fp16", 2), ("bf16", 2)])
def test_convolutions_of_any_size(quantize, level):
    feeds = [{"x": noise(*shape)} for shape in [(1, 3, 9, 9), (2, 3, 4, 13)]]
    assert_close(convolutions(), feeds, quantize, O=level)


def test_every_product_but_the_depthwise_one_reads_16_bits(graph_text):
    text = graph_text(convolutions(), quantize="bf16")
    assert products(text) == [("conv", True), ("conv", False), ("conv", True)]
    assert re.search(r"concat\(axis=3\) bf16\[.*\n +%\d+\n +%\d+\n", text)


def test_the_numbers_are_those_of_rounding_each_factor():
    def rounded(array):
        return array.astype(np.float16).astype(np.float32)

    x = noise(5, 32)
    w1, w2 = rounded(matrix(32, 64)), rounded(matrix(64, 16))
    both, weights_alone = [rounded(np.maximum(rounded(x) @ w1, 0)) @ w2], [np.maximum(x @ w1, 0) @ w2]
    assert error(run(mlp(), {"x": x}, quantize="fp16", **AS_ON_A_GPU), both) < 3e-5
    assert error(run(mlp(), {"x": x}, quantize="fp16"), weights_alone) < 1e-6
    assert min(error(both, weights_alone), error(run(mlp(), {"x": x}), weights_alone)) > 1e-4


@pytest.mark.parametrize("quantize", TOLERANCES)
def test_the_cpu_stores_half_the_weights(tmp_path, quantize):
    whole, half = (
        nnc.compile(mlp(), tmp_path / "m.so", quantize=q)["weight_bytes"] for q in (None, quantize)
    )
    assert half == whole / 2


def test_a_table_takes_half_the_space(tmp_path):
    text = "(int64[n] ids) => (float[] y) { found = Gather(table, ids)  y = MatMul(found, w) }"
    model = model_of(text, table=noise(4000, 32), w=matrix(32, 8))
    whole, half = (nnc.compile(model, tmp_path / "m.so", quantize=q)["weight_bytes"] for q in (None, "fp16"))
    assert half < 0.51 * whole
    assert_close(model, [{"ids": np.array([0, 3999, -7])}])


ATTENTION = """(TYPE[seq, 16] x, TYPE[seq, seq] given) => (TYPE[] y) {
    q = MatMul(x, wq)
    k = MatMul(x, wk)
    keys = Transpose(k)
    scores = MatMul(q, keys)
    scaled = Mul(scores, scale)
    mask = Mul(given, hidden)
    masked = Add(scaled, mask)
    weights = Softmax(masked)
    mixed = MatMul(weights, x)
    y = MatMul(mixed, wq)
}"""


def attention(hidden, dtype=np.float32):
    weights = {"wq": matrix(16, 16), "wk": matrix(16, 16, 1), "scale": 0.25, "hidden": hidden}
    text = ATTENTION.replace("TYPE", "float" if dtype == np.float32 else "float16")
    return model_of(text, **{name: dtype(value) for name, value in weights.items()})


@pytest.mark.parametrize(
    ("quantize", "level", "constant", "given"),
    [("fp16", 2, -1e9, 1), ("fp16", 1, 1, -1e9), ("fp16", 0, -3.4e38, 1), ("bf16", 1, 1, -3.4028234e38)],
)
def test_a_mask_does_not_become_infinite(quantize, level, constant, given):
    mask = np.triu(np.full((7, 7), given, np.float32))  # which hides all of the first row
    assert_close(attention(constant), [{"x": noise(7, 16), "given": mask}], quantize, O=level)


# Each leaves float16's range between two products, and comes back.
DETOURS = {
    "variance": """large = Mul(h, thousand)  squares = Mul(large, large)  mean = ReduceMean(squares, last)
                   deviation = Sqrt(mean)  z = Div(large, deviation)""",
    "norm": "large = Mul(h, thousand)  larger = Mul(large, thousand)  z = LayerNormalization(larger, ones)",
    "exponential": "shifted = Add(h, twenty)  e = Exp(shifted)  sum = ReduceSum(e, last)  z = Div(e, sum)",
    "logarithm": "spread = Mul(h, five)  p = Softmax(spread)  z = Log(p)",
    "vanishing": "a = Abs(h)  small = Mul(a, tiny)  turned = Neg(small)  z = Div(turned, tiny)",
    "long sum": """a = Abs(h)  b = Mul(a, thousand)  sum = ReduceSum(b, last)  mean = Div(sum, thousand)
                   z = Add(h, mean)""",
}


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("detour", DETOURS)
def test_what_leaves_the_range_stays_float32(detour, level):
    text = f"(float[3, 16] x) => (float[] y) {{ h = MatMul(x, w1)  {DETOURS[detour]}  y = MatMul(z, w2) }}"
    constants = {
        "thousand": 1e3,
        "twenty": 20.0,
        "five": 5.0,
        "tiny": 1e-9,
        "last": [-1],
        "ones": np.ones(128, "f"),
    }
    model = model_of(text, w1=matrix(16, 128), w2=matrix(128, 8), **constants)
    assert_close(model, [{"x": noise(3, 16)}], O=level)


@pytest.mark.parametrize("level", [0, 2])
def test_positions_stay_exact(level):
    text = """(int64[n, 1] positions, float[n, 16] x) => (float[] y) {
        real = Cast<to = 1>(positions)
        angles = MatMul(real, frequencies)
        waves = Sin(angles)
        halves = Mul(real, half)
        rows = Cast<to = 7>(halves)
        found = GatherND(table, rows)
        h = MatMul(x, w)
        turned = Mul(h, waves)
        sum = Add(turned, found)
        y = MatMul(sum, w)
    }"""
    frequencies = np.geomspace(1, 1e-3, 16, dtype="f")[None]
    model = model_of(text, frequencies=frequencies, half=0.5, table=noise(2500, 16), w=matrix(16, 16))
    assert_close(model, [{"positions": np.array([[3], [2051], [4999]]), "x": noise(3, 16)}], O=level)


@pytest.mark.parametrize("scale", [1e6, 1e-9])
def test_weights_out_of_range_stay_float32(scale):
    model = mlp()
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(matrix(64, 16) * np.float32(scale), "w2"))
    assert_close(model, [{"x": noise(3, 32)}])


def test_an_input_out_of_range_overflows_until_its_node_is_kept():
    feed = {"x": noise(3, 32) * np.float32(1e5)}
    assert not np.isfinite(run(mlp(), feed, quantize="fp16", **AS_ON_A_GPU)[0]).all()
    assert_close(mlp(), [feed], "bf16")
    assert (
        error(run(mlp(), feed, quantize="fp16", keep_float="*", **AS_ON_A_GPU), run_reference(mlp(), feed))
        < 1e-6
    )


def test_loops_and_branches(graph_text):
    text = """(float[batch, 16] x, bool choice, int64 steps) => (float[] y) {
        start = MatMul(x, w)
        sum = Loop(steps, "", start) <body = step (int64 i, bool go, float[batch, 16] before)
                                                  => (bool on, float[batch, 16] after) {
            on = Identity(go)
            news = MatMul(start, w)
            little = Mul(news, rate)
            after = Add(before, little)
        }>
        y = If(choice) <
            then_branch = yes () => (float[] b) { a = MatMul(sum, w)  b = MatMul(a, w) },
            else_branch = no () => (float[] c) { c = Identity(start) }>
    }"""
    model = model_of(text, w=matrix(16, 16), rate=2e-4)  # a step that float16 would lose beside the sum
    feeds = [{"x": noise(2, 16), "choice": np.array(c), "steps": np.array(2000)} for c in (True, False)]
    assert_close(model, feeds)
    assert products(graph_text(model, quantize="fp16")) == [("matmul", True)] * 4


def test_a_cache_keeps_its_type_and_appends_in_place(tmp_path, graph_text):
    text = """(float[2, seq, 16] x, float[2, length, 16] past) => (float[] y, float[] present) {
        k = MatMul(x, w)
        present = Concat<axis = 1>(past, k)
        keys = Transpose<perm = [0, 2, 1]>(present)
        scores = MatMul(x, keys)
        weights = Softmax(scores)
        y = MatMul(weights, present)
    }"""
    model, options = model_of(text, w=matrix(16, 16) / 4), {"quantize": "fp16", "state": {"past": "present"}}
    graph = graph_text(model, **options)
    past = re.search(r'input (%\d+) "past": f32.* appends 1', graph)[1]
    assert re.search(rf"= concat f32\[[^]]*\] @.*\n +{past}\n", graph)
    assert products(graph) == [("matmul", True), ("attention", True)]

    nnc.compile(model, tmp_path / "model.so", **AS_ON_A_GPU, **options)
    context, present = nnc.load(tmp_path / "model.so").context(), np.zeros((2, 0, 16), np.float32)
    for step, length in enumerate([5, 1, 1, 40, 1]):
        x = noise(2, length, 16, seed=step)
        y, present = run_reference(model, {"x": x, "past": present})
        assert error([*context.run(None, {"x": x}), context.get_state("past")], [y, present]) < 3e-3


@pytest.mark.parametrize(
    ("patterns", "rounding"),
    [(["y"], [True, False]), (["h*n"], [False, True]), (["y", "first"], [False, False])],
)
def test_keep_float_names_nodes_even_after_fusion(graph_text, patterns, rounding):
    text = graph_text(mlp(), quantize="fp16", keep_float=patterns)
    assert products(text) == [("matmul", rounds) for rounds in rounding]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "fp16", "keep_float": ["y", "firs?"]}, "'firs?' matches no node"),
        ({"keep_float": "y"}, "--keep-float needs --quantize"),
        ({"quantize": "fp8"}, "--quantize takes fp16|bf16"),
    ],
)
def test_wrong_options_are_refused(options, message):
    assert message in refusal(mlp(), **options)


def test_compare_measures_against_float32(cli, tmp_path):
    (tmp_path / "mlp.onnx").write_bytes(mlp().SerializeToString())
    flags = ["--quantize", "fp16", "--variant", "-O0", "--iterations", "1", "--warmup", "0", "--json"]
    (variant,) = json.loads(cli("compare", tmp_path / "mlp.onnx", *flags).stdout)["variants"]
    assert 1e-5 < variant["error"] < TOLERANCES["fp16"]


def test_float16_files_take_the_same_form_without_the_flag(graph_text):
    mask = np.triu(np.ones((7, 7), np.float32), 1)
    cases = [
        (convolutions(np.float16), convolutions(), {"x": noise(1, 3, 9, 9)}, ["conv"] * 3),
        (
            attention(-1e4, np.float16),
            attention(-1e4),
            {"x": noise(7, 16), "given": mask},
            ["matmul", "matmul", "attention", "matmul"],
        ),
    ]
    for half, whole, feed, operations in cases:
        text = graph_text(half)
        assert products(text) == [(operation, True) for operation in operations]
        assert not re.search(r"^%\d+ = \S+.* f32\[", text, re.MULTILINE)
        (y,) = run(half, {name: array.astype(np.float16) for name, array in feed.items()})
        assert error([y.astype(np.float32)], run_reference(whole, feed)) < TOLERANCES["fp16"]
