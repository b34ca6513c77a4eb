/* See integers.h. What comes from data is not trusted: it is clamped, then checked, and only then bound. */
#include "frontend/integers.h"

#include "ir/known.h"
#include "ir/text.h"

enum { MOST_INTEGERS = 1 << 16 };

/* Sizes computed from symbols stay as they are, unless a sentinel such as INT64_MAX is among their parts. */
static bool may_be_huge(Expr *integer)
{
    Exprs constants = ex_find(integer, CONSTANT);
    EACH (part, constants)
        if (constant_value(part) >= (double)MAX_EXTENT || constant_value(part) <= (double)-MAX_EXTENT)
            return true;
    return ex_uses(integer, LOAD);
}

static void need_integer(const Expr *e)
{
    if (!is_integer(e->dtype))
        fail("sizes, axes and indices must be integers, not %s", dtype_name(e->dtype));
}

Expr *to_index(Expr *integer)
{
    need_integer(integer);
    integer = resolve_known(integer);
    if (dtype_bytes(integer->dtype) == 8 && may_be_huge(integer)) {
        integer = ex_min(integer, ex_integer(integer->dtype, MAX_EXTENT));
        if (is_signed(integer->dtype))
            integer = ex_max(integer, ex_integer(integer->dtype, -MAX_EXTENT));
    }
    return ex_cast(INDEX, integer);
}

Exprs input_integers(const Import *in, int k)
{
    Value *list = input(in, k);
    int64_t count = static_count(list->shape);
    if (count < 0)
        fail("the length of input %d must be fixed, but its shape is %s; pin it with --dim, --shape or "
             "--const",
             k, show_shape(list->shape));
    if (count > MOST_INTEGERS)
        fail("input %d is too long for a list of sizes or axes", k);
    Exprs integers = {0};
    for (int64_t i = 0; i < count; i++)
        PUSH(integers, to_index(ex_load(list, unflatten(ex_index(i), list->shape))));
    return integers;
}

Exprs attr_integers(const Import *in, const char *name)
{
    Integers values = attr_ints(in, name);
    Exprs integers = {0};
    EACH (value, values)
        PUSH(integers, to_index(ex_integer(I64, value)));
    return integers;
}

Exprs attr_or_input_integers(const Import *in, const char *name, int k)
{
    return has_input(in, k) ? input_integers(in, k) : attr_integers(in, name);
}

void require_everywhere(Shape shape, Expr *condition, const char *message, Expr *first, Expr *second)
{
    if (is_true(condition))
        return;
    Value *holds = reduce_terms(AND, NO_AXES, shape, condition);
    if (can_evaluate(holds->node))
        holds = evaluate_node(holds->node);
    if (!is_true(resolve_known(ex_load(holds, NO_AXES))))
        require_all(shape, condition, message, first, second);
}

void require_countable(Exprs factors)
{
    bool from_data = false;
    EACH (factor, factors)
        from_data |= ex_uses(factor, LOAD);
    Expr *one = ex_number(F64, 1), *product = one;
    EACH (factor, factors)
        if (from_data || is_constant(factor))
            product = ex_mul(product, ex_max(ex_cast(F64, factor), one));
    require(ex_lt(product, ex_number(F64, (double)MAX_EXTENT)), "the tensor's size overflows", NULL, NULL);
}

Expr *checked_size(Expr *size)
{
    require(ex_le(ex_index(0), size), "the size {} is negative", size, NULL);
    return bind_index(size, 0, size->high < 0 ? 0 : size->high < MAX_EXTENT ? size->high : MAX_EXTENT);
}

Shape checked_sizes(Exprs sizes)
{
    Shape shape = {checked_rank((size_t)sizes.count)};
    require_countable(sizes);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = checked_size(sizes.at[axis]);
    return shape;
}

Expr *from_front(Expr *position, Expr *size)
{
    return ex_select(ex_lt(position, ex_index(0)), ex_add(position, size), position);
}

Exprs checked_axes(Exprs axes, int rank)
{
    if (axes.count > rank)
        fail("%d axes are too many for rank %d", axes.count, rank);
    Exprs checked = {0};
    EACH (given, axes) {
        Expr *axis = from_front(given, ex_index(rank));
        require(ex_within(axis, ex_index(rank)), "axis {} is out of range for rank {}", given,
                ex_index(rank));
        axis = bind_index(axis, 0, rank - 1);
        EACH (earlier, checked)
            require(ex_not(ex_eq(axis, earlier)), "axis {} is named twice", axis, NULL);
        PUSH(checked, axis);
    }
    return checked;
}

Expr *checked_axis_of(Expr *integer, int rank)
{
    Expr *axis = to_index(integer);
    return checked_axes((Exprs){&axis, 1}, rank).at[0];
}

Integers attr_axes(const Import *in, int rank)
{
    Exprs given = attr_integers(in, "axes");
    Exprs checked = given.count ? checked_axes(given, rank) : first_axes(rank);
    Integers axes = {0};
    EACH (axis, checked)
        PUSH(axes, axis->low);
    return axes;
}

void require_lengths(Value *lengths, Expr *count, Expr *longest)
{
    need_rank(lengths, 1, 1, "the lengths");
    require_equal(lengths->shape.at[0], count, "the number of lengths and the batch size");
    Expr *length = to_index(field_of(lengths).element);
    require_everywhere(lengths->shape, ex_within(length, ex_plus(longest, 1)),
                       "a length is {}; it must be from 0 to {}", length, longest);
}

Exprs first_axes(int count)
{
    Exprs axes = {0};
    for (int axis = 0; axis < count; axis++)
        PUSH(axes, ex_index(axis));
    return axes;
}

Expr *has_axis(Exprs axes, int axis)
{
    Expr *found = ex_bool(false);
    EACH (candidate, axes)
        found = ex_or(found, ex_eq(candidate, ex_index(axis)));
    return found;
}

Expr *value_for_axis(Exprs axes, Expr *const *values, int axis, Expr *fallback)
{
    Expr *value = fallback;
    for (int k = 0; k < axes.count; k++)
        value = ex_select(ex_eq(axes.at[k], ex_index(axis)), values[k], value);
    return value;
}

Shape without_axes(Shape shape, Exprs axes)
{
    /* A kept axis goes to the place after those that are kept before it. */
    Exprs places = {0};
    Expr *kept = ex_index(0);
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *removed = has_axis(axes, axis);
        PUSH(places, ex_select(removed, ex_index(-1), kept));
        kept = ex_add(kept, ex_select(removed, ex_index(0), ex_index(1)));
    }
    Shape result = {shape.rank - axes.count};
    for (int axis = 0; axis < result.rank; axis++)
        result.at[axis] = value_for_axis(places, shape.at, axis, ex_index(1));
    return result;
}

Shape around_axis(Shape shape, Expr *axis)
{
    Expr *one = ex_index(1), *before = one, *size = one, *after = one;
    for (int k = 0; k < shape.rank; k++) {
        before = ex_mul(before, ex_select(ex_lt(ex_index(k), axis), shape.at[k], one));
        size = ex_select(ex_eq(ex_index(k), axis), shape.at[k], size);
        after = ex_mul(after, ex_select(ex_lt(axis, ex_index(k)), shape.at[k], one));
    }
    return TUPLE(before, size, after);
}

Expr *checked_position(Shape shape, Expr *element, Expr *size)
{
    need_integer(element);
    element = resolve_known(element);
    Expr *given = element->dtype == U64 ? to_index(element) : ex_cast(INDEX, element);
    Expr *valid = ex_and(ex_le(ex_times(size, -1), given), ex_lt(given, size));
    require_everywhere(shape, valid, "index {} is out of range for an axis of size {}", given, size);
    if (!ex_uses(given, LOAD))
        return from_front(given, size);
    return ex_max(from_front(ex_min(given, ex_plus(size, -1)), size), ex_index(0));
}

Index checked_elements(Value *indices, Shape data, int axis)
{
    need_rank(indices, data.rank, data.rank, "the indices");
    for (int other = 0; other < data.rank; other++)
        if (other != axis)
            require(ex_le(indices->shape.at[other], data.at[other]),
                    "the indices have a size of {} where the data has only {}", indices->shape.at[other],
                    data.at[other]);
    Expr *position = checked_position(indices->shape, field_of(indices).element, data.at[axis]);
    return shape_with(index_over(indices->shape), axis, position);
}

Expr *load_position(Value *positions, Index at)
{
    return ex_cast(INDEX, ex_load(positions, at));
}

/* A running count tells each true element where it goes. */
Value *true_positions(Value *mask)
{
    Value *ones = cast(I64, mask);
    Expr *size = mask->shape.at[0], *at = ex_variable(0, size);
    Expr *count = bind_index(ex_load(reduce(ADD, ones, 1, false), NO_AXES), 0,
                             size->high < MAX_EXTENT ? size->high : MAX_EXTENT);
    Expr *place = ex_plus(ex_min(load_position(scan(ADD, ones, 0), TUPLE(at)), count), -1);
    return scatter(CONSTANT, map(TUPLE(count), ex_integer(I64, 0)), map(mask->shape, ex_cast(I64, at)),
                   ex_select(field_of(mask).element, place, ex_index(-1)));
}
