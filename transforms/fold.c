/* Constant folding, within a budget: a small model must not become a large artifact, or a slow compile.
 *
 * Quantized weights stay quantized. The map that dequantizes them is not computed, but written into the
 * fields that read it. */
#include "ir/evaluate.h"
#include "ir/products.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* In elements: what any node may produce and visit, and what each element of its operands adds to that. */
enum { FREE_SIZE = 1 << 16, SIZE_PER_ELEMENT = 4 };
enum { FREE_WORK = 1 << 25, WORK_PER_ELEMENT = 16 };

/* The number of terms that a node combines. */
static double work(const Node *node)
{
    const Field *fields = node->fields.at;
    double results = likely_count(node->results.at[0]->shape), total = 0;
    switch (node->op) {
    case OP_MATMUL:
    case OP_CONV: return results * likely_count(depth_of(node));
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

static bool is_matrix(Shape shape)
{
    int long_axes = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        long_axes += shape.at[axis]->low > 1;
    return long_axes > 1;
}

/* Vectors are biases and gains, which are too small to matter. */
static bool dequantizes_weights(const Node *node)
{
    if (node->op != OP_MAP || !can_evaluate(node))
        return false;
    Field result = node->fields.at[RESULT];
    Expr *e = result.element;
    while (e->op == CAST && (is_half(e->dtype) || is_half(e->args[0]->dtype)))
        e = e->args[0];
    Quantized x;
    return is_dequantization(e, &x) && is_plain_load(x.stored) && is_matrix(result.shape) &&
           is_matrix(x.stored->tensor->shape);
}

static Expr *dequantize_in_place(Expr *load, void *node)
{
    const Node *source = before_reshapes(load->tensor)->node;
    if (!dequantizes_weights(source))
        return load;
    ((Node *)node)->origin = origin_merge(((Node *)node)->origin, source->origin);
    return element_behind(load);
}

static bool reads_quantized_weights(const Node *node)
{
    EACH (operand, node->operands)
        if (has_property(node, COMPUTES) && dequantizes_weights(before_reshapes(operand)->node))
            return true;
    return false;
}

static Value *fold_node(Node *node, void *unused)
{
    (void)unused;
    if (reads_quantized_weights(node)) {
        node = node_copy(node);
        rewrite_loads(node, dequantize_in_place, node);
        node_finish(node);
    }
    if (can_evaluate(node) && is_affordable(node) && !dequantizes_weights(node))
        return evaluate_node(node);
    return node->placed ? NULL : node->results.at[0];
}

void fold_constants(Graph *graph)
{
    rewrite_weights(graph, fold_node, NULL);
}
