/* The tensors are: a scalar bool if the item is optional; then itself, or the two of a packed sequence. */
#include "frontend/form.h"

#include "frontend/sequence.h"

enum { LIKELY_VARYING_SIZE = 64 };

static Expr *unless_local(Expr *size, const Expr *mark)
{
    Exprs symbols = size ? ex_find(size, SYMBOL) : (Exprs){0};
    EACH (symbol, symbols)
        if (symbol->symbol->number >= mark->symbol->number)
            return NULL;
    return size;
}

Form form_of(Item item, const Expr *mark)
{
    Form form = {item.kind, item.present != NULL, NO_TYPE};
    if (item.kind == ITEM_TENSOR) {
        form.dtype = item.tensor->dtype;
        form.shape = item.tensor->shape;
    } else if (item.kind == ITEM_SEQUENCE) {
        form.length = unless_local(sequence_length(*item.sequence), mark);
        if (item.sequence->data || item.sequence->list.count) {
            Sequence packed = pack_sequence(*item.sequence);
            form.dtype = packed.data->dtype;
            form.shape = packed.common;
        }
    }
    for (int axis = 0; axis < form.shape.rank; axis++)
        form.shape.at[axis] = unless_local(form.shape.at[axis], mark);
    return form;
}

bool ranks_differ(Form a, Form b)
{
    return a.dtype != NO_TYPE && b.dtype != NO_TYPE && a.shape.rank != b.shape.rank;
}

bool same_form(Form a, Form b)
{
    return a.kind == b.kind && a.optional == b.optional && a.dtype == b.dtype && a.length == b.length &&
           same_shape(a.shape, b.shape);
}

Form join_forms(Form a, Form b, const char *what)
{
    if (a.kind != b.kind && a.kind != ITEM_NOTHING && b.kind != ITEM_NOTHING)
        fail("%s is now a tensor and now a sequence", what);
    Form joined = a.dtype != NO_TYPE || b.kind == ITEM_NOTHING ? a : b;
    joined.optional = a.optional || b.optional;
    joined.length = a.length == b.length ? a.length : NULL;
    if (a.dtype == NO_TYPE || b.dtype == NO_TYPE)
        return joined;
    if (a.dtype != b.dtype)
        fail("%s is now %s and now %s", what, dtype_name(a.dtype), dtype_name(b.dtype));
    if (ranks_differ(a, b))
        fail("%s has now rank %d and now rank %d, but ranks must be fixed", what, a.shape.rank, b.shape.rank);
    joined.shape = common_sizes(a.shape, b.shape);
    return joined;
}

/* What an empty optional holds in place of a tensor. */
static Value *placeholder(Form form)
{
    for (int axis = 0; axis < form.shape.rank; axis++)
        form.shape.at[axis] = form.shape.at[axis] ? form.shape.at[axis] : ex_index(0);
    return map(form.shape, ex_integer(form.dtype, 0));
}

void take_apart(Form form, Item item, Values *parts)
{
    if (form.optional)
        PUSH(*parts, item.present ? item.present : scalar(ex_bool(true)));
    if (form.dtype == NO_TYPE)
        return;
    if (form.kind == ITEM_TENSOR) {
        PUSH(*parts, item.tensor ? item.tensor : placeholder(form));
        return;
    }
    bool has_elements = item.sequence && (item.sequence->data || item.sequence->list.count);
    Sequence packed =
        has_elements ? pack_sequence(*item.sequence) : empty_packed_sequence(form.dtype, form.shape);
    PUSH(*parts, packed.data);
    PUSH(*parts, packed.shapes);
}

static Value *next_part(Values *parts)
{
    parts->count--;
    return *parts->at++;
}

Item put_together(Form form, Values *parts)
{
    Value *present = form.optional ? next_part(parts) : NULL;
    Item item = form.kind == ITEM_SEQUENCE ? sequence_item((Sequence){0}) : (Item){form.kind};
    if (form.kind == ITEM_TENSOR) {
        item.tensor = next_part(parts);
    } else if (form.dtype != NO_TYPE) {
        Value *data = next_part(parts);
        item = sequence_item((Sequence){.data = data, next_part(parts), form.shape});
    }
    item.present = form.kind == ITEM_NOTHING ? scalar(ex_bool(false)) : present;
    return item;
}

static Value *declare_tensor(DType dtype, Shape shape, Exprs *varying)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!shape.at[axis]) {
            shape.at[axis] = ex_symbol("n", 0, MAX_EXTENT, LIKELY_VARYING_SIZE);
            PUSH(*varying, shape.at[axis]);
        }
    }
    return region_param(dtype, shape);
}

Item declare_item(Form form, Exprs *varying)
{
    Values parts = {0};
    if (form.optional)
        PUSH(parts, region_param(BOOL, NO_AXES));
    if (form.kind == ITEM_TENSOR) {
        PUSH(parts, declare_tensor(form.dtype, form.shape, varying));
    } else if (form.dtype != NO_TYPE) {
        PUSH(parts, declare_tensor(form.dtype, TUPLE(NULL), varying));
        PUSH(parts, declare_tensor(I64, TUPLE(form.length, ex_index(form.shape.rank)), varying));
    }
    return put_together(form, &parts);
}
