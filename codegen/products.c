#include "codegen/products.h"

#include "ir/build.h"
#include "ir/evaluate.h"

static bool is_empty(const Node *node)
{
    EACH (field, node->fields)
        if (is_number(element_count(field.shape), 0))
            return true;
    return false;
}

bool suits_tuned_kernel(const Node *node)
{
    return node->op == OP_CONCAT || (acc_type(node) == F32 && !is_empty(node));
}

bool is_integer_product(const Node *node)
{
    return is_product(node) && acc_type(node) == I32 && !is_empty(node);
}

int own_batch_rank(Field right)
{
    int rank = right.shape.rank - 2;
    while (rank > 0 && !depends_on(right.element, index_over(right.shape).at[rank - 1]))
        rank--;
    return rank;
}

Shape row_axes(const Node *matmul)
{
    Shape shape = matmul->fields.at[RESULT].shape;
    return shape_range(shape, own_batch_rank(matmul->fields.at[RIGHT]), shape.rank - 1);
}

int64_t fewest_rows(Expr *rows)
{
    Exprs symbols = ex_find(rows, SYMBOL);
    EACH (symbol, symbols)
        rows = ex_replace(rows, symbol, ex_index(symbol->low > 1 ? symbol->low : 1));
    return rows->low;
}

Expr *filters_per_group(const Node *conv)
{
    return ex_floordiv(shape_last(conv->fields.at[RIGHT].shape), ex_index(conv->attributes.groups));
}

Shape own_batch(Field b, int rank)
{
    Shape batch = shape_range(b.shape, 0, rank);
    for (int axis = 0; axis < rank; axis++)
        if (!depends_on(b.element, index_over(b.shape).at[axis]))
            batch.at[axis] = ex_index(1);
    return batch;
}

bool is_centred_factor(const Node *product, int factor, Quantized *x)
{
    Field field = product->fields.at[factor];
    bool is_conv = product->op == OP_CONV;
    Expr *element = is_conv && factor == LEFT ? inside_padding(field.element) : field.element;
    return is_dequantization(element, x) && !x->scale && is_whole_zero_point(*x) &&
           !(x->zero->variables & depth_variables(product, factor));
}

bool is_constant_within(Field field, int64_t low, int64_t high)
{
    for (int axis = 0; axis < field.shape.rank; axis++)
        if (!depends_on(field.element, index_over(field.shape).at[axis]))
            field.shape.at[axis] = ex_index(1);
    Expr *e = field.element;
    Expr *within = ex_and(ex_le(ex_integer(e->dtype, low), e), ex_le(e, ex_integer(e->dtype, high)));
    Value *all = reduce_terms(AND, NO_AXES, field.shape, within);
    return can_evaluate(all->node) && *(const uint8_t *)constant_data(evaluate_node(all->node));
}

int bits_in_use(Field weights, Expr *codes)
{
    int bits = dtype_info(codes->dtype)->bits;
    Exprs loads = ex_find(weights.element, LOAD);
    EACH (book, loads) {
        int fewer = 1;
        while (fewer < bits && 1 << fewer < static_count(book->tensor->shape))
            fewer++;
        if (book != codes && depends_on(book, codes) && is_integer(codes->dtype) && fewer < bits &&
            is_constant_within((Field){weights.shape, ex_cast(I32, codes)}, 0, (1 << fewer) - 1))
            return fewer;
    }
    return bits;
}

bool only_drops_nan(Expr *weight)
{
    return weight == ex_select(ex_eq(ex_acc(F32), ex_acc(F32)), ex_acc(F32), ex_number(F32, 0));
}

/* In elements, what any packed weight may take in the artifact, and what each element of its sources adds.
 * That allows for unpacking bytes and padding panels, but leaves a large fill or broadcast to run time. */
enum { FREE_SIZE = 1 << 16, SIZE_PER_ELEMENT = 256 };

Value *precompute(Value *value)
{
    if (!can_evaluate(value->node))
        return value;
    double budget = FREE_SIZE;
    EACH (operand, value->node->operands)
        budget += SIZE_PER_ELEMENT * (double)static_count(operand->shape);
    return (double)static_count(value->shape) <= budget ? evaluate_node(value->node) : value;
}
