/* Keeps activations integers from one quantization to the next. Fusion has brought the dequantizations into a
 * node's loads and the quantization into its epilogue, so each rule looks at one node. */
#include "ir/rewrite.h"
#include "transforms/integers/parts.h"
#include "transforms/passes.h"
#include "transforms/views.h"

/* A max pool that quantizes as its input was quantized picks among the bytes. */
static void pick_among_bytes(Node *node)
{
    Field *result = &node->fields.at[RESULT];
    Expr *term = node->fields.at[SOURCE].element;
    bool padded = term->op == GUARD && term->args[2] == ex_identity(MAX, F32);
    Quantized x;
    if (node->attributes.combine != MAX || !is_dequantization(padded ? term->args[1] : term, &x) ||
        !x.scale || !is_constant(x.scale) || !(constant_value(x.scale) > 0) || is_storage(x.stored->dtype))
        return;
    Expr *acc = ex_acc(x.stored->dtype), *real = ex_dequantize((Quantized){acc, x.zero, x.scale});
    if (simplify_requantizations(ex_replace(result->element, ex_acc(F32), real), result->shape) != acc)
        return;
    result->element = acc;
    node->fields.at[SOURCE].element =
        padded ? ex_guard(term->args[0], x.stored, ex_identity(MAX, acc->dtype)) : x.stored;
}

/* A part that keeps its scale is then a plain copy, which its producer can write in place. */
static void quantize_parts(Node *node)
{
    Expr **epilogue = &node->fields.at[RESULT].element, *acc = ex_acc(acc_type(node));
    if (!is_quantization(*epilogue, &(Rounding){0}) || (*epilogue)->variables)
        return;
    for (int part = SOURCE; part < node->fields.count; part++)
        node->fields.at[part].element = ex_replace(*epilogue, acc, node->fields.at[part].element);
    *epilogue = ex_acc((*epilogue)->dtype);
}

static Value *requantize_node(Node *node, void *made_views)
{
    if (!has_property(node, COMPUTES) || !ex_uses(node->fields.at[RESULT].element, ROUND))
        return NULL;
    Node *copy = node_copy(node);
    if (node->op == OP_REDUCE)
        pick_among_bytes(copy);
    if (node->op == OP_CONCAT)
        quantize_parts(copy);
    bool changed = false;
    for (int i = 0; i < copy->fields.count; i++) {
        Field *field = &copy->fields.at[i];
        field->element = simplify_requantizations(field->element, field->shape);
        changed |= field->element != node->fields.at[i].element;
    }
    *(bool *)made_views |= changed && is_view(copy);
    return changed ? node_finish(copy) : NULL;
}

void join_quantizations(Graph *graph)
{
    bool made_views = false;
    store_unsigned(graph);
    rewrite_graph(graph, requantize_node, &made_views);
    remove_dead_nodes(graph);
    if (made_views) {
        simplify_graph(graph);
        fuse_maps(graph);
    }
}
