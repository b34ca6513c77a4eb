/* Operators that read no tensor element by element: constants, shapes, ranges, and those that do nothing. */
#include "frontend/integers.h"
#include "frontend/scope.h"
#include "ir/known.h"

static Value *list_constant(DType dtype, const void *items, size_t count)
{
    Blob *data = blob_view(count ? items : "", count * (size_t)dtype_bytes(dtype));
    return constant(dtype, TUPLE(ex_index((int64_t)count)), data);
}

static Value *constant_node(Import *in)
{
    const OnnxAttribute *floats = attribute(in, "value_floats", ATTR_FLOATS);
    const OnnxAttribute *ints = attribute(in, "value_ints", ATTR_INTS);
    const OnnxAttribute *sparse = attribute(in, "sparse_value", ATTR_SPARSE);
    if (floats)
        return list_constant(F32, floats->reals, floats->n_reals);
    if (ints)
        return list_constant(I64, ints->integers, ints->n_integers);
    if (sparse)
        return constant_of(decode_sparse(&in->scope->model->source, sparse->sparse));
    if (has_attr(in, "value_float"))
        return scalar(ex_number(F32, attr_float(in, "value_float", 0)));
    if (has_attr(in, "value_int"))
        return scalar(ex_integer(I64, attr_int(in, "value_int", 0)));
    if (has_attr(in, "value_string") || has_attr(in, "value_strings"))
        fail("strings are not supported; handle text outside the model");
    need_attr(in, "value");
    return attr_tensor(in, "value");
}

static Value *constant_of_shape(Import *in)
{
    Value *value = attr_tensor(in, "value");
    if (value && static_count(value->shape) != 1)
        fail("attribute 'value' must have one element");
    Expr *fill = value ? resolve_known(ex_load(value, index_over(value->shape))) : ex_number(F32, 0);
    return map(checked_sizes(input_integers(in, 0)), fill);
}

static int clamped_axis(int64_t axis, int rank)
{
    return axis < -rank ? 0 : axis > rank ? rank : (int)(axis < 0 ? axis + rank : axis);
}

static Value *shape_of(Import *in)
{
    Shape shape = input(in, 0)->shape;
    int end = clamped_axis(attr_int(in, "end", shape.rank), shape.rank);
    Exprs sizes = {0};
    for (int axis = clamped_axis(attr_int(in, "start", 0), shape.rank); axis < end; axis++)
        PUSH(sizes, shape.at[axis]);
    return vector_of(I64, sizes);
}

static Value *size_of(Import *in)
{
    return scalar(ex_cast(I64, element_count(input(in, 0)->shape)));
}

/* In unsigned arithmetic, where the distance between any two integers is exact. */
static Expr *integer_steps(Expr *start, Expr *limit, Expr *delta)
{
    Expr *upwards = ex_lt(ex_integer(delta->dtype, 0), delta);
    Expr *low = ex_select(upwards, start, limit), *high = ex_select(upwards, limit, start);
    Expr *distance = ex_sub(ex_cast(U64, high), ex_cast(U64, low));
    Expr *stride = ex_cast(U64, ex_unary(ABS, ex_cast(I64, delta)));
    Expr *steps = ex_plus(ex_div(ex_plus(distance, -1), stride), 1);
    return to_index(ex_select(ex_lt(low, high), steps, ex_integer(U64, 0)));
}

static Expr *range_length(Expr *start, Expr *limit, Expr *delta)
{
    if (is_float(start->dtype)) {
        Expr *steps = ex_div(ex_cast(F64, ex_sub(limit, start)), ex_cast(F64, delta));
        return ex_max(to_index(ex_cast(I64, ex_unary(CEIL, steps))), ex_index(0));
    }
    Expr *first = to_index(start), *end = to_index(limit), *step = to_index(delta);
    bool exact = first == ex_cast(INDEX, start) && end == ex_cast(INDEX, limit) && is_constant(step);
    if (!exact)
        return integer_steps(start, limit, delta);
    /* As an index, a range up to a dynamic size has that very size. */
    Expr *distance = step->low > 0 ? ex_sub(end, first) : ex_sub(first, end);
    return ex_ceildiv(ex_max(distance, ex_index(0)), ex_max(step, ex_times(step, -1)));
}

static Value *range(Import *in)
{
    Expr *start = input_scalar(in, 0);
    Expr *limit = input_scalar(in, 1);
    Expr *delta = input_scalar(in, 2);
    require(ex_not(ex_eq(delta, ex_integer(start->dtype, 0))), "the step is zero", NULL, NULL);
    Exprs sizes = {0};
    PUSH(sizes, range_length(start, limit, delta));
    Shape shape = checked_sizes(sizes);
    return map(shape, ex_add(start, ex_mul(ex_cast(start->dtype, index_over(shape).at[0]), delta)));
}

static Value *identity(Import *in)
{
    need_input(in, 0);
    in->outputs.at[0] = in->inputs.at[0];
    return NULL;
}

const Operator constant_operators[] = {
    {"Constant", constant_node, 0},
    {"ConstantOfShape", constant_of_shape, 1},
    {"Identity", identity, 1},
    {"Range", range, 3},
    {"Shape", shape_of, 1},
    {"Size", size_of, 1},
    {0},
};
