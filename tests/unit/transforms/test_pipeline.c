/* The pipeline as a whole: its options, and what holds for any graph. */
#include <stdio.h>
#include <string.h>

#include "ir/build.h"
#include "ir/text.h"
#include "support/text.h"
#include "tests/unit/transforms/agree.h"
#include "tests/unit/unit.h"
#include "transforms/pipeline.h"

enum { RANDOM_GRAPHS = 300, STEPS = 14, RANK = 4, MAX_ELEMENTS = 400 };

static const char *const doubled = "input %x \"x\": f32[2]\n"
                                   "%a = map f32[2] %x[i0] + 1.0\n"
                                   "%b = map f32[2] %x[i0] + 1.0\n"
                                   "%y = map f32[2] %a[i0] * %b[i0]\n"
                                   "output \"y\" %y\n";

TEST(each_level_adds_passes)
{
    for (int level = 0; level <= 2; level++)
        CU_ASSERT_EQUAL(optimised(doubled, level)->body->nodes.count, 3 - level);
}

TEST(options_override_the_level)
{
    PipelineOptions options = {.level = 1};
    CU_ASSERT(pass_is_on(&options, "reuse-memory") && !pass_is_on(&options, "fast-convolution"));
    PUSH(options.enabled, "fuse");
    PUSH(options.disabled, "cse");
    CU_ASSERT(pass_is_on(&options, "fuse") && !pass_is_on(&options, "cse"));
    Graph *graph = parse_graph(doubled);
    run_pipeline(graph, &options);
    CU_ASSERT_EQUAL(graph->body->nodes.count, 1);
}

static void run_with(void *options)
{
    run_pipeline(parse_graph(doubled), options);
}

TEST(unknown_names_fail)
{
    Strings names = {0};
    PUSH(names, "fuze");
    PipelineOptions wrong[] = {{.disabled = names}, {.enabled = names}, {.print_after = names}};
    for (int i = 0; i < LENGTH(wrong); i++) {
        const char *message = attempt(run_with, &wrong[i]);
        CU_ASSERT(message && strstr(message, "there is no pass 'fuze'"));
    }
}

TEST(folding_releases_weights_but_not_those_it_shares)
{
    Graph *graph = parse_graph("%a = const f32[32, 32] random 1\n"
                               "%b = const f32[32, 32] random 2\n"
                               "%flat = reshape f32[1024] %b\n"
                               "%sum = map f32[32, 32] %a[i1, i0] + %b[i0, i1]\n"
                               "output \"flat\" %flat\n"
                               "output \"sum\" %sum\n");
    const Blob *a = graph->body->nodes.at[0]->attributes.data, *b = graph->body->nodes.at[1]->attributes.data;
    pass_named("fold")->run(graph);
    CU_ASSERT(!a->data && b->data);
    CU_ASSERT_PTR_EQUAL(graph->body->results.at[0]->node->attributes.data, b);
}

TEST(a_fused_node_keeps_every_origin)
{
    Graph *graph = optimised("input %x \"x\": f32[2, 2]\n"
                             "%t = map f32[2, 2] %x[i1, i0] @ Transpose \"t\"\n"
                             "%p = matmul f32[2, 2] @ MatMul \"p\"\n %t\n %x\n"
                             "%e = map f32[2, 2] exp(%p[i0, i1]) @ Exp \"e\"\n"
                             "%y = map f32[2, 2] -%e[i0, i1] @ Neg \"y\"\n"
                             "output \"y\" %y\n",
                             2);
    CU_ASSERT_EQUAL(graph->body->nodes.count, 1);
    CU_ASSERT_EQUAL(origin_sources(graph->body->nodes.at[0]->origin).count, 4);
}

TEST(a_long_chain_fuses_in_bounded_pieces)
{
    enum { LINKS = 3000 };
    Text text = {0};
    text_print(&text, "input %%0 \"x\": f32[2]\n");
    for (int i = 0; i < LINKS; i++)
        text_print(&text, "%%%d = map f32[2] %%%d[i0] * cos(%%%d[i0])\n", i + 1, i, i);
    text_print(&text, "output \"y\" %%%d\n", LINKS);
    Graph *graph = optimised(text_string(&text), 2);
    CU_ASSERT(graph->body->nodes.count < LINKS / 4);
    EACH (node, graph->body->nodes)
        CU_ASSERT(node->fields.at[RESULT].element->size <= 1000);
}

/* Random graphs, of tensors that all have four small axes. */

static Value *random_constant(uint64_t *state, Shape shape)
{
    Blob *data = blob_new((size_t)static_count(shape) * sizeof(float));
    for (int64_t i = 0; i < static_count(shape); i++)
        scalar_write(F32, data->data, i, (Scalar){.f = (double)random_between(state, -8, 8) / 8});
    return constant(F32, shape, data);
}

/* Some earlier value of x's shape, which may be x. */
static Value *partner(uint64_t *state, Values values, Value *x)
{
    EACH (value, values)
        if (same_shape(value->shape, x->shape) && random_between(state, 0, 1))
            return value;
    return x;
}

static Value *rearranged(uint64_t *state, Value *x, int axis)
{
    int other = (int)random_between(state, 0, RANK - 1);
    Expr *zero = ex_index(0), *one = ex_index(1), *size = x->shape.at[axis];
    Shape none = TUPLE(zero, zero, zero, zero), merged = shape_with(x->shape, axis, one);
    switch (random_between(state, 0, 5)) {
    case 0: return reshape(x, shape_with(merged, other, ex_mul(merged.at[other], size)));
    case 1: return reshape(x, shape_with(shape_with(x->shape, axis, x->shape.at[other]), other, size));
    case 2: return pad(x, shape_with(none, axis, one), shape_with(none, other, one), ex_number(F32, 0.5));
    case 3: return slice(x, axis, ex_plus(size, -1), ex_ceildiv(size, ex_index(2)), ex_index(-2));
    default: return move_axis(x, axis, other);
    }
}

static Value *random_operation(uint64_t *state, Values values)
{
    int64_t oldest = random_between(state, 0, 3) ? values.count - 1 : 0;
    Value *x = values.at[random_between(state, oldest, values.count - 1)];
    int axis = (int)random_between(state, 0, RANK - 1);
    Expr *channels = shape_last(x->shape), *one = ex_index(1), *three = ex_index(3);
    switch (random_between(state, 0, 15)) {
    case 0: return unary(TANH, x);
    case 1: return add(x, partner(state, values, x));
    case 2: return mul(x, random_constant(state, TUPLE(channels)));
    case 3: return sub(x, random_constant(state, shape_range(x->shape, axis, RANK)));
    case 4: return sub(x, mean(x, 1U << axis, true));
    case 5: return reduce(MAX, x, 1U << axis, true);
    case 6: return concat(VALUES_OF(partner(state, values, x), x), axis);
    case 7: return softmax(x, axis);
    case 8: return matmul(x, random_constant(state, TUPLE(channels, three)));
    case 9: return matmul(softmax(matmul(x, move_axis(x, 2, 3)), 3), partner(state, values, x));
    case 10:
        return conv(x, random_constant(state, TUPLE(one, one, channels, three)),
                    (Convolution){1, {1, 2}, {1, 1}});
    default: return rearranged(state, x, axis);
    }
}

static const char *random_graph(uint64_t seed)
{
    Graph graph = {.body = region_open()};
    Values values = VALUES_OF(region_param(F32, static_shape(RANK, (int64_t[]){2, 3, 2, 4})));
    PUSH(graph.inputs, (Port){"x", F32, values.at[0]->shape});
    while (values.count < STEPS) {
        Value *next = random_operation(&seed, values);
        if (static_count(next->shape) <= MAX_ELEMENTS)
            PUSH(values, next);
    }
    Values results = VALUES_OF(values.at[STEPS - 1], values.at[random_between(&seed, 0, STEPS - 1)]);
    region_close(results);
    EACH (result, results)
        PUSH(graph.outputs, (Port){format("y%d", result_at), F32, result->shape});
    return print_graph(&graph, (PrintOptions){.whole_constants = true});
}

TEST(random_graphs_keep_their_outputs)
{
    for (uint64_t seed = 1; seed <= RANDOM_GRAPHS; seed++) {
        const char *text = random_graph(seed);
        bool agree = graphs_agree(parse_graph(text), optimised(text, 2));
        if (!agree)
            fprintf(stderr, "\nthe outputs of this graph changed:\n%s", text);
        CU_ASSERT(agree);
    }
}
