/* Constant folding, within a budget: a small model must not become a large artifact, or a slow compile. */
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"

/* In elements: what any node may produce and visit, and what each element of its operands adds to that. */
enum { FREE_SIZE = 1 << 16, SIZE_PER_ELEMENT = 4 };
enum { FREE_WORK = 1 << 25, WORK_PER_ELEMENT = 16 };

/* The number of terms that a node combines. */
static double work(const Node *node)
{
    const Field *fields = node->fields.at;
    double results = likely_count(node->results.at[0]->shape), total = 0;
    switch (node->op) {
    case OP_MATMUL: return results * likely_count(TUPLE(shape_last(fields[LEFT].shape)));
    case OP_CONV:
        return results * likely_count(shape_remove(fields[RIGHT].shape, fields[RIGHT].shape.rank - 1));
    case OP_ATTENTION:
        return likely_count(fields[SCORE].shape) *
               likely_count(TUPLE(ex_add(shape_last(fields[QUERY].shape), shape_last(fields[VALUES].shape))));
    default:
        EACH (field, node->fields)
            total += likely_count(field.shape);
        return total;
    }
}

static bool is_affordable(const Node *node)
{
    double given = 0;
    EACH (operand, node->operands)
        given += (double)static_count(operand->shape);
    return (double)static_count(node->results.at[0]->shape) <= FREE_SIZE + SIZE_PER_ELEMENT * given &&
           work(node) <= FREE_WORK + WORK_PER_ELEMENT * given;
}

static Value *fold_node(Node *node, void *unused)
{
    (void)unused;
    return can_evaluate(node) && is_affordable(node) ? evaluate_node(node) : NULL;
}

void fold_constants(Graph *graph)
{
    rewrite_weights(graph, fold_node, NULL);
}
