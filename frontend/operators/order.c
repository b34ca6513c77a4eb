/* Operators that rest on a scan or a sort: running totals, and selections whose size depends on the data. */
#include "frontend/integers.h"
#include "ir/control.h"

enum { K_INPUT_OPSET = 10 };

static Value *cumulate(Import *in)
{
    Value *x = input(in, 0);
    Value *rows = reshape(x, around_axis(x->shape, checked_axis_of(input_scalar(in, 1), x->shape.rank)));
    bool reverse = attr_int(in, "reverse", 0);
    rows = reverse ? reversed(rows, 1) : rows;
    if (attr_int(in, "exclusive", 0)) {
        Expr *zero = ex_index(0);
        rows = pad(rows, TUPLE(zero, ex_index(1), zero), TUPLE(zero, ex_index(-1), zero),
                   ex_identity(in->row->op, x->dtype));
    }
    rows = scan(in->row->op, rows, 1);
    return reshape(reverse ? reversed(rows, 1) : rows, x->shape);
}

/* The slices of x at these positions, which are in range. */
static Value *take(Value *x, int axis, Value *positions)
{
    Shape shape = shape_with(x->shape, axis, positions->shape.at[0]);
    Index at = index_over(shape);
    return map(shape, ex_load(x, shape_with(at, axis, load_position(positions, TUPLE(at.at[axis])))));
}

static Value *top_k(Import *in)
{
    Value *x = input(in, 0);
    int axis = attr_axis(in, "axis", -1, x->shape.rank);
    if (in->opset < K_INPUT_OPSET)
        need_attr(in, "k");
    Expr *k =
        to_index(in->opset < K_INPUT_OPSET ? ex_integer(I64, attr_int(in, "k", 0)) : input_scalar(in, 1));
    require(ex_le(k, x->shape.at[axis]), "k is {}, but the axis has only {} elements", k, x->shape.at[axis]);
    Value *best = first_in_order(x, axis, attr_int(in, "largest", 1), checked_size(k));
    set_output(in, 1, best);
    Index at = index_over(best->shape);
    return map(best->shape, ex_load(x, shape_with(at, axis, load_position(best, at))));
}

static Value *non_zero(Import *in)
{
    Value *x = input(in, 0), *positions = true_positions(flat(cast(BOOL, x)));
    Shape shape = TUPLE(ex_index(x->shape.rank), positions->shape.at[0]);
    Index at = index_over(shape), found = unflatten(load_position(positions, TUPLE(at.at[1])), x->shape);
    Expr *coordinate = ex_index(0);
    for (int axis = 0; axis < found.rank; axis++)
        coordinate = ex_select(ex_eq(at.at[0], ex_index(axis)), found.at[axis], coordinate);
    return map(shape, ex_cast(I64, coordinate));
}

/* A condition that is too long is cut off, as one that is too short cuts off the input. */
static Value *compress(Import *in)
{
    Value *x = has_attr(in, "axis") ? input(in, 0) : flat(input(in, 0)), *condition = input(in, 1);
    int axis = attr_axis(in, "axis", 0, x->shape.rank);
    need_rank(condition, 1, 1, "the condition");
    Expr *length = ex_min(condition->shape.at[0], x->shape.at[axis]);
    return take(x, axis, true_positions(slice(cast(BOOL, condition), 0, ex_index(0), length, ex_index(1))));
}

static Value *counting(Expr *count)
{
    return map(TUPLE(count), ex_cast(I64, ex_variable(0, count)));
}

/* Stable sorts by each column, from the last, leave the rows in dictionary order. */
static Value *row_order(Value *rows)
{
    Expr *count = rows->shape.at[0], *width = rows->shape.at[1];
    if (is_number(width, 1))
        return sort_order(flat(rows), 0, false);
    Loop loop = {width, ex_symbol("column", 0, MAX_EXTENT, 0), .initial = VALUES_OF(counting(count))};
    loop.body = region_open();
    Value *order = region_param(I64, TUPLE(count));
    Expr *row = load_position(order, index_over(order->shape));
    Value *keys = map(order->shape, ex_load(rows, TUPLE(row, ex_sub(ex_plus(width, -1), loop.iteration))));
    region_close(VALUES_OF(take(order, 0, sort_order(keys, 0, false))));
    return build_loop(loop).at[0];
}

/* Whether each row differs from the one before it. All NaNs count as one value. */
static Value *starts_run(Value *rows)
{
    Index at = index_over(rows->shape);
    Expr *here = ex_load(rows, at);
    Expr *before = ex_load(rows, shape_with(at, 0, ex_max(ex_plus(at.at[0], -1), ex_index(0))));
    Expr *differs = ex_and(ex_not(ex_eq(here, before)), ex_or(ex_eq(here, here), ex_eq(before, before)));
    Value *changes = reduce(OR, map(rows->shape, differs), 1 << 1, false);
    return map(changes->shape, ex_or(field_of(changes).element, ex_eq(at.at[0], ex_index(0))));
}

static Value *run_lengths(Value *starts, Expr *total)
{
    Value *ends = pad(starts, TUPLE(ex_index(-1)), TUPLE(ex_index(1)), ex_cast(I64, total));
    return sub(ends, starts);
}

/* Undoes take(x, 0, permutation). */
static Value *put_back(Value *x, Value *permutation)
{
    return scatter(CONSTANT, x, x, load_position(permutation, index_over(x->shape)));
}

/* Sorting brings equal slices together in runs, each led by its first occurrence. */
static Value *unique(Import *in)
{
    Value *x = has_attr(in, "axis") ? input(in, 0) : flat(input(in, 0));
    int axis = attr_axis(in, "axis", 0, x->shape.rank);
    Value *rows = as_matrix(move_axis(x, axis, 0), 1), *order = row_order(rows);
    Value *leads = starts_run(take(rows, 0, order)), *starts = true_positions(leads);
    Value *firsts = take(order, 0, starts), *counts = run_lengths(starts, rows->shape.at[0]);
    Value *runs = sub(scan(ADD, cast(I64, leads), 0), scalar(ex_integer(I64, 1)));
    if (!attr_int(in, "sorted", 1)) {
        Value *arrival = sort_order(firsts, 0, false);
        firsts = take(firsts, 0, arrival);
        counts = take(counts, 0, arrival);
        runs = take(put_back(counting(arrival->shape.at[0]), arrival), 0, runs);
    }
    set_output(in, 1, firsts);
    set_output(in, 2, put_back(runs, order));
    set_output(in, 3, counts);
    return take(x, axis, firsts);
}

const Operator order_operators[] = {
    {"Compress", compress, 2},
    {"CumProd", cumulate, 2, WIDENED, MUL},
    {"CumSum", cumulate, 2, WIDENED, ADD},
    {"NonZero", non_zero, 1},
    {"TopK", top_k, 2},
    {"Unique", unique, 1},
    {0},
};
