/* A signed byte is an unsigned one less 128. So the producer raises its zero point by that much, and the
 * readers' zero points follow. */
#include "ir/rewrite.h"
#include "transforms/integers/parts.h"
#include "transforms/walk.h"

enum { OFFSET = 128 };

typedef struct {
    Table pinned;   /* values that leave or enter a region, whose types are fixed */
    Table replaced; /* for each old value, the one in its place */
} Retyping;

static void pin(Retyping *retyping, Values values)
{
    EACH (value, values) {
        while (value->node->op == OP_RESHAPE)
            value = value->node->arguments.at[0];
        table_put(&retyping->pinned, value, value);
    }
}

static void pin_boundaries(Node *node, void *retyping)
{
    if (node->op != OP_RESHAPE)
        pin(retyping, node->arguments);
    EACH (region, node->regions)
        pin(retyping, region->results);
}

/* Whether `e` is i32(x) - OFFSET, with x of type U8. */
static bool is_lowered(const Expr *e)
{
    return e->op == SUB && e->dtype == I32 && is_number(e->args[1], OFFSET) && e->args[0]->op == CAST &&
           e->args[0]->args[0]->dtype == U8;
}

static Expr *read_unsigned(Expr *e, void *replaced)
{
    Value *tensor = e->op == LOAD ? table_get(replaced, e->tensor) : NULL;
    if (tensor)
        return ex_cast(I8, ex_sub(ex_cast(I32, ex_load(tensor, load_index(e))), ex_integer(I32, OFFSET)));
    if (e->op == CAST && e->args[0]->op == CAST && e->args[0]->dtype == I8 && is_lowered(e->args[0]->args[0]))
        return ex_cast(e->dtype, e->args[0]->args[0]);
    if (e->op == SUB && is_lowered(e->args[0]) && is_constant(e->args[1]))
        return ex_sub(e->args[0]->args[0], ex_plus(e->args[1], OFFSET));
    return e;
}

static bool write_unsigned(Node *node)
{
    Rounding how;
    Expr **element = &node->fields.at[RESULT].element;
    if (!is_quantization(*element, &how) || how.dtype != I8 || !is_constant(how.zero))
        return false;
    *element = ex_quantize(
        (Rounding){U8, how.steps, ex_plus(how.zero, OFFSET), how.low + OFFSET, how.high + OFFSET});
    return true;
}

static void retype_node(Node *node, void *context)
{
    Retyping *retyping = context;
    for (int i = 0; retyping->replaced.count && i < node->fields.count; i++)
        node->fields.at[i].element =
            ex_rewrite(node->fields.at[i].element, OP_BIT(LOAD), read_unsigned, &retyping->replaced);
    Value *reshaped = node->op == OP_RESHAPE ? table_get(&retyping->replaced, node->arguments.at[0]) : NULL;
    if (reshaped)
        node->arguments.at[0] = reshaped;
    if (reshaped || (has_property(node, COMPUTES) && !table_get(&retyping->pinned, node->results.at[0]) &&
                     write_unsigned(node))) {
        Value *old = node->results.at[0];
        node->results.count = 0;
        table_put(&retyping->replaced, old, node_add_result(node, U8, old->shape));
    }
    if (retyping->replaced.count)
        node_update(node);
}

void store_unsigned(Graph *graph)
{
    Retyping retyping = {0};
    pin(&retyping, graph->body->results);
    walk_forwards(graph->body, pin_boundaries, &retyping);
    walk_forwards(graph->body, retype_node, &retyping);
    if (retyping.replaced.count)
        remove_dead_nodes(graph);
}
