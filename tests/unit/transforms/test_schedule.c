/* What holds for the schedule of any graph. The peak is counted here in a slower, plainer way. */
#include "ir/build.h"
#include "ir/verify.h"
#include "tests/unit/unit.h"
#include "transforms/passes.h"

enum { GRAPHS = 400, STEPS = 30 };

static Value *any_of(uint64_t *state, Values values)
{
    return values.at[random_between(state, 0, values.count - 1)];
}

static Expr *first_element(Value *x)
{
    return ex_load(x, TUPLE(ex_index(0)));
}

static Value *random_step(uint64_t *state, Values values)
{
    Value *a = any_of(state, values), *b = any_of(state, values);
    Expr *one = ex_index(1), *size = ex_index(INT64_C(1) << random_between(state, 0, 6));
    switch (random_between(state, 0, 9)) {
    case 0: require(ex_lt(first_element(a), ex_number(F32, 9)), "too large", NULL, NULL); return a;
    case 1: return map(TUPLE(bind_index(ex_cast(INDEX, first_element(a)), 1, 9)), first_element(b));
    case 2: return reshape(reshape(a, shape_append(a->shape, one)), a->shape);
    case 3:
    case 4: return map(TUPLE(size), ex_add(first_element(a), first_element(b)));
    default: return map(TUPLE(size), ex_unary(SIN, first_element(a)));
    }
}

static Graph *open_graph(void)
{
    Graph *graph = NEW(Graph);
    graph->body = region_open();
    PUSH(graph->inputs, (Port){"x", F32, region_param(F32, TUPLE(ex_index(4)))->shape});
    return graph;
}

static void close_graph(Graph *graph, Value *result)
{
    region_close(VALUES_OF(result));
    PUSH(graph->outputs, (Port){"y", F32, result->shape});
}

static Graph *random_graph(uint64_t seed)
{
    Graph *graph = open_graph();
    Values values = VALUES_OF(graph->body->params.at[0]);
    while (values.count < STEPS) {
        PUSH(values, random_step(&seed, values));
        place(values.at[values.count - 1]->node);
    }
    close_graph(graph, concat(VALUES_OF(any_of(&seed, values), values.at[STEPS - 1]), 0));
    return graph;
}

static bool is_read_from(Nodes nodes, int position, const Node *source)
{
    for (int i = position; i < nodes.count; i++) {
        EACH (operand, nodes.at[i]->operands) {
            while (operand->node->op == OP_RESHAPE)
                operand = operand->node->arguments.at[0];
            if (operand->node == source && nodes.at[i]->op != OP_RESHAPE)
                return true;
        }
    }
    return false;
}

static int64_t peak_elements(const Region *body)
{
    Nodes nodes = body->nodes;
    int64_t peak = 0;
    for (int now = 0; now < nodes.count; now++) {
        int64_t live = 0;
        EACH (node, nodes)
            if (has_property(node, COMPUTES) && node != body->results.at[0]->node &&
                (node_at == now || (node_at < now && is_read_from(nodes, now, node))))
                live += likely_value(element_count(node->results.at[0]->shape));
        peak = live > peak ? live : peak;
    }
    return peak;
}

static int position_of(Nodes nodes, const Node *wanted)
{
    EACH (node, nodes)
        if (node == wanted)
            return node_at;
    return -1;
}

static bool all_follow_their_effects(Nodes given, Nodes scheduled)
{
    int effect = -1;
    EACH (node, given) {
        int position = position_of(scheduled, node);
        if (position <= effect)
            return false;
        effect = has_property(node, HAS_EFFECT) ? position : effect;
    }
    return given.count == scheduled.count;
}

/* Returns the nodes as they were. */
static Nodes scheduled(Graph *graph)
{
    Nodes given = graph->body->nodes;
    given.at = duplicate(given.at, (size_t)given.count, sizeof(Node *));
    schedule_nodes(graph);
    verify_graph(graph);
    return given;
}

TEST(the_peak_never_rises_and_nothing_passes_an_effect)
{
    int lowered = 0;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        Graph *graph = random_graph(seed);
        int64_t before = peak_elements(graph->body);
        Nodes given = scheduled(graph);
        CU_ASSERT(all_follow_their_effects(given, graph->body->nodes));
        CU_ASSERT(peak_elements(graph->body) <= before);
        lowered += peak_elements(graph->body) < before;

        Graph *twin = random_graph(seed);
        Nodes twins = scheduled(twin);
        EACH (node, graph->body->nodes)
            CU_ASSERT_EQUAL(position_of(given, node), position_of(twins, twin->body->nodes.at[node_at]));
    }
    CU_ASSERT(lowered > GRAPHS / 2);
}

TEST(a_graph_of_100000_nodes_is_ordered_too)
{
    enum { BRANCHES = 50000 };
    Graph *graph = open_graph();
    Value *x = graph->body->params.at[0], *sum = x;
    Values branches = {0};
    while (branches.count < BRANCHES) {
        PUSH(branches, unary(SIN, x));
        place(branches.at[branches.count - 1]->node);
    }
    EACH (branch, branches)
        sum = add(sum, branch);
    close_graph(graph, sum);
    schedule_nodes(graph);
    int in_turn = 0;
    EACH (branch, branches)
        in_turn += graph->body->nodes.at[2 * (size_t)branch_at] == branch->node;
    CU_ASSERT_EQUAL(in_turn, BRANCHES);
}
