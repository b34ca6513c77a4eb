/* A product of two dequantized factors is a product of integers, scaled afterwards. That is also the form in
 * which QLinearConv and MatMulInteger arrive, and the one that back ends have integer kernels for. */
#include "ir/rewrite.h"
#include "transforms/integers/parts.h"
#include "transforms/passes.h"

/* So many products of differences of bytes cannot overflow 32 bits. */
enum { MAX_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

static bool is_zero_point_for(Expr *zero, DType stored)
{
    if (zero->dtype != I32)
        return false;
    if (is_constant(zero))
        return zero->constant.i >= dtype_min(stored) && zero->constant.i <= dtype_max(stored);
    return zero->op == CAST && zero->args[0]->dtype == dtype_info(stored)->arithmetic;
}

/* Whether a factor is dequantized by parameters that none of these variables, given as bits, changes. */
static bool is_quantized_factor(Field factor, uint64_t depth, Quantized *x)
{
    return is_dequantization(inside_padding(factor.element), x) && x->scale &&
           is_zero_point_for(x->zero, x->stored->dtype) &&
           !((x->zero->variables | x->scale->variables) & depth);
}

static void centre_factor(Field *factor, Quantized x)
{
    x.scale = NULL;
    factor->element = in_padding_of(factor->element, ex_dequantize(x), ex_integer(I32, 0));
}

/* The variables that the scales may have are the result's too. */
static Value *multiply_in_integers(Node *node, void *unused)
{
    (void)unused;
    if (node->op != OP_MATMUL && node->op != OP_CONV)
        return NULL;
    Field *fields = node->fields.at;
    int last = fields[RESULT].shape.rank - 1;
    uint64_t columns = UINT64_C(1) << last;
    bool is_conv = node->op == OP_CONV;
    Shape depth = shape_range(fields[RIGHT].shape, is_conv ? 0 : last - 1, last);
    Quantized a, b;
    if (acc_type(node) != F32 || element_count(depth)->high > MAX_DEPTH ||
        !is_quantized_factor(fields[LEFT], is_conv ? UINT64_MAX : columns, &a) ||
        !is_quantized_factor(fields[RIGHT], is_conv ? ~columns : columns >> 1, &b) ||
        (!is_conv && (fields[LEFT].element->op == GUARD || fields[RIGHT].element->op == GUARD)))
        return NULL;
    Node *copy = node_copy(node);
    fields = copy->fields.at;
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
