/* The text form: what is printed, what else is accepted, and what is refused. */
#include "ir/clone.h"
#include "tests/unit/ir/helpers.h"

static const char *reprint(const char *text)
{
    return print_graph(parse_graph(text), (PrintOptions){.origins = true});
}

static const char everything[] =
    "symbol batch 0..2147483647 likely 1\n"
    "symbol \"past + 1\" 1..512 likely 128\n"
    "symbol n 0..8 likely 1\n"
    "symbol step 0..8 likely 1\n"
    "symbol output -9223372036854775808..9223372036854775807 likely 0\n"
    "seed output\n"
    "compiled \"scale\"\n"
    "metadata \"a \\\"key\\\"\" \"two\\x0alines\\\\\"\n"
    "input %0 \"x\": f32[batch, 8]\n"
    "input %1 \"ids\": i64[\"past + 1\"] limit 30522\n"
    "input %2 \"nibbles\": u8[2] as u4[3] state\n"
    "%3 = const f32[8] {1, -0, 0.1, 1e+10, inf, nan, -nan, 0x7f800001}\n"
    "%4 = matmul f32[batch, 4] $0 = acc + %3[i1]; $0 * tanh($0) @ Gemm \"fc\", Tanh \"\"\n"
    "    %0\n"
    "    [8, 4] guard(i0 - i1 < 3, %3[(i0 + i1 * 3) % 8] - -2.0, -(%3[0] * 3.0))\n"
    "%5 = reduce(combine=add) f32[]\n"
    "    %4\n"
    "check(message=\"{} is too large\") [\"past + 1\"] %1[i0] < 100\n"
    "    [\"past + 1\"] index(%1[i0])\n"
    "    [\"past + 1\"] 0\n"
    "n = bind min(max(index(%5[]), 0), 8)\n"
    "%6, step = loop f32[] n with %5 {\n"
    "    param %7: f32[]\n"
    "    %8 = if f32[] step % 2 == 0 & %7[] < 1.0 {\n"
    "        %9 = map f32[] bitcast(f32, bitcast(u32, %7[]) | 1)\n"
    "        yield %9\n"
    "    } {\n"
    "        yield %7\n"
    "    }\n"
    "    yield %8\n"
    "}\n"
    "%10 = reshape f32[batch, 4, 1] %4\n"
    "%11 = conv(groups=1, strides=[2], dilations=[1]) f16[batch, 2, 1] f16(acc)\n"
    "    %10\n"
    "    [1, 1, 1] 1.0\n"
    "%12 = norm(centred, epsilon=1e-05) f64[3]\n"
    "    [3] select(i0 < 1, f64(0.1), 2.0)\n"
    "output \"y\" %11 axes [\"batch\", _, \"one\"]\n"
    "output \"z\" %6\n"
    "output \"kept\" %2 as u4[3] state\n";

TEST(every_construct_prints_as_it_was_read)
{
    EXPECT_TEXT(reprint(everything), everything);
}

static void expect_same_clone(void *graph)
{
    EXPECT_TEXT(print_graph(clone_graph(graph), (PrintOptions){.origins = true}), everything);
}

TEST(every_construct_survives_cloning_in_any_session)
{
    Graph *graph = parse_graph(everything);
    expect_same_clone(graph);
    run_apart(expect_same_clone, graph);
}

TEST(writers_may_be_looser_than_the_printer)
{
    EXPECT_TEXT(reprint("\n# a comment\nsymbol n\n"
                        "input %in.put \"x\": i8[n]  # another\n\n"
                        "%k = const i8[5] {\n1,\n-2, ...\n}\n"
                        "%sum = map i8[ 1 + n - 1 ] $long = (2 *\n%in.put[i0]);\n  $long + %k[3 + 2 * -1]\n"
                        "%seven = map u16[] 7\n"
                        "output \"y\" %sum"),
                "symbol n 0..2147483647 likely 1\n"
                "input %0 \"x\": i8[n]\n"
                "%1 = const i8[5] {1, -2, 1, -2, 1}\n"
                "%2 = map i8[n] %0[i0] * 2 + %1[1]\n"
                "%3 = map u16[] 7\n"
                "output \"y\" %2\n");
}

TEST(symbols_get_names_of_their_own)
{
    static const char *const names[] = {"n", "n", "n.1", "i0", "acc", "nan", "", "a\"b\n", "max", "input"};
    Graph *graph = graph_open();
    Shape shape = {0};
    for (int i = 0; i < LENGTH(names); i++)
        shape = shape_append(shape, ex_symbol(names[i], 0, 9, 1));
    graph_close(graph, VALUES_OF(graph_input(graph, F32, shape)));
    EXPECT_MESSAGE(print_graph(graph, (PrintOptions){0}),
                   "f32[n, n.1, n.1.1, \"i0\", \"acc\", \"nan\", \"\", \"a\\\"b\\x0a\", max, input]");
    EXPECT_TEXT(show_shape(shape), "[n, n, n.1, i0, acc, nan, , a\"b\\x0a, max, input]");
    CU_ASSERT(round_trips(graph));
}

TEST(the_order_in_which_values_were_built_does_not_show)
{
    Graph *graph = graph_open();
    Value *older = scalar(ex_integer(I64, 1)), *newer = scalar(ex_integer(I64, 2));
    place(newer->node);
    Expr *sum = ex_add(ex_cast(INDEX, field_of(older).element), ex_cast(INDEX, field_of(newer).element));
    CU_ASSERT(round_trips(graph_close(graph, VALUES_OF(scalar(ex_cast(F32, sum))))));
}

TEST(constants_keep_every_bit)
{
    uint64_t state = 1;
    for (int dtype = 0; dtype < INDEX; dtype++) {
        if (dtype_info(dtype)->kind == KIND_NONE)
            continue;
        Blob *data = blob_new(300 * (size_t)dtype_bytes(dtype));
        for (size_t i = 0; i < data->size; i++)
            ((uint8_t *)data->data)[i] = (uint8_t)(random_bits(&state) % (dtype == BOOL ? 2 : 256));
        Graph *graph = graph_open();
        graph_close(graph, VALUES_OF(cast(F64, constant(dtype, SIZES(300), data))));
        Graph *read = parse_graph(print_graph(graph, (PrintOptions){.whole_constants = true}));
        CU_ASSERT(memcmp(read->body->nodes.at[0]->attributes.data->data, data->data, data->size) == 0);
        EXPECT_MESSAGE(parse_failure(print_graph(graph, (PrintOptions){0})), "printed without its elements");
    }
}

TEST(random_constants_are_seeded_and_in_range)
{
    Graph *graph = parse_graph("%a = const f32[500] random 1\n%b = const f32[500] random 1\n"
                               "%c = const f16[500] random 2 0.5..1.5\n%d = const i32[500] random 3 -2..2\n"
                               "output \"a\" %a\noutput \"b\" %b\noutput \"c\" %c\noutput \"d\" %d");
    Tensors t = evaluate_graph(graph, (Tensors){0});
    static const double ranges[][2] = {{-1, 1}, {-1, 1}, {0.5, 1.5}, {-2, 2}};
    for (int k = 0; k < t.count; k++) {
        double low = INFINITY, high = -INFINITY;
        for (int i = 0; i < 500; i++) {
            low = fmin(low, element(t.at[k], i));
            high = fmax(high, element(t.at[k], i));
        }
        CU_ASSERT(low >= ranges[k][0] && low < ranges[k][0] + 0.1);
        CU_ASSERT(high <= ranges[k][1] && high > ranges[k][1] - 0.1);
    }
    EXPECT_TEXT(show_tensor(t.at[0]), show_tensor(t.at[1]));
}

TEST(mistakes_are_reported_with_their_line)
{
    static const char *const cases[][2] = {
        {"%y = map f32[2] %z[i0]", "line 2: %z is not defined here"},
        {"\n\n%y = mop f32[2] 1", "line 4: expected an operation, not 'mop'"},
        {"%y = map f32[2] %x[i1]", "line 2: there is no axis for i1"},
        {"%y = map f32[2] %x[i0, 0]", "line 2: a load has 2 positions for 1 axes"},
        {"%y = map i32[2] %x[i0]", "line 2: the result has type f32, not i32"},
        {"%y = map f32[2] %x[i0] + i0", "line 2: the operands of add have different types, f32 and index"},
        {"%y = map f32[2] acc", "line 2: acc has no meaning here"},
        {"%y = map u8[] 256", "line 2: 256 is not a value of type u8"},
        {"%y = map u8[] bitcast(u8, 1.0)", "line 2: f32 cannot be bitcast to u8"},
        {"%y = map f32[m] 1", "line 2: m is not defined here"},
        {"%y = map index[] 1", "line 2: no tensor has type index"},
        {"%x = map f32[] 1", "line 2: %x is defined twice"},
        {"%y = const f32[2] {1}", "line 2: the constant has too few elements"},
        {"%y = const f32[2] {1,\n2, 3}", "line 3: the constant has too many elements"},
        {"%y = softmax f32[2]\n[2] 1 +\n", "line 3: expected an expression, not the end of the line"},
        {"%y = softmax f32[3]\n%x\n", "line 2: field 1 is f32[2], not f32[3]"},
        {"%y = softmax(axes=1) f32[2]\n%x", "line 2: expected an attribute, not 'axes'"},
        {"output \"y %x", "line 2: a string has no end"},
        {"if true {\n%y = map f32[] 1\nyield\n} {\nyield\n}\noutput \"y\" %y",
         "line 8: %y is not defined here"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        EXPECT_TEXT(parse_failure(format("input %%x \"x\": f32[2]\n%s", cases[i][0])), cases[i][1]);
    Text deep = {0};
    for (int i = 0; i < 100000; i++)
        text_print(&deep, "(");
    EXPECT_MESSAGE(parse_failure(format("%%y = map f32[] %s", deep.bytes)), "nested more than");
}

TEST(damaged_text_is_refused_or_still_a_graph)
{
    uint64_t state = 2;
    for (int trial = 0; trial < 1500; trial++) {
        int cut = (int)random_between(&state, 0, LENGTH(everything) - 2);
        int from = (int)random_between(&state, 0, LENGTH(everything) - 2);
        int resume = cut + (int)random_between(&state, 0, trial % 2 ? 2 : 30);
        const char *text = format("%.*s%.*s%s", cut, everything, trial % 5, everything + from,
                                  resume < LENGTH(everything) ? everything + resume : "");
        const char *failure = parse_failure(text);
        CU_ASSERT(failure ? strstr(failure, "line ") || strstr(failure, "invalid graph")
                          : round_trips(parse_graph(text)));
    }
}

TEST(kernel_expressions_can_be_shown)
{
    Expr *position = ex_add(ex_variable(LANE, ex_index(8)), ex_variable(40, ex_index(3)));
    Expr *read = ex_intern((Expr){.op = READ, .dtype = F32, .count = 1, .args = &position, .id = 2});
    Expr *local = ex_intern((Expr){.op = LOCAL, .dtype = F32, .id = 5, .lanes = 1});
    EXPECT_TEXT(show_expr(ex_mul(read, local)), "buffer2[i40 + lane] * local5");
}

TEST(a_drawing_keeps_names_as_text)
{
    const char *dot = print_dot(parse_graph("input %x \"a\\\"]; \\\\N &lt;\\x0a\": f32[2]\n"
                                            "%y = map f32[2] -%x[i0] @ Neg \"minus\"\noutput \"y\" %y"));
    EXPECT_MESSAGE(dot, "label=\"input a\\\"]; \\\\N &amp;lt;\\\\x0a\\l%0: f32[2]\\l\"];");
    EXPECT_MESSAGE(dot, "label=\"map\\l%1: f32[2]\\l-%0[i0]\\lNeg minus\\l\"];\n  n0 -> n1;");
    EXPECT_MESSAGE(print_dot(parse_graph(everything)), "subgraph cluster_");
}
