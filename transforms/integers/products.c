/* A product of two dequantized factors is a product of integers, scaled afterwards. That is also the form in
 * which QLinearConv and MatMulInteger arrive, and the one that back ends have integer kernels for. */
#include "ir/products.h"
#include "ir/rewrite.h"
#include "transforms/integers/parts.h"
#include "transforms/passes.h"

static bool is_quantized_factor(const Node *product, int factor, Quantized *x)
{
    Expr *element = product->fields.at[factor].element;
    return is_dequantization(product->op == OP_CONV ? inside_padding(element) : element, x) && x->scale &&
           is_whole_zero_point(*x) &&
           !((x->zero->variables | x->scale->variables) & depth_variables(product, factor));
}

static void centre_factor(Field *factor, Quantized x)
{
    x.scale = NULL;
    factor->element = in_padding_of(factor->element, ex_dequantize(x), ex_integer(I32, 0));
}

static Value *multiply_in_integers(Node *node, void *unused)
{
    (void)unused;
    if (!is_product(node))
        return NULL;
    Quantized a, b;
    if (element_count(depth_of(node))->high > MAX_INTEGER_DEPTH || !is_quantized_factor(node, LEFT, &a) ||
        !is_quantized_factor(node, RIGHT, &b))
        return NULL;
    Node *copy = node_copy(node);
    Field *fields = copy->fields.at;
    centre_factor(&fields[LEFT], a);
    centre_factor(&fields[RIGHT], b);
    Expr *scale = ex_mul(a.scale, b.scale), *folded = per_channel_constant(scale, fields[RESULT].shape);
    Expr *real = ex_mul(ex_cast(F32, ex_acc(I32)), folded ? folded : scale);
    fields[RESULT].element = ex_replace(fields[RESULT].element, ex_acc(F32), real);
    return node_finish(copy);
}

void multiply_integers(Graph *graph)
{
    rewrite_graph(graph, multiply_in_integers, NULL);
    remove_dead_nodes(graph);
}
