"""Branches, loops, recurrent operators, sequences and optionals, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx_models import assert_same, check, node_model, parse, refusal, run, run_reference

import nnc.backend


def noise(*shape):
    return np.random.default_rng(len(shape) + sum(shape)).normal(size=shape).astype("f")


def agree(graph, *feeds, opset=21):
    """Each feed lists the inputs in order."""
    model = parse(graph, opset)
    names = [port.name for port in model.graph.input]
    for level in 0, 2:
        compiled = nnc.backend.prepare(model, O=level)
        for values in feeds:
            feed = {name: np.asarray(value) for name, value in zip(names, values, strict=True)}
            assert_same(compiled.run(feed), run_reference(model, feed))


@pytest.fixture
def ir_of(cli, tmp_path):
    def text(graph):
        onnx.save(parse(graph), tmp_path / "model.onnx")
        return cli("compile", tmp_path / "model.onnx", "-O0", "--emit", "ir", "-o", "-").stdout

    return text


def test_branches_capture_values_and_differ_in_size():
    graph = """(bool c, float[N, 3] x) => (float[?, 3] y, float[N, 3] z) {
        e = Exp(x)
        a, z = If(c) <
            then_branch = t() => (float[?, 3] p, float[N, 3] q) { p = Concat<axis=0>(e, x) q = Identity(x) },
            else_branch = f() => (float[?, 3] r, float[N, 3] s) { r = Neg(e) s = Abs(r) }>
        y = Relu(a) }"""
    agree(graph, (True, noise(2, 3)), (False, noise(5, 3)), (True, noise(0, 3)))


SQUEEZE_IF_ONE = """(float[{}] x) => (y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
    size = Shape<end=1>(x)
    c = Equal(size, one)
    a = If(c) <then_branch = t() => (p) {{ p = Squeeze(x, zero) }},
               else_branch = f() => (q) {{ q = Identity(x) }}>
    y = {} }}"""


def test_a_known_condition_leaves_no_branch(ir_of):
    graph = SQUEEZE_IF_ONE.format("2, 3", "Neg(a)")
    assert_same(run(parse(graph), [noise(2, 3)]), [-noise(2, 3)])
    assert "check" not in ir_of(graph)


def test_branches_of_different_rank_follow_the_likely_size():
    graph = SQUEEZE_IF_ONE.format("N, 3", "Neg(a)")
    agree(graph, [noise(1, 3)])
    assert "differ in rank" in refusal(parse(graph), {"x": noise(2, 3)})


def test_the_rest_of_the_model_overrules_the_likely_rank():
    agree(SQUEEZE_IF_ONE.format("N, 3", "Transpose<perm=[1, 0]>(a)"), [noise(2, 3)])


def test_data_that_decides_a_rank_gets_the_higher_one():
    model = parse("""(bool[2] flags, float[1] x) => (y) {
        [view] c, d = Split<num_outputs=2>(flags)
        [subject] y = If(c) <then_branch = t() => (p) { p = Squeeze(x) },
                             else_branch = f() => (q) { q = Neg(x) }> }""")
    assert_same(run(model, [np.array([False, True]), noise(1)]), [-noise(1)])
    assert "node 'subject' (If): its branches differ" in refusal(model, [np.array([True, False]), noise(1)])


def test_a_branch_that_cannot_be_built_is_an_error_only_if_taken():
    graph = """(bool c, float[2, 3] x) => (y) {{
        y = If(c) <then_branch = t() => (p) {{ [bad] p = MatMul(x, x) }},
                   else_branch = f() => (q) {{ q = {} }}> }}"""
    model, x = parse(graph.format("Neg(x)")), noise(2, 3)
    assert_same(run(model, [np.array(False), x]), [-x])
    assert "node 'bad' (MatMul): the inner sizes" in refusal(model, [np.array(True), x])
    assert "node 'bad' (MatMul)" in refusal(parse(graph.format("Gemm(x, x)")))


def test_a_damaged_tensor_in_a_branch_is_refused_at_once():
    model = parse("""(bool c) => (y) {
        y = If(c) <then_branch = t() => (p) <float[3] w = {1, 2}> { p = Neg(w) },
                   else_branch = f() => (q) { q = Constant<value_floats=[1.0]>() }> }""")
    assert "tensor 'w'" in refusal(model)


def test_loops_end_by_count_or_by_condition():
    graph = """(int64 n, bool go, float x) => (float y, float[?] all, int64[?] steps) <float limit = {20}> {
        y, all, steps = Loop(n, go, x) <
            body = b(int64 i, bool c, float v) => (bool d, float w, float seen, int64 step) {
                w = Add(v, v) d = Less(w, limit) seen = Identity(v) step = Identity(i) }> }"""
    ends = (3, True), (2**63 - 1, True), (0, True), (-1, True), (5, False)
    agree(graph, *[(n, go, np.float32(1)) for n, go in ends])


def test_carried_values_swap_and_grow():
    graph = """(int64 n, float[1, 2] x, float[N, 2] y) => (float[?, 2] p, float[?, 2] q) {
        p, q = Loop(n, "", x, y) <
            body = b(int64 i, bool c, float[?, 2] u, float[?, 2] v) => (bool d, r, s) {
                d = Identity(c) r = Identity(v) s = Concat<axis=0>(u, v) }> }"""
    agree(graph, *[(n, noise(1, 2), noise(2, 2)) for n in (0, 1, 6)])


def test_nested_loops_see_outer_iterations():
    graph = """(int64 n, int64 x) => (int64 y) {
        y = Loop(n, "", x) <body = outer(int64 i, bool c, int64 a) => (bool d, int64 b) {
            d = Identity(c)
            b = Loop(i, "", a) <body = inner(int64 j, bool e, int64 u) => (bool f, int64 v) {
                f = Identity(e) p = Mul(i, j) v = Add(u, p) }> }> }"""
    agree(graph, (0, 1), (6, 1))


def test_loops_that_cannot_work():
    graph = """(int64 n, float[2] x) => (y) <int64[1] zero = {{0}}> {{
        [subject] y = Loop({}, "", x) <body = b(i, c, v) => (c, w) {{ w = {} }}> }}"""
    assert "node 'subject' (Loop): the loop never ends" in refusal(parse(graph.format('""', "Neg(v)")))
    assert "ranks must be fixed" in refusal(parse(graph.format("n", "Unsqueeze(v, zero)")))


def test_a_stacked_value_must_keep_its_shape():
    model = parse("""(int64 n) => (y) <int64 zero = {0}, int64 one = {1}> {
        [subject] y = Loop(n, "") <body = b(i, c) => (c, w) { w = Range(zero, i, one) }> }""")
    assert "subject" in refusal(model, [np.array(3)])


def test_scan_axes_and_directions():
    graph = """(float[2] s, float[2, T] x, float[T, 2] y) => (float[2] r, float[2, T] p, float[T, 2] q) {
        r, p, q = Scan(s, x, y) <num_scan_inputs=2, scan_input_axes=[-1, 0], scan_input_directions=[1, 0],
            scan_output_axes=[1, 0], scan_output_directions=[0, 1],
            body = b(float[2] a, float[2] u, float[2] v) => (float[2] n, float[2] e, float[2] f) {
                e = Mul(a, u) n = Add(e, v) f = Neg(n) }> }"""
    agree(graph, *[(noise(2), noise(2, length), noise(length, 2)) for length in (1, 5)])


def test_batched_scan_with_lengths():
    graph = """(int64[B] lengths, float[B, 2] s, float[B, T, 2] x) => (float[B, 2] r, float[B, T, 2] y) {
        r, y = Scan(lengths, s, x) <num_scan_inputs=1, directions=[1],
            body = b(float[2] a, float[2] u) => (float[2] n, float[2] e) { n = Add(a, u) e = Mul(a, u) }> }"""
    agree(graph, ([4, 1, 3], noise(3, 2), noise(3, 4, 2)), opset=8)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent_inputs(operator, directions, lengths):
    width, state = 5 * GATES[operator], noise(directions, 3, 5)
    weights = [noise(directions, width, 2), noise(directions, width, 5) / 2, noise(directions, 2 * width)]
    memory = [-state, noise(directions, 15)] if operator == "LSTM" else []
    return [noise(4, 3, 2), *weights, lengths and np.array(lengths, "i"), state, *memory]


def recurrent_node(operator, **attributes):
    return {"outputs": 3 if operator == "LSTM" else 2, "hidden_size": 5, **attributes}


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize(
    ("direction", "lengths"), [("forward", None), ("reverse", None), ("bidirectional", [4, 0, 2])]
)
def test_recurrent_directions(operator, direction, lengths):
    inputs = recurrent_inputs(operator, 1 + (direction == "bidirectional"), lengths)
    check(operator, *inputs, ways=["dynamic", "late"], **recurrent_node(operator, direction=direction))


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        (
            "RNN",
            {"clip": 0.5, "activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [1.0]},
        ),
        ("GRU", {"clip": 0.5, "linear_before_reset": 1}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        ("GRU", {"activations": ["Softplus", "ThresholdedRelu"], "activation_alpha": [0.25]}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "LeakyRelu", "Elu"], "activation_alpha": [0.5, 2.0]}),
    ],
)
def test_recurrent_attributes(operator, attributes):
    check(
        operator,
        *recurrent_inputs(operator, 1, None),
        ways=["fixed"],
        **recurrent_node(operator, **attributes),
    )


def test_recurrent_layout_puts_the_batch_first():
    inputs, node = recurrent_inputs("LSTM", 2, [1, 4, 2]), recurrent_node("LSTM", direction="bidirectional")
    y, *states = run_reference(*node_model("LSTM", inputs, ["late"], **node))
    swapped = [x.swapaxes(0, 1) if k in (0, 5, 6) else x for k, x in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]]
    assert_same(run(*node_model("LSTM", swapped, ["late"], layout=1, **node)), expected)


def test_recurrent_lengths_are_checked():
    model, feed = node_model("GRU", recurrent_inputs("GRU", 1, [4, 5, 2]), ["late"])
    assert "a length is 5; it must be from 0 to 4" in refusal(model, feed)


def test_sequence_positions_at_run_time():
    graph = """(float[N, 2] a, float[1, 3] b, int64 i, int64 j, int64 k) => (float[?, ?] y, int64 n) {
        c = Neg(a)
        s = SequenceConstruct(a, b) t = SequenceInsert(s, c, i) u = SequenceErase(t, j)
        y = SequenceAt(u, k) n = SequenceLength(u) }"""
    places = (0, 0, 0), (2, 0, 1), (-1, -1, -1), (1, 1, -2), (-2, 2, 0)
    agree(graph, *[(noise(3, 2), noise(1, 3), *place) for place in places])
    beyond = [noise(3, 2), noise(1, 3), *map(np.array, (0, 0, 2))]
    assert "position 2 is out of range for a sequence of length 2" in refusal(parse(graph), beyond)


GROWING = """(int64 n, float[N, 8, 2] x) => (float[{}] y) <int64[1] one = {{1}}> {{
    empty = SequenceEmpty()
    s = Loop(n, "", empty) <
        body = b(int64 i, bool c, seq(float[?, ?, ?]) t) => (bool d, seq(float[?, ?, ?]) u) {{
        d = Identity(c) start = Reshape(i, one) end = {} part = Slice(x, start, end, one)
        u = SequenceInsert(t, part) }}>
    y = ConcatFromSequence<{}>(s) }}"""


def test_a_sequence_grows_in_a_loop():
    feeds = [(n, noise(3, 8, 2)) for n in (1, 6)]
    agree(GROWING.format("?, ?, ?", "Add(start, start)", "axis=1"), *feeds)
    agree(GROWING.format("?, ?, ?", "Add(start, one)", "axis=-1"), *feeds)
    agree(GROWING.format("?, ?, ?, ?", "Add(start, one)", "axis=2, new_axis=1"), *feeds)


def test_sequences_that_cannot_be_joined():
    model = parse(GROWING.format("?, ?, ?", "Add(start, start)", "axis=0"))
    assert "(ConcatFromSequence)" in refusal(model, [np.array(2), noise(3, 8, 2)])
    assert "the sequence is empty" in refusal(model, [np.array(0), noise(3, 8, 2)])


@pytest.mark.parametrize(
    ("declared", "node", "split"),
    [
        ("int64", "SplitToSequence<axis=1, keepdims=0>(x)", 0),
        ("int64", "SplitToSequence<axis=1>(x)", 0),
        ("int64", "SplitToSequence<axis=1>(x, split)", 3),
        ("int64[3]", "SplitToSequence<axis=1>(x, split)", [2, 0, 5]),
        ("int64[K]", "SplitToSequence<axis=1>(x, split)", [0, 2, 0, 5]),
    ],
)
def test_split_map_and_join(declared, node, split):
    graph = f"""(float[2, N, 3] x, {declared} split, int64 k) => (y, z) {{
        s = {node}
        t = SequenceMap(s, k) <body = b(float[] e, int64 unused) => (float[] r) {{ r = Softmax<axis=1>(e) }}>
        y = SequenceAt(t, k) z = ConcatFromSequence<axis=1>(t) }}"""
    agree(graph, *[(noise(2, 7, 3), split, k) for k in (1, -1)])


def test_branches_give_sequences_and_optionals():
    graph = """(bool c, float[N] x) => (int64 n, bool has, float[?] y) {
        s, o = If(c) <
            then_branch = t() => (seq(float[N]) p, optional(float[N]) q) {
                p = SequenceConstruct(x, x) q = Optional(x) },
            else_branch = f() => (seq(float[N]) u, optional(float[N]) v) {
                u = SequenceEmpty() v = Optional<type=float[N]>() }>
        n = SequenceLength(s) has = OptionalHasElement(o)
        y = If(has) <then_branch = g() => (float[?] a) { a = OptionalGetElement(o) },
                     else_branch = h() => (float[?] b) { b = Neg(x) }> }"""
    agree(graph, (True, noise(3)), (False, noise(4)))


def test_a_loop_fills_an_optional():
    graph = """(int64 n, float[N] x) => (float[?] y) {
        none = Optional<type=float[N]>()
        o = Loop(n, "", none) <
          body = b(int64 i, bool c, optional(float[N]) p) => (bool d, optional(float[N]) q) {
            d = Identity(c) has = OptionalHasElement(p)
            v = If(has) <then_branch = t() => (float[N] s) { e = OptionalGetElement(p) s = Add(e, x) },
                         else_branch = f() => (float[N] r) { r = Neg(x) }>
            q = Optional(v) }>
        y = OptionalGetElement(o) }"""
    x = noise(3)
    assert_same(run(parse(graph), [np.array(4), x]), [2 * x])
    assert "the optional is empty" in refusal(parse(graph), [np.array(0), x])


@pytest.mark.parametrize("operator", ["SequenceConstruct", "Optional"])
def test_only_tensors_are_outputs(operator):
    assert "'y' is not a tensor" in refusal(parse(f"(float[2] x) => (y) {{ y = {operator}(x) }}"))


def test_checked_sizes_stay_simple(ir_of):
    graph = """(float[1, 1, N] x) => (y) <int64[1] zero = {0}, int64[1] last = {-1}, int64[1] axis = {2}> {
        a = AveragePool<kernel_shape=[10], strides=[5]>(x)
        b = AveragePool<kernel_shape=[2], pads=[1, 1]>(a)
        c = Slice(b, zero, last, axis)
        y = Add(a, c) }"""
    agree(graph, [noise(1, 1, 33)])
    assert "broadcast" not in ir_of(graph)


def test_what_a_branch_establishes_ends_with_it():
    graph = """(float[N] x) => (float[?] y, float[?] z) <int64[1] zero = {0}, int64[1] four = {4}> {
        n = Shape(x) long = Greater(n, four)
        y = If(long) <then_branch = t() => (float[?] p) { p = Slice(x, zero, four) },
                      else_branch = f() => (float[?] q) { q = Slice(x, zero, four) }>
        z = Slice(x, zero, four) }"""
    agree(graph, *[[noise(n)] for n in (0, 3, 4, 5)])


def test_sizes_that_were_broadcast_together_stay_simple(ir_of):
    graph = "(float[A] a, float[B] b) => (y) { c = Add(a, b) d = Mul(c, a) y = Sub(b, d) }"
    agree(graph, (noise(1), noise(3)), (noise(3), noise(1)), (noise(1), noise(0)))
    assert ir_of(graph).count("= map f32[select(A == 1, B, A)]") == 3


def test_no_steps_leave_the_initial_states():
    x, *rest = recurrent_inputs("GRU", 1, None)
    outputs = run(*node_model("GRU", [x[:0], *rest], ["dynamic", "late"], **recurrent_node("GRU")))
    assert_same(outputs, [np.zeros((0, 1, 3, 5), "f"), rest[-1]] * 2)


def test_recurrence_in_float16():
    inputs = [x if x is None else x.astype("e") for x in recurrent_inputs("LSTM", 1, None)]
    wide = [x if x is None else x.astype("f") for x in inputs]
    expected = run_reference(*node_model("LSTM", wide, ["late"], **recurrent_node("LSTM")))
    outputs = run(*node_model("LSTM", inputs, ["fixed"], **recurrent_node("LSTM")))
    assert_same(outputs, [x.astype("e") for x in expected])


def test_each_iteration_draws_afresh():
    model = parse("""(int64 n) => (y) {
        y = Loop(n, "") <body = b(i, c) => (c, w) { w = RandomUniform<shape=[4]>() }> }""")
    assert len(np.unique(run(model, [np.array(5)])[0])) == 20


def test_deep_nests_of_changing_loops_are_refused():
    body = "v0 = Concat<axis=0>(u0, u0)"
    for k in range(1, 21):
        body = f"""s{k} = Concat<axis=0>(x, x)
            v{k} = Loop(n, "", s{k}) <body = b(i{k}, c{k}, u{k - 1}) => (c{k}, v{k - 1}) {{ {body} }}>"""
    assert "nested too deeply" in refusal(parse(f"(int64 n, float[1] x) => (v20) {{ {body} }}"))


def test_a_loop_appends_only_in_some_iterations():
    graph = """(float[N, 6] x, int64 n) => (y) <float zero = {0}> {
        empty = SequenceEmpty<dtype=7>()
        s = Loop(n, "", empty) <body = b(int64 i, bool c, seq(int64[?, ?]) p) => (bool d, q) {
            d = Identity(c) row = Gather(x, i) total = ReduceSum<keepdims=0>(row) keep = Greater(total, zero)
            q = If(keep) <
                then_branch = t() => (u) { m = Greater(row, zero) at = NonZero(m) u = SequenceInsert(p, at) },
                else_branch = f() => (v) { v = Identity(p) }> }>
        y = ConcatFromSequence<axis=1>(s) }"""
    agree(graph, (noise(9, 6), 9), (noise(30, 6), 20))


def test_a_loop_consumes_a_sequence():
    graph = """(float[N, 2] x, int64 n) => (rest, taken) <int64 zero = {0}> {
        s = SplitToSequence<keepdims=0>(x)
        t, taken = Loop(n, "", s) <body = b(int64 i, bool c, seq(float[2]) p) => (bool d, q, e) {
            d = Identity(c) e = SequenceAt(p, zero) q = SequenceErase(p, zero) }>
        rest = ConcatFromSequence<axis=0, new_axis=1>(t) }"""
    agree(graph, (noise(5, 2), 3), (noise(2, 2), 1))
