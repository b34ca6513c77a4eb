/* The leaves of expressions, shorthands for the operations, and simple questions. */
#include "ir/expr.h"

#include <assert.h>
#include <math.h>

#include "ir/graph.h"

static bool held_as_double(DType dtype)
{
    return dtype == F32 || dtype == F64;
}

Expr *ex_constant(DType dtype, Scalar value)
{
    return ex_intern((Expr){.op = CONSTANT, .dtype = dtype, .constant = value});
}

Expr *ex_number(DType dtype, double value)
{
    return ex_cast(dtype, ex_constant(F64, (Scalar){.f = value}));
}

Expr *ex_integer(DType dtype, int64_t value)
{
    return ex_cast(dtype, ex_index(value));
}

Expr *ex_index(int64_t value)
{
    return ex_constant(INDEX, (Scalar){.i = value});
}

Expr *ex_bool(bool value)
{
    return ex_constant(BOOL, (Scalar){.i = value});
}

Expr *ex_variable(int id, Expr *extent)
{
    assert(extent->dtype == INDEX);
    if (is_number(extent, 1))
        return ex_index(0);
    return ex_intern((Expr){.op = VARIABLE, .dtype = INDEX, .id = id, .extent = extent});
}

Expr *ex_acc(DType dtype)
{
    return ex_intern((Expr){.op = ACC, .dtype = dtype});
}

Expr *ex_load(Value *tensor, Index index)
{
    assert(index.rank == tensor->shape.rank);
    for (int axis = 0; axis < index.rank; axis++) {
        assert(index.at[axis]->dtype == INDEX);
        if (is_number(tensor->shape.at[axis], 1))
            index.at[axis] = ex_index(0);
    }
    return ex_intern(
        (Expr){.op = LOAD, .dtype = tensor->dtype, .count = index.rank, .args = index.at, .tensor = tensor});
}

Expr *ex_add(Expr *a, Expr *b)
{
    return ex_binary(ADD, a, b);
}

Expr *ex_sub(Expr *a, Expr *b)
{
    return ex_binary(SUB, a, b);
}

Expr *ex_mul(Expr *a, Expr *b)
{
    return ex_binary(MUL, a, b);
}

Expr *ex_div(Expr *a, Expr *b)
{
    return ex_binary(DIV, a, b);
}

Expr *ex_min(Expr *a, Expr *b)
{
    return ex_binary(MIN, a, b);
}

Expr *ex_max(Expr *a, Expr *b)
{
    return ex_binary(MAX, a, b);
}

Expr *ex_eq(Expr *a, Expr *b)
{
    return ex_binary(EQ, a, b);
}

Expr *ex_lt(Expr *a, Expr *b)
{
    return ex_binary(LT, a, b);
}

Expr *ex_le(Expr *a, Expr *b)
{
    return ex_binary(LE, a, b);
}

Expr *ex_and(Expr *a, Expr *b)
{
    return ex_binary(AND, a, b);
}

Expr *ex_or(Expr *a, Expr *b)
{
    return ex_binary(OR, a, b);
}

Expr *ex_floordiv(Expr *a, Expr *b)
{
    return ex_binary(FLOORDIV, a, b);
}

Expr *ex_mod(Expr *a, Expr *b)
{
    return ex_binary(MOD, a, b);
}

Expr *ex_clamp(Expr *x, Expr *low, Expr *high)
{
    return ex_min(ex_max(x, low), high);
}

Expr *ex_not(Expr *a)
{
    return ex_unary(NOT, a);
}

Expr *ex_select(Expr *condition, Expr *then, Expr *otherwise)
{
    return ex_ternary(SELECT, condition, then, otherwise);
}

Expr *ex_guard(Expr *condition, Expr *then, Expr *otherwise)
{
    return ex_ternary(GUARD, condition, then, otherwise);
}

Expr *ex_plus(Expr *a, int64_t b)
{
    return ex_add(a, ex_integer(a->dtype, b));
}

Expr *ex_times(Expr *a, int64_t b)
{
    return ex_mul(a, ex_integer(a->dtype, b));
}

Expr *ex_ceildiv(Expr *a, Expr *b)
{
    return ex_floordiv(ex_plus(ex_add(a, b), -1), b);
}

Expr *ex_within(Expr *position, Expr *extent)
{
    return ex_and(ex_le(ex_index(0), position), ex_lt(position, extent));
}

Expr *ex_identity(ScalarOp combine, DType dtype)
{
    switch (combine) {
    case MUL: return ex_integer(dtype, 1);
    case AND: return ex_integer(dtype, -1);
    case MIN: return is_float(dtype) ? ex_number(dtype, INFINITY) : ex_integer(dtype, dtype_max(dtype));
    case MAX: return is_float(dtype) ? ex_number(dtype, -INFINITY) : ex_integer(dtype, dtype_min(dtype));
    default: return ex_integer(dtype, 0);
    }
}

bool is_constant(const Expr *e)
{
    return e->op == CONSTANT;
}

double constant_value(const Expr *e)
{
    assert(is_constant(e));
    if (is_storage(e->dtype))
        return constant_value(ex_cast(F64, ex_constant(e->dtype, e->constant)));
    if (held_as_double(e->dtype))
        return e->constant.f;
    return e->dtype == U64 ? (double)(uint64_t)e->constant.i : (double)e->constant.i;
}

bool is_number(const Expr *e, double value)
{
    return is_constant(e) && constant_value(e) == value;
}

bool is_true(const Expr *e)
{
    return is_constant(e) && e->constant.i != 0;
}

bool is_false(const Expr *e)
{
    return is_constant(e) && e->constant.i == 0;
}

bool ex_uses(const Expr *e, ScalarOp op)
{
    return (e->uses & OP_BIT(op)) != 0;
}

int exprs_position(Exprs list, const Expr *e)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] == e)
            return i;
    return -1;
}
