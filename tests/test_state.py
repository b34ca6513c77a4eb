"""--state, against ONNX Runtime with the states passed by hand."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import assert_same, parse, refusal

import nnc

CACHE = {"past.*": "present.*"}
RANDOM = np.random.default_rng(0)

# One layer of attention. The states are not the last inputs, and the lookup can fail after the append.
DECODER = """
(float[batch, 2, seq, 4] x, float[batch, 2, past, 4] "past.key", float[batch, 2, past, 4] "past.value",
 int64[1] pick) => (float[] "present.key", float[] y, float[] "present.value", float[] picked) {
    value = Tanh(x)
    "present.key" = Concat<axis = 2>("past.key", x)
    "present.value" = Concat<axis = -2>("past.value", value)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.key")
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    y = MatMul(weights, "present.value")
    picked = Gather<axis = 3>(y, pick)
}"""


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def tokens(batch, seq, pick=0):
    return {"x": noise(batch, 2, seq, 4), "pick": np.array([pick])}


class ByHand:
    """ONNX Runtime, with each present fed back as its past unless it is empty."""

    def __init__(self, model, states):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.states = dict(states)

    def run(self, feed):
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, feed | self.states), strict=True))
        for name in self.states:
            present = outputs.pop(name.replace("past", "present"))
            self.states[name] = present if present.size else self.states[name]
        return list(outputs.values())


def by_hand(batch):
    empty = np.zeros((batch, 2, 0, 4), np.float32)
    return ByHand(parse(DECODER), {"past.key": empty, "past.value": empty})


def follow(context, reference, feeds):
    for feed in feeds:
        assert_same(context.run(None, feed), reference.run(feed))
    assert_same([context.get_state(name) for name in reference.states], list(reference.states.values()))


def load(folder, model, **options):
    nnc.compile(model, folder / "model.so", **{"state": CACHE, **options})
    return nnc.load(folder / "model.so", threads=2)


def appends(folder, model, **options):
    """The axis along which each state that appends does so."""
    nnc.compile(model, folder / "model.ir", emit="ir", **{"state": CACHE, **options})
    lines = (folder / "model.ir").read_text().splitlines()
    return [int(line.split()[-1]) for line in lines if line.startswith("input") and " appends " in line]


@pytest.fixture(autouse=True)
def verify_each_pass(monkeypatch):
    monkeypatch.setenv("NNC_VERIFY", "1")


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return load(tmp_path_factory.mktemp("state"), parse(DECODER))


def test_the_pairs_leave_the_inputs_and_outputs(decoder):
    assert [port.name for port in decoder.get_inputs()] == ["x", "pick"]
    assert [port.name for port in decoder.get_outputs()] == ["y", "picked"]
    assert [(port.name, port.shape) for port in decoder.get_states()] == [
        ("past.key", ["batch", 2, "past", 4]),
        ("past.value", ["batch", 2, "past", 4]),
    ]


@pytest.mark.parametrize("batch", [1, 3])
def test_a_cache_grows_through_many_reallocations(decoder, batch):
    lengths = [1] * 40 + list(RANDOM.integers(1, 40, 30))
    follow(decoder.context(), by_hand(batch), [tokens(batch, seq) for seq in lengths])


@pytest.mark.parametrize(
    "options",
    [
        {"O": 0},
        {"O": 1},
        {"disable": "tuned-kernels"},
        {"disable": "simplify"},
        {"dim": {"batch": 1, "seq": 1}},
    ],
    ids=str,
)
def test_every_way_of_compiling_gives_the_same(tmp_path, options):
    batch, seq = (1, 1) if "dim" in options else (2, 3)
    context = load(tmp_path, parse(DECODER), **options).context()
    follow(context, by_hand(batch), [tokens(batch, seq) for _ in range(9)])
    assert appends(tmp_path, parse(DECODER), **options) == ([] if options == {"O": 0} else [2, 2])


def test_a_step_does_not_copy_the_past(tmp_path):
    model = parse(
        "(float[2, n] past, float[2, k] x) => (float[] present) { present = Concat<axis = 1>(past, x) }"
    )
    assert nnc.compile(model, tmp_path / "plain.so")["kernels"] == 2
    assert nnc.compile(model, tmp_path / "state.so", state="past=present")["kernels"] == 1


def test_contexts_keep_their_own_states(decoder):
    pairs = [(decoder.context(), by_hand(batch), batch) for batch in (1, 2, 2)]
    for _ in range(5):
        for context, reference, batch in pairs:
            follow(context, reference, [tokens(batch, 2)])


def test_a_new_batch_size_needs_a_reset(decoder):
    context, reference = decoder.context(), by_hand(2)
    follow(context, reference, [tokens(2, 5)])
    with pytest.raises(nnc.Error, match=r"axis 0 of state 'past.key' is 2, .* 'batch' 3: reset"):
        context.run(None, tokens(3, 1))
    follow(context, reference, [tokens(2, 1)])
    context.reset()
    assert context.get_state("past.key").shape == (0, 2, 0, 4)
    follow(context, by_hand(3), [tokens(3, 1), tokens(3, 2)])


def test_a_failed_run_leaves_the_states_as_they_were(decoder):
    context, reference = decoder.context(), by_hand(2)
    for batch, seq in (5, 1), (2, 1), (2, 1), (2, 100):  # before the start, in place, and outgrowing
        with pytest.raises(nnc.Error, match="Gather"):
            context.run(None, tokens(batch, seq, pick=4))
        follow(context, reference, [tokens(2, 1)])


def test_getting_and_setting_forks_a_context(decoder):
    first, second, reference = decoder.context(), decoder.context(), by_hand(3)
    follow(first, reference, [tokens(3, 4), tokens(3, 1)])
    second.run(None, tokens(1, 50))
    for state in decoder.get_states():
        second.set_state(state.name, first.get_state(state.name))
    fork = ByHand(parse(DECODER), reference.states)
    follow(second, fork, [tokens(3, 2), tokens(3, 30)])
    follow(first, reference, [tokens(3, 1)])

    # Taking tokens back, and choosing among the batch as a beam search does.
    fork.states = {name: state[[2, 0], :, :6] for name, state in fork.states.items()}
    for name, state in fork.states.items():
        second.set_state(name, state)
    follow(second, fork, [tokens(2, 1)])

    for name in fork.states:
        second.set_state(name, decoder.context().get_state(name))
    follow(second, by_hand(1), [tokens(1, 2)])


def test_misuse_of_a_context_is_explained(decoder):
    context, reference = decoder.context(), by_hand(1)
    with pytest.raises(nnc.Error, match=r"model\.context\(\)"):
        decoder.run(None, tokens(1, 1))
    follow(context, reference, [tokens(1, 3)])
    with pytest.raises(nnc.Error, match="is a state"):
        context.run(None, tokens(1, 1) | reference.states)
    for name, value, message in [
        ("present.key", noise(1), "no state 'present.key'; its states are 'past.key', 'past.value'"),
        ("past.key", np.zeros((1, 2, 3, 4)), "state 'past.key' is float64"),
        ("past.key", noise(2, 3, 4), "state 'past.key' has rank 3"),
        ("past.key", noise(1, 3, 2, 4), r"shape \[1, 3, 2, 4\], but the model takes \[batch, 2, past, 4\]"),
    ]:
        with pytest.raises(nnc.Error, match=message):
            context.set_state(name, value)
    follow(context, reference, [tokens(1, 1)])
    context.reset()
    context.set_state("past.key", noise(1, 2, 7, 4))
    with pytest.raises(nnc.Error, match=r"axis 2 of state 'past.value' is 0, .* 'past' 7"):
        context.run(None, tokens(1, 1))


def test_a_bounded_cache_stops_at_its_bound(tmp_path):
    context, reference = load(tmp_path, parse(DECODER), dim={"past": (0, 6)}).context(), by_hand(1)
    follow(context, reference, [tokens(1, 5), tokens(1, 1), tokens(1, 2)])
    with pytest.raises(nnc.Error, match=r"has reached 8, .* 'past' of 0 to 6"):
        context.run(None, tokens(1, 1))
    follow(context, reference, [])


def one_state(past, x, body):
    return parse(f"(float[{past}] past, float[{x}] x) => (float[] y, float[] present) {{ {body} }}")


ONE = {"past": "present"}
SUM = "y = ReduceSum(present)"
SWAP = "Transpose<perm = [1, 0, 2]>"


@pytest.mark.parametrize(
    ("past", "x", "body", "start", "axes"),
    [
        ("n, 3", "k, 3", f"present = Concat<axis = 0>(past, x, x) {SUM}", (0, 3), [0]),
        ("?, ?", "?, ?", "present = Concat<axis = 1>(past, x) y = ReduceSum(past)", (2, 0), [1]),
        ("n, 2, 3", "2, k, 3", f"p = {SWAP}(past) j = Concat<axis = 1>(p, x) present = {SWAP}(j) y = Neg(j)",
         (0, 2, 3), [0]),
        ("1, n, 3", "k, 3", "first = Constant<value_ints = [0]>() p = Squeeze(past, first) "
         "y = Concat<axis = 0>(p, x) present = Unsqueeze(y, first)", (1, 0, 3), [1]),
        ("n, 3", "k, 3", f"present = Concat<axis = 0>(x, past) {SUM}", (0, 3), []),
        ("n, 3", "k, 3", f"p = Neg(past) present = Concat<axis = 0>(p, x) {SUM}", (0, 3), []),
        ("n, 3", "k, 3", "y = Concat<axis = 0>(past, x) present = Neg(y)", (0, 3), []),
        ("n, 3, 3", "k, 3, 3", "p = Transpose<perm = [0, 2, 1]>(past) "
         f"present = Concat<axis = 0>(p, x) {SUM}", (0, 3, 3), []),
        ("n, 3", "k, 3", "y = Concat<axis = 0>(past, x) from = Constant<value_ints = [-5]>() "
         "to = Constant<value_ints = [99]>() present = Slice(y, from, to)", (0, 3), []),
        ("?, 3", "?, 3", "present = Add(past, x) y = Neg(past)", (2, 3), []),
        ("2, 3", "2, 3", "present = Identity(x) y = Sub(x, past)", (2, 3), []),
    ],
)  # fmt: skip
def test_only_an_unchanged_past_with_more_at_its_end_appends(tmp_path, past, x, body, start, axes):
    model = one_state(past, x, body)
    shape = [int(size) if size.isdigit() else 2 for size in x.split(", ")]
    feeds = [{"x": noise(*shape)} for _ in range(6)]
    reference = ByHand(model, {"past": np.zeros(start, np.float32)})
    follow(load(tmp_path, model, state=ONE).context(), reference, feeds)
    assert appends(tmp_path, model, state=ONE) == axes


def test_an_lstm_keeps_its_memory_and_takes_the_batch_from_its_input(tmp_path):
    model = parse("""(float[?, ?, 3] x, float[1, ?, 5] past_h, float[1, ?, 5] past_c)
        => (float[] y, float[] present_h, float[] present_c) {
        y, present_h, present_c = LSTM<hidden_size = 5>(x, w, r, "", "", past_h, past_c)
    }""")
    weights = {"w": noise(1, 20, 3), "r": noise(1, 20, 5)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    context = load(tmp_path, model, state="past_*=present_*").context()
    for batch in 3, 1:
        zeros = np.zeros((1, batch, 5), np.float32)
        reference = ByHand(model, {"past_h": zeros, "past_c": zeros})
        follow(context, reference, [{"x": noise(steps, batch, 3)} for steps in (1, 4, 2)])
        context.reset()


def test_a_size_that_nothing_tells_must_be_set(tmp_path):
    model = one_state("n", "1", "present = Add(past, x) y = Neg(past)")
    context = load(tmp_path, model, state=ONE).context()
    with pytest.raises(nnc.Error, match=r"axis 0 of state 'past' does not grow.*--dim 'n=N'"):
        context.run(None, {"x": noise(1)})
    context.set_state("past", [1, 2])
    follow(context, ByHand(model, {"past": np.float32([1, 2])}), [{"x": noise(1)}] * 2)


def test_a_present_that_does_not_fit_fails_its_own_run(tmp_path):
    context = load(tmp_path, one_state("2", "k", "present = Neg(x) y = Neg(past)"), state=ONE).context()
    context.run(None, {"x": [1, 2]})
    with pytest.raises(nnc.Error, match=r"'present' has shape \[3\], so it cannot become state 'past'"):
        context.run(None, {"x": noise(3)})
    assert context.get_state("past").tolist() == [-1, -2]


def test_a_packed_state_round_trips(tmp_path):
    model = parse(
        "(int4[3] past, int4[3] x) => (int4[3] y, int4[3] present)"
        "{ y = Identity(past) present = Identity(x) }"
    )
    loaded = load(tmp_path, model, state=ONE)
    context = loaded.context()
    context.set_state("past", [-8, 7, 1])
    assert context.run(None, {"x": [2, -3, 4]})[0].tolist() == [-8, 7, 1]
    assert context.get_state("past").tolist() == [2, -3, 4]


# As Optimum merges a decoder with and without a past: the encoder's keys are computed once, and after that
# their present is an empty constant.
MERGED = """
(float[batch, 2, seq, 4] x, float[batch, 2, source, 4] encoded, float[batch, 2, past, 4] "past.own",
 float[batch, 2, source_out, 4] "past.cross", bool[1] use_cache_branch, int64[1] pick)
 => (float[] y, float[] "present.own", float[] "present.cross", float[] picked) {
    y, "present.own", "present.cross" = If(use_cache_branch) <
        then_branch = later () => (float[] y1, float[] own1, float[] cross1) {
            own1 = Concat<axis = 2>("past.own", x)
            cross1 = Constant<value = float[0, 2, 1, 4] {}>()
            y1 = Concat<axis = 2>(own1, "past.cross")
        },
        else_branch = first () => (float[] y0, float[] own0, float[] cross0) {
            own0 = Identity(x)
            cross0 = Tanh(encoded)
            y0 = Concat<axis = 2>(own0, cross0)
        }>
    picked = Gather<axis = 3>("present.own", pick)
}"""


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_merged_decoder_appends_in_one_branch_and_keeps_what_is_empty(tmp_path, level):
    empty = np.zeros((2, 2, 0, 4), np.float32)
    reference = ByHand(parse(MERGED), {"past.own": empty, "past.cross": empty})
    context = load(tmp_path, parse(MERGED), O=level).context()
    for step in range(30):
        feed = {"encoded": noise(2, 2, 7, 4), "use_cache_branch": np.array([step % 12 > 0])}
        with pytest.raises(nnc.Error, match="Gather"):
            context.run(None, feed | tokens(2, 3, pick=4))
        follow(context, reference, [feed | tokens(2, 1 + step % 2)])
    assert reference.states["past.cross"].shape == (2, 2, 7, 4)
    assert appends(tmp_path, parse(MERGED), O=level) == ([2] if level else [])


@pytest.mark.parametrize(
    "other",
    [
        "b = Concat<axis = 1>(past, x, x)",
        "b = Concat<axis = 1>(x, past)",
        "b = Identity(past)",
        "b = Identity(outer)",
        "c = Concat<axis = 1>(past, x) b = Neg(c)",
    ],
)
def test_the_other_branch_may_do_anything(tmp_path, other):
    model = parse(f"""(float[2, n] past, float[2, k] x, bool flag) => (float[] y, float[] present) {{
        outer = Concat<axis = 1>(past, x)
        present = If(flag) <
            then_branch = one () => (float[] a) {{ m = Neg(x) a = Concat<axis = 1>(past, m) }},
            else_branch = other () => (float[] b) {{ {other} }}>
        y = Concat<axis = 1>(past, present, outer)
    }}""")
    feeds = [{"x": noise(2, 3), "flag": np.array(step % 3 < 2)} for step in range(12)]
    reference = ByHand(model, {"past": np.zeros((2, 0), np.float32)})
    follow(load(tmp_path, model, state=ONE).context(), reference, feeds)
    assert appends(tmp_path, model, state=ONE) == [1]


def test_a_branch_does_not_copy_the_past(tmp_path):
    model = parse("""(float[2, n] past, float[2, k] x, bool flag) => (float[] present) {
        present = If(flag) <then_branch = later () => (float[] a) { a = Concat<axis = 1>(past, x) },
                            else_branch = first () => (float[] b) { b = Neg(x) }>
    }""")
    assert nnc.compile(model, tmp_path / "state.so", state=ONE)["kernels"] == 2  # one in each branch


@pytest.mark.parametrize(
    "body",
    [
        'y, present_k, present_v = Attention(x, x, x, "", past_k, past_v)',
        "y, present_k, present_v = com.microsoft.MultiHeadAttention<num_heads = 2>"
        '(flat, flat, flat, "", "", "", past_k, past_v)',
    ],
)
def test_attention_operators_append(tmp_path, body):
    model = parse(
        "(float[b, 2, s, 4] x, float[b, s, 8] flat, float[b, 2, p, 4] past_k, float[b, 2, p, 4] past_v)"
        f"=> (float[] y, float[] present_k, float[] present_v) {{ {body} }}",
        opset=23,
        imports=', "com.microsoft" : 1',
    )
    empty = np.zeros((3, 2, 0, 4), np.float32)
    feeds = [{"x": noise(3, 2, seq, 4), "flat": noise(3, seq, 8)} for seq in (4, 1, 1, 9)]
    reference = ByHand(model, {"past_k": empty, "past_v": empty})
    follow(load(tmp_path, model, state="past*=present*").context(), reference, feeds)
    assert appends(tmp_path, model, state="past*=present*") == [2, 2]


NAMES = """(float[2] "in.0.a", float[2] "in.1.b", float[2] "k=v", int64[2] count, float[1, 2] row,
    float[3] three) => (float[] "out.0-a", float[] "out.1-b", float[] "k=w") {
    inner = Neg("k=v") "out.0-a" = Neg("in.0.a") "out.1-b" = Neg("in.1.b") "k=w" = Neg(inner)
}"""


@pytest.mark.parametrize(
    ("options", "states", "outputs"),
    [
        ({"state": "in.*.*=out.*-*"}, ["in.0.a", "in.1.b"], ["k=w"]),
        ({"state": "in.*.b=out.*-b", "keep_output": "k=w"}, ["in.1.b"], ["k=w"]),
        ({"state": ["k=v=k=w", "in.*.a=out.*-a"]}, ["k=v", "in.0.a"], ["out.1-b"]),
        ({"state": "k=v=inner", "keep_output": ["inner", "k=w"]}, ["k=v"], ["k=w"]),
        ({"state": "*v=*w"}, ["k=v"], ["out.0-a", "out.1-b"]),
        ({"state": "in.*.*=out.*-*", "keep_output": "out*"}, ["in.0.a", "in.1.b"], []),
    ],
)
def test_patterns_pair_names(tmp_path, options, states, outputs):
    model = load(tmp_path, parse(NAMES), **options)
    assert [port.name for port in model.get_states()] == states
    assert [port.name for port in model.get_outputs()] == outputs


def test_an_input_without_a_present_stays_an_input(tmp_path):
    model = parse(
        "(float[2] past_a, float[2] past_b) => (float[] present_b) { present_b = Add(past_a, past_b) }"
    )
    context = load(tmp_path, model, state="past*=present*").context()
    assert [context.run(None, {"past_a": [1, 2]}) for _ in range(3)] == [[]] * 3
    assert context.get_state("past_b").tolist() == [3, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "row"}, "--state takes PAST=PRESENT"),
        ({"state": "past*=out*"}, "'past*' matches no input; the model has 'in.0.a'"),
        ({"state": "in.*=out.*"}, "no output 'out.0.a'; it has 'out.0-a'"),
        ({"state": "in.*=k=w"}, "equally many"),
        ({"state": "row="}, "no output ''"),
        ({"state": ["in.0.a=k=w", "in.1.b=k=w"]}, "'k=w' already belongs to a state"),
        ({"state": ["in.0.a=k=w", "in.*.*=out.*-*"]}, "'in.0.a' already belongs to a state"),
        ({"state": "count=k=w"}, "is f32[2], so it cannot become input 'count', which is i64[2]"),
        ({"state": "row=k=w"}, "cannot become input 'row'"),
        ({"state": "three=k=w"}, "cannot become input 'three'"),
        ({"state": "k=v=k=w", "const": {"k=v": 1}}, "'k=v' is a constant"),
    ],
)
def test_bad_pairs_are_refused(options, message):
    assert message in refusal(parse(NAMES), **options)


def test_the_commands_start_every_run_from_the_same_state(cli, tmp_path):
    # Any growth would break the bound.
    flags = ["--state", "past.*=present.*", "--dim", "past=0..5"]
    model = tmp_path / "decoder.onnx"
    onnx.save(parse(DECODER), model)
    timing = ["--size", "past=5", "--size", "seq=2", "--iterations", "4", "--warmup", "2", "--json"]
    (result,) = json.loads(cli("bench", model, *flags, *timing).stdout)["results"]
    assert result["shapes"]["past.key"] == [1, 2, 5, 4]
    race = json.loads(cli("compare", model, *timing, "--variant", " ".join(flags)).stdout)
    assert race["variants"][0]["error"] < 1e-5

    feed, reference = tokens(2, 3), by_hand(2)
    for given in {}, {"past.key": noise(2, 2, 4, 4), "past.value": noise(2, 2, 4, 4)}:
        np.savez(tmp_path / "in.npz", **feed, **given)
        cli("run", model, *flags, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
        reference.states |= given
        with np.load(tmp_path / "out.npz") as outputs:
            assert_same(list(outputs.values()), reference.run(feed))
