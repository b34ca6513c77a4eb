/* Operators on sequences and optionals. */
#include "frontend/sequence.h"

#include "frontend/integers.h"
#include "frontend/repeat.h"

static Value *give(Import *in, Item item)
{
    in->outputs.at[0] = item;
    return NULL;
}

/* Input k, counted from the front. `beyond` is 1 where the position after the last element is valid. */
static Expr *input_position(const Import *in, int k, Sequence sequence, int beyond)
{
    Expr *length = sequence_length(sequence), *end = ex_plus(length, beyond);
    Expr *given = has_input(in, k) ? to_index(input_scalar(in, k)) : ex_plus(end, -1);
    if (end->high < 1)
        fail("the sequence is empty");
    Expr *position = has_input(in, k) ? from_front(given, length) : given;
    require(ex_within(position, end), "position {} is out of range for a sequence of length {}", given,
            length);
    return bind_index(position, 0, end->high - 1);
}

static Value *empty(Import *in)
{
    return give(in, sequence_item((Sequence){0}));
}

static Value *construct(Import *in)
{
    Values list = {0};
    for (int k = 0; k < in->inputs.count; k++)
        PUSH(list, input(in, k));
    return give(in, sequence_item((Sequence){list}));
}

static Value *length_of(Import *in)
{
    return scalar(ex_cast(I64, sequence_length(input_sequence(in, 0))));
}

static Value *element_at(Import *in)
{
    Sequence sequence = input_sequence(in, 0);
    need_input(in, 1);
    return sequence_at(sequence, input_position(in, 1, sequence, 0));
}

static Value *insert(Import *in)
{
    Sequence sequence = input_sequence(in, 0);
    Expr *position = input_position(in, 2, sequence, 1);
    return give(in, sequence_item(sequence_insert(sequence, position, input(in, 1))));
}

static Value *erase(Import *in)
{
    Sequence sequence = input_sequence(in, 0);
    return give(in, sequence_item(sequence_erase(sequence, input_position(in, 1, sequence, 0))));
}

static Value *join(Import *in)
{
    need_attr(in, "axis");
    Sequence sequence = input_sequence(in, 0);
    int64_t axis = attr_int(in, "axis", 0);
    return attr_int(in, "new_axis", 0) ? sequence_stack(sequence, axis) : sequence_concat(sequence, axis);
}

/* Parts of one size, of which the last may be smaller. */
static Value *equal_sizes(Expr *part, Expr *whole)
{
    require(ex_lt(ex_index(0), part), "the size of a part is {}; it must be positive", part, NULL);
    part = bind_index(part, 1, MAX_EXTENT);
    Shape shape = TUPLE(ex_ceildiv(whole, part));
    return map(shape, ex_cast(I64, ex_min(part, ex_sub(whole, ex_mul(index_over(shape).at[0], part)))));
}

static Value *listed_sizes(Value *given, Expr *whole)
{
    need_rank(given, 1, 1, "the sizes");
    Expr *size = to_index(field_of(given).element);
    require_everywhere(given->shape, ex_within(size, ex_plus(whole, 1)),
                       "a part of size {} does not fit an axis of size {}", size, whole);
    Value *sizes = cast(I64, given);
    Expr *total = ex_cast(INDEX, ex_load(reduce(ADD, sizes, 1, false), NO_AXES));
    require(ex_eq(total, whole), "the parts add up to {}, but the axis has the size {}", total, whole);
    return sizes;
}

static Value *split(Import *in)
{
    Value *x = input(in, 0);
    int axis = attr_axis(in, "axis", 0, x->shape.rank);
    if (!has_input(in, 1))
        return give(in, sequence_item(sequence_of_layers(x, axis, attr_int(in, "keepdims", 1))));
    Value *sizes = input(in, 1)->shape.rank ? listed_sizes(input(in, 1), x->shape.at[axis])
                                            : equal_sizes(to_index(input_scalar(in, 1)), x->shape.at[axis]);
    return give(in, sequence_item(sequence_of_parts(x, axis, sizes)));
}

/* Appends the body's results for one position to the sequences so far. */
static Progress map_step(const Import *in, void *unused, Expr *position, Items sequences)
{
    (void)unused;
    Items arguments = {0};
    for (int k = 0; k < in->inputs.count; k++) {
        Item item = input_item(in, k);
        PUSH(arguments, item.sequence ? tensor_item(sequence_at(*item.sequence, position)) : item);
    }
    Items results = import_subgraph(in, "body", arguments);
    if (results.count != sequences.count)
        fail("the body has %d outputs, but the node has %d", results.count, sequences.count);
    EACH (result, results) {
        if (result.kind != ITEM_TENSOR)
            fail("output %d of the body must be a tensor", result_at);
        Sequence so_far = *sequences.at[result_at].sequence;
        results.at[result_at] =
            sequence_item(sequence_insert(so_far, sequence_length(so_far), result.tensor));
    }
    return (Progress){results};
}

static Value *map_over(Import *in)
{
    Sequence first = input_sequence(in, 0);
    Expr *length = sequence_length(first);
    for (int k = 1; k < in->inputs.count; k++)
        if (in->inputs.at[k].kind == ITEM_SEQUENCE)
            require_equal(length, sequence_length(input_sequence(in, k)), "the lengths of the sequences");
    Progress progress = {0};
    for (int k = 0; k < in->outputs.count; k++)
        PUSH(progress.carried, sequence_item((Sequence){0}));
    if (first.data)
        progress = repeat(in, length, progress, map_step, NULL);
    for (int i = 0; i < first.list.count; i++)
        progress = map_step(in, NULL, ex_index(i), progress.carried);
    in->outputs = progress.carried;
    return NULL;
}

static Value *optional(Import *in)
{
    Item item = has_input(in, 0) ? input_item(in, 0) : (Item){ITEM_NOTHING};
    item.present = scalar(ex_bool(has_input(in, 0)));
    return give(in, item);
}

static Value *has_element(Import *in)
{
    Value *present = has_input(in, 0) ? in->inputs.at[0].present : NULL;
    return present ? present : scalar(ex_bool(has_input(in, 0)));
}

static Value *get_element(Import *in)
{
    return give(in, input_item(in, 0));
}

const Operator sequence_operators[] = {
    {"ConcatFromSequence", join, 1},
    {"Optional", optional, 1},
    {"OptionalGetElement", get_element, 1},
    {"OptionalHasElement", has_element, 1},
    {"SequenceAt", element_at, 2},
    {"SequenceConstruct", construct, ANY_NUMBER},
    {"SequenceEmpty", empty, 0},
    {"SequenceErase", erase, 2},
    {"SequenceInsert", insert, 3},
    {"SequenceLength", length_of, 1},
    {"SequenceMap", map_over, ANY_NUMBER},
    {"SplitToSequence", split, 2},
    {0},
};
