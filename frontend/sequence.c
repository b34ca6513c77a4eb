/* See sequence.h. A packed sequence is never edited in place: each change copies it. */
#include "frontend/sequence.h"

#include "frontend/integers.h"
#include "ir/text.h"

/* A longer sequence is packed even if its length is known, which keeps the graph small. */
enum { LONGEST_LIST = 1024 };

Item sequence_item(Sequence sequence)
{
    return (Item){ITEM_SEQUENCE, .sequence = duplicate(&sequence, 1, sizeof sequence)};
}

Sequence input_sequence(const Import *in, int k)
{
    Item item = input_item(in, k);
    if (item.kind != ITEM_SEQUENCE)
        fail("input %d must be a sequence", k);
    return *item.sequence;
}

Expr *sequence_length(Sequence sequence)
{
    return sequence.data ? sequence.shapes->shape.at[0] : ex_index(sequence.list.count);
}

Shape common_sizes(Shape a, Shape b)
{
    for (int axis = 0; axis < a.rank; axis++)
        a.at[axis] = a.at[axis] == b.at[axis] ? a.at[axis] : NULL;
    return a;
}

/* A table of shapes whose rows are all alike. */
static Value *repeated_shape(Expr *length, Shape shape)
{
    return broadcast_to(vector_of(I64, (Exprs){shape.at, shape.rank}), TUPLE(length, ex_index(shape.rank)));
}

static void need_alike(DType dtype, int rank, const Value *element)
{
    if (element->dtype != dtype || element->shape.rank != rank)
        fail("%s%s cannot be in a sequence of %s tensors of rank %d whose length or order is known only at "
             "run time",
             dtype_name(element->dtype), show_shape(element->shape), dtype_name(dtype), rank);
}

Sequence pack_sequence(Sequence sequence)
{
    if (sequence.data)
        return sequence;
    Values elements = {0}, rows = {0};
    Shape common = sequence.list.at[0]->shape;
    EACH (element, sequence.list) {
        need_alike(sequence.list.at[0]->dtype, common.rank, element);
        common = common_sizes(common, element->shape);
        PUSH(elements, flat(element));
        PUSH(rows, repeated_shape(ex_index(1), element->shape));
    }
    return (Sequence){.data = concat(elements, 0), concat(rows, 0), common};
}

Sequence empty_packed_sequence(DType dtype, Shape common)
{
    Value *shapes = map(TUPLE(ex_index(0), ex_index(common.rank)), ex_integer(I64, 0));
    return (Sequence){.data = map(TUPLE(ex_index(0)), ex_integer(dtype, 0)), shapes, common};
}

/* The sizes may load from the table. */
static Shape shape_at(Sequence packed, Expr *position)
{
    Shape shape = packed.common;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!shape.at[axis])
            shape.at[axis] = ex_cast(INDEX, ex_load(packed.shapes, TUPLE(position, ex_index(axis))));
    return shape;
}

static Shape bound_shape_at(Sequence packed, Expr *position)
{
    Shape shape = shape_at(packed, position);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = bind_index(shape.at[axis], 0, MAX_EXTENT);
    return shape;
}

/* The sum of an index of index_over(TUPLE(count)). */
static Expr *total_of(Expr *count, Expr *term)
{
    if (!ex_uses(term, LOAD))
        return ex_mul(count, term);
    Value *total = reduce_terms(ADD, NO_AXES, TUPLE(count), ex_cast(I64, term));
    return bind_index(ex_load(total, NO_AXES), 0, MAX_EXTENT);
}

/* Where an element starts in the data. */
static Expr *offset_of(Sequence packed, Expr *position)
{
    if (position == sequence_length(packed))
        return packed.data->shape.at[0];
    return total_of(position, element_count(shape_at(packed, ex_variable(0, position))));
}

Value *sequence_at(Sequence sequence, Expr *position)
{
    if (!sequence.data && is_constant(position))
        return sequence.list.at[position->constant.i];
    Sequence packed = pack_sequence(sequence);
    Shape shape = bound_shape_at(packed, position);
    Expr *offset = offset_of(packed, position);
    return map(shape, ex_load(packed.data, TUPLE(ex_add(offset, flatten(index_over(shape), shape)))));
}

/* Replaces the rows of x from `begin` up to `end` with those of `inserted`, if any. */
static Value *replace_rows(Value *x, Expr *begin, Expr *end, Value *inserted)
{
    Expr *rows = x->shape.at[0], *one = ex_index(1);
    Values parts = VALUES_OF(begin == rows ? x : slice(x, 0, ex_index(0), begin, one));
    if (inserted)
        PUSH(parts, inserted);
    if (end != rows)
        PUSH(parts, slice(x, 0, end, ex_sub(rows, end), one));
    return concat(parts, 0);
}

static Sequence replace_in_list(Values list, int64_t begin, int64_t end, Value *inserted)
{
    Values changed = values_from(list.at, (int)begin);
    if (inserted)
        PUSH(changed, inserted);
    for (int64_t i = end; i < list.count; i++)
        PUSH(changed, list.at[i]);
    return (Sequence){changed};
}

Sequence sequence_insert(Sequence sequence, Expr *position, Value *element)
{
    if (!sequence.data && (is_constant(position) || !sequence.list.count)) {
        int64_t place = sequence.list.count ? position->constant.i : 0;
        return replace_in_list(sequence.list, place, place, element);
    }
    Sequence packed = pack_sequence(sequence);
    need_alike(packed.data->dtype, packed.common.rank, element);
    Expr *offset = offset_of(packed, position);
    Value *row = repeated_shape(ex_index(1), element->shape);
    return (Sequence){.data = replace_rows(packed.data, offset, offset, flat(element)),
                      replace_rows(packed.shapes, position, position, row),
                      common_sizes(packed.common, element->shape)};
}

Sequence sequence_erase(Sequence sequence, Expr *position)
{
    if (!sequence.data && is_constant(position))
        return replace_in_list(sequence.list, position->constant.i, position->constant.i + 1, NULL);
    Sequence packed = pack_sequence(sequence);
    Expr *next = ex_plus(position, 1), *begin = offset_of(packed, position), *end = offset_of(packed, next);
    return (Sequence){.data = replace_rows(packed.data, begin, end, NULL),
                      replace_rows(packed.shapes, position, next, NULL),
                      packed.common};
}

/* Joining and splitting. */

/* Where in the data each index_over(whole) lies, if the elements are the parts of `whole` along an axis. */
static Expr *packed_position(Shape whole, int axis, Value *sizes)
{
    Value *ends = scan(ADD, sizes, 0), *zeros = map(TUPLE(whole.at[axis]), ex_integer(I64, 0));
    Expr *end = ex_cast(INDEX, field_of(ends).element);
    Value *ending = scatter(ADD, zeros, map(ends->shape, ex_integer(I64, 1)),
                            ex_select(ex_lt(end, whole.at[axis]), end, ex_index(-1)));
    Index at = index_over(whole);
    Index owner = TUPLE(ex_cast(INDEX, ex_load(scan(ADD, ending, 0), TUPLE(at.at[axis]))));
    Expr *size = ex_cast(INDEX, ex_load(sizes, owner));
    Expr *start = ex_sub(ex_cast(INDEX, ex_load(ends, owner)), size);
    return ex_add(ex_mul(start, element_count(shape_remove(whole, axis))),
                  flatten(shape_with(at, axis, ex_sub(at.at[axis], start)), shape_with(whole, axis, size)));
}

/* The shape of the first element. The others must have it too, apart from one axis, or -1 for none. */
static Shape shared_shape(Sequence packed, int free_axis)
{
    Expr *length = sequence_length(packed);
    Shape first = bound_shape_at(packed, ex_index(0)), each = shape_at(packed, ex_variable(0, length));
    for (int axis = 0; axis < first.rank; axis++)
        if (axis != free_axis)
            require_all(TUPLE(length), ex_eq(first.at[axis], each.at[axis]),
                        "the sizes of the elements differ: {} and {}", first.at[axis], each.at[axis]);
    return first;
}

static Value *as_layers(Sequence packed, Shape shape, int axis)
{
    return move_axis(reshape(packed.data, shape_insert(shape, 0, sequence_length(packed))), 0, axis);
}

static int rank_of_elements(Sequence sequence)
{
    require(ex_lt(ex_index(0), sequence_length(sequence)), "the sequence is empty", NULL, NULL);
    return sequence.data ? sequence.common.rank : sequence.list.at[0]->shape.rank;
}

Value *sequence_stack(Sequence sequence, int64_t signed_axis)
{
    int rank = rank_of_elements(sequence), axis = checked_axis(signed_axis, rank + 1);
    if (sequence.data)
        return as_layers(sequence, shared_shape(sequence, -1), axis);
    Values layers = {0};
    EACH (element, sequence.list) {
        need_rank(element, rank, rank, "each element");
        PUSH(layers, reshape(element, shape_insert(element->shape, axis, ex_index(1))));
    }
    return concat(layers, axis);
}

Value *sequence_concat(Sequence sequence, int64_t signed_axis)
{
    int axis = checked_axis(signed_axis, rank_of_elements(sequence));
    if (!sequence.data)
        return concat(sequence.list, axis);
    Shape first = shared_shape(sequence, axis);
    Expr *length = sequence_length(sequence), *size = shape_at(sequence, ex_variable(0, length)).at[axis];
    Shape whole = shape_with(first, axis, total_of(length, size));
    if (axis == 0)
        return reshape(sequence.data, whole);
    if (sequence.common.at[axis])
        return reshape(as_layers(sequence, first, axis), whole);
    Value *sizes = map(TUPLE(length), ex_cast(I64, size));
    return map(whole, ex_load(sequence.data, TUPLE(packed_position(whole, axis, sizes))));
}

static bool suits_a_list(const Expr *length)
{
    return is_constant(length) && length->constant.i <= LONGEST_LIST;
}

Sequence sequence_of_layers(Value *x, int axis, bool keep_axis)
{
    Expr *length = x->shape.at[axis];
    Shape shape = keep_axis ? shape_with(x->shape, axis, ex_index(1)) : shape_remove(x->shape, axis);
    if (!suits_a_list(length))
        return (Sequence){.data = flat(move_axis(x, axis, 0)), repeated_shape(length, shape), shape};
    Values layers = {0};
    for (int i = 0; i < length->constant.i; i++)
        PUSH(layers, reshape(layer_at(x, axis, ex_index(i)), shape));
    return (Sequence){layers};
}

static Values listed_parts(Value *x, int axis, Value *sizes)
{
    Values parts = {0};
    Expr *start = ex_index(0);
    for (int i = 0; i < static_count(sizes->shape); i++) {
        Expr *size = bind_index(ex_load(sizes, TUPLE(ex_index(i))), 0, x->shape.at[axis]->high);
        PUSH(parts, slice(x, axis, start, size, ex_index(1)));
        start = ex_add(start, size);
    }
    return parts;
}

Sequence sequence_of_parts(Value *x, int axis, Value *sizes)
{
    Expr *length = sizes->shape.at[0];
    if (suits_a_list(length))
        return (Sequence){listed_parts(x, axis, sizes)};
    Value *table = repeated_shape(length, x->shape), *data = flat(x);
    Index cell = index_over(table->shape);
    table = map(table->shape, ex_select(ex_eq(cell.at[1], ex_index(axis)), ex_load(sizes, TUPLE(cell.at[0])),
                                        field_of(table).element));
    if (axis > 0)
        data = scatter(CONSTANT, data, x, packed_position(x->shape, axis, sizes));
    return (Sequence){.data = data, table, shape_with(x->shape, axis, NULL)};
}
