/* What a size is in a state that has not started, when no ordinary input gives it. If the model checks that
 * it equals an input's size, it is that. If a run makes it larger than 0, it is 0. Otherwise nothing
 * tells. */
#include "codegen/artifact/parts.h"
#include "runtime/abi.h"

typedef struct {
    Exprs symbols;
    int given;       /* the first so many belong to ordinary inputs, since those come before the states */
    int32_t *starts; /* as in nnc_abi_symbol */
} Sizes;

/* Writes the sizes that have been tied to an input's as that one. */
static Expr *apply_ties(const Sizes *sizes, Expr *e)
{
    Exprs found = ex_find(e, SYMBOL);
    EACH (symbol, found) {
        int at = exprs_position(sizes->symbols, symbol);
        if (at >= 0 && sizes->starts[at] >= 0)
            e = ex_replace(e, symbol, sizes->symbols.at[sizes->starts[at]]);
    }
    return e;
}

/* A check of two sizes ties them if it holds when they are equal, and is not just an upper limit. */
static void learn_from_check(Sizes *sizes, Expr *condition)
{
    Exprs found = ex_find(condition, SYMBOL);
    for (int i = 0; found.count == 2 && i < 2; i++) {
        Expr *own = found.at[i], *other = found.at[1 - i];
        int at = exprs_position(sizes->symbols, own), source = exprs_position(sizes->symbols, other);
        if (at >= sizes->given && source >= 0 && source < sizes->given &&
            is_true(ex_replace(condition, own, other)) && !is_true(ex_replace(condition, own, ex_index(0))))
            sizes->starts[at] = source;
    }
}

static void learn_from_state(Sizes *sizes, const Port *past, const Port *present)
{
    for (int axis = 0; axis < past->shape.rank; axis++) {
        int at = exprs_position(sizes->symbols, past->shape.at[axis]);
        if (at >= sizes->given && sizes->starts[at] == NNC_ABI_START_UNKNOWN &&
            likely_value(ex_replace(present->shape.at[axis], past->shape.at[axis], ex_index(0))) > 0)
            sizes->starts[at] = NNC_ABI_START_EMPTY;
    }
}

const int32_t *starting_sizes(const Graph *graph, Exprs symbols)
{
    int states = state_count(graph);
    Exprs given = {0};
    for (int i = 0; i < graph->inputs.count - states; i++)
        for (int axis = 0; axis < graph->inputs.at[i].shape.rank; axis++)
            ex_collect(graph->inputs.at[i].shape.at[axis], SYMBOL, &given);
    Sizes sizes = {symbols, given.count, NEW_ARRAY(int32_t, symbols.count)};
    for (int i = 0; i < symbols.count; i++)
        sizes.starts[i] = NNC_ABI_START_UNKNOWN;
    if (!states)
        return sizes.starts;
    EACH (node, graph->body->nodes)
        if (node->op == OP_CHECK && node->operands.count == 0)
            learn_from_check(&sizes, apply_ties(&sizes, node->fields.at[0].element));
    for (int i = states; i > 0; i--)
        learn_from_state(&sizes, &graph->inputs.at[graph->inputs.count - i],
                         &graph->outputs.at[graph->outputs.count - i]);
    return sizes.starts;
}
