/* Softmax and norm. A task is one row: its source is evaluated once, into scratch, and the later passes run
 * over that in the first-level cache. */
#include "codegen/cpu/kernels.h"
#include "codegen/cpu/math.h"
#include "codegen/primitives.h"

/* Two registers at a time where rows are long, so that additions overlap. */
static int lanes_for(Expr *length, int lanes)
{
    int64_t likely = likely_value(length);
    return likely >= 8 * (int64_t)lanes && (!is_constant(length) || likely % (2 * (int64_t)lanes) == 0)
               ? 2 * lanes
               : lanes;
}

static Expr *at(Value *scratch, Strip s)
{
    return ex_load(scratch, TUPLE(s.position));
}

/* Replaces the scratch by the exponentials of its elements less the largest; returns their sum. */
static Expr *exponentiate_row(Kernel *k, Value *scratch, Expr *length, int lanes)
{
    /* A NaN may be lost here, which is cheaper, since it reaches the sum all the same. */
    Expr *largest = let_vector(k, ex_identity(MAX, F32), lanes_for(length, lanes));
    for (Strip s = strip(length, largest->lanes); next_strip(k, &s);)
        set(k, largest, ex_select(ex_lt(largest, at(scratch, s)), at(scratch, s), largest));
    largest = across(k, MAX, largest);
    Expr *sum = let_vector(k, ex_number(F32, 0), lanes_for(length, lanes_for(length, lanes)));
    for (Strip s = strip(length, sum->lanes); next_strip(k, &s);) {
        Expr *power = let(k, exp_of_nonpositive(ex_sub(at(scratch, s), largest)));
        set(k, at(scratch, s), power);
        set(k, sum, ex_add(sum, power));
    }
    return across(k, ADD, sum);
}

typedef struct {
    Kernel *k;
    const Node *node;
    Index index;
    Expr *length;
    Value *copy;
    int lanes;
} Row;

static Row begin_row(const char *name, const Node *node, const Cpu *cpu, int passes_cost)
{
    Field source = node->fields.at[SOURCE];
    Row row = {kernel_new(name), node, .length = shape_last(source.shape)};
    row.lanes = is_number(row.length, 1) ? 1 : cpu->lanes;
    Expr *cost = ex_add(cost_of(source.element, row.length, row.lanes),
                        ex_times(row.length, passes_cost / row.lanes + 1));
    row.index = kernel_tasks(row.k, shape_range(source.shape, 0, source.shape.rank - 1), cost);
    row.copy = new_scratch(row.k, F32, TUPLE(row.length));
    for (Strip s = strip(row.length, row.lanes); next_strip(row.k, &s);)
        set(row.k, at(row.copy, s), field_at(source, shape_append(row.index, s.position)));
    return row;
}

static Kernel *finish_row(const Row *row, Expr *offset, Expr *divisor)
{
    Expr *scale = let(row->k, ex_div(ex_number(F32, 1), divisor));
    for (Strip s = strip(row->length, row->lanes); next_strip(row->k, &s);)
        store_result(row->k, row->node, shape_append(row->index, s.position),
                     ex_mul(ex_sub(at(row->copy, s), offset), scale));
    return row->k;
}

Kernel *softmax_kernel(const Node *node, const Cpu *cpu)
{
    Row row = begin_row("softmax", node, cpu, 24);
    return finish_row(&row, ex_number(F32, 0), exponentiate_row(row.k, row.copy, row.length, row.lanes));
}

/* The mean of the row less `offset`, or of the squares of that. */
static Expr *row_mean(const Row *row, Expr *offset, bool squared)
{
    enum { MAX_SINGLE_PRECISION_LENGTH = 1 << 15 };
    Kernel *k = row->k;
    DType dtype = row->length->high > MAX_SINGLE_PRECISION_LENGTH ? F64 : F32;
    Expr *sum =
        let_vector(k, ex_number(dtype, 0), lanes_for(row->length, lanes_for(row->length, row->lanes)));
    for (Strip s = strip(row->length, sum->lanes); next_strip(k, &s);) {
        Expr *x = ex_cast(dtype, ex_sub(at(row->copy, s), offset));
        set(k, sum, squared ? ex_ternary(FMA, x, x, sum) : ex_add(sum, x));
    }
    return let(k, ex_cast(F32, ex_div(across(k, ADD, sum), ex_cast(dtype, row->length))));
}

Kernel *norm_kernel(const Node *node, const Cpu *cpu)
{
    Row row = begin_row("norm", node, cpu, 8);
    Expr *mean = node->attributes.centred ? row_mean(&row, ex_number(F32, 0), false) : ex_number(F32, 0);
    Expr *variance = ex_add(row_mean(&row, mean, true), ex_number(F32, node->attributes.epsilon));
    return finish_row(&row, mean, ex_unary(SQRT, variance));
}
