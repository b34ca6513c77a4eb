/* The view of one node that operators have. */
#include "frontend/import.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "frontend/scope.h"
#include "ir/facts.h"
#include "ir/known.h"
#include "ir/text.h"
#include "support/text.h"

Item tensor_item(Value *tensor)
{
    return (Item){ITEM_TENSOR, tensor};
}

bool has_input(const Import *in, int k)
{
    return k < in->inputs.count && in->inputs.at[k].kind != ITEM_ABSENT;
}

void need_input(const Import *in, int k)
{
    if (!has_input(in, k))
        fail("input %d is missing", k);
}

Item input_item(const Import *in, int k)
{
    need_input(in, k);
    Item item = in->inputs.at[k];
    if (item.present)
        require(ex_load(item.present, NO_AXES), "the optional is empty", NULL, NULL);
    item.present = NULL;
    return item;
}

Value *input(const Import *in, int k)
{
    if (input_item(in, k).kind != ITEM_TENSOR)
        fail("input %d must be a tensor", k);
    Value *x = in->inputs.at[k].tensor;
    return in->row->flags & WIDENED ? widen(x) : x;
}

Value *optional_input(const Import *in, int k)
{
    return has_input(in, k) ? input(in, k) : NULL;
}

void need_inputs(const Import *in, int count)
{
    for (int k = 0; k < count; k++)
        input(in, k);
}

static Expr *only_element(Value *x, const char *what)
{
    require(ex_eq(element_count(x->shape), ex_index(1)), format("%s must have one element, not {}", what),
            element_count(x->shape), NULL);
    Index first = {0};
    while (first.rank < x->shape.rank)
        first = shape_append(first, ex_index(0));
    return resolve_known(ex_load(x, first));
}

Expr *input_scalar(const Import *in, int k)
{
    return only_element(input(in, k), format("input %d", k));
}

Expr *condition_of(Value *x)
{
    if (x->dtype != BOOL)
        fail("the condition must be of type bool, not %s", dtype_name(x->dtype));
    return apply_facts(only_element(x, "the condition"));
}

Expr *optional_scalar(const Import *in, int k, Expr *fallback)
{
    return has_input(in, k) && static_count(input(in, k)->shape) != 0 ? input_scalar(in, k) : fallback;
}

bool wants_output(const Import *in, int k)
{
    return k < in->outputs.count && is_needed(in->scope->body, in->node->outputs[k]);
}

void set_output(Import *in, int k, Value *tensor)
{
    if (k < in->outputs.count)
        in->outputs.at[k] = tensor_item(tensor);
}

void set_output_like(Import *in, int k, Value *tensor, int like)
{
    if (wants_output(in, k))
        set_output(in, k, cast(in->inputs.at[like].tensor->dtype, tensor));
}

const OnnxAttribute *attribute(const Import *in, const char *name, AttributeKind kind)
{
    static const char *const nouns[] = {
        [ATTR_FLOAT] = "a float",           [ATTR_INT] = "an integer",
        [ATTR_STRING] = "a string",         [ATTR_TENSOR] = "a tensor",
        [ATTR_GRAPH] = "a graph",           [ATTR_FLOATS] = "a list of floats",
        [ATTR_INTS] = "a list of integers", [ATTR_STRINGS] = "a list of strings",
        [ATTR_SPARSE] = "a sparse tensor",  [ATTR_TYPE] = "a type",
    };
    const OnnxAttribute *found = find_attribute(in, name).value;
    if (!found)
        return NULL;
    bool lacks_message = (kind == ATTR_TENSOR && !found->tensor) || (kind == ATTR_GRAPH && !found->graph) ||
                         (kind == ATTR_SPARSE && !found->sparse) || (kind == ATTR_TYPE && !found->type);
    if (lacks_message || (found->kind && found->kind != (int)kind)) /* the oldest files state no kind */
        fail("attribute '%s' must be %s", name, nouns[kind]);
    return found;
}

bool has_attr(const Import *in, const char *name)
{
    return find_attribute(in, name).value;
}

void need_attr(const Import *in, const char *name)
{
    if (!has_attr(in, name))
        fail("attribute '%s' is missing", name);
}

int64_t attr_int(const Import *in, const char *name, int64_t fallback)
{
    const OnnxAttribute *found = attribute(in, name, ATTR_INT);
    return found ? found->integer : fallback;
}

void refuse_attr(const Import *in, const char *name)
{
    if (attr_int(in, name, 0))
        fail("attribute '%s' is supported only as 0", name);
}

int attr_positive(const Import *in, const char *name, int fallback)
{
    if (!fallback)
        need_attr(in, name);
    int64_t value = attr_int(in, name, fallback);
    if (value < 1 || value > INT_MAX)
        fail("attribute '%s' is %" PRId64 "; it must be from 1 to %d", name, value, INT_MAX);
    return (int)value;
}

double attr_float(const Import *in, const char *name, double fallback)
{
    const OnnxAttribute *found = attribute(in, name, ATTR_FLOAT);
    return found ? found->real : (float)fallback; /* ONNX's defaults have single precision too */
}

Integers attr_ints(const Import *in, const char *name)
{
    const OnnxAttribute *found = attribute(in, name, ATTR_INTS);
    return found ? (Integers){found->integers, (int)found->n_integers, (int)found->n_integers}
                 : (Integers){0};
}

int attr_axis(const Import *in, const char *name, int fallback, int rank)
{
    return checked_axis(attr_int(in, name, fallback), rank);
}

DType attr_dtype(const Import *in, const char *name, DType fallback)
{
    if (fallback == NO_TYPE)
        need_attr(in, name);
    return checked_dtype(attr_int(in, name, fallback));
}

Value *attr_tensor(const Import *in, const char *name)
{
    const OnnxAttribute *found = attribute(in, name, ATTR_TENSOR);
    return found ? constant_of(decode_tensor(&in->scope->model->source, found->tensor)) : NULL;
}

int attr_choice(const Import *in, const char *name, const char *choices)
{
    const OnnxAttribute *found = attribute(in, name, ATTR_STRING);
    if (!found || !found->text.len)
        return 0;
    const char *text = wire_text(found->text), *choice = choices;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(text) && strncmp(choice, text, length) == 0)
            return position;
        choice += length + (choice[length] == '|');
    }
    fail("attribute '%s' is '%s'; it must be one of %s", name, printable(text), choices);
}

int checked_axis(int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        fail("axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void need_rank(const Value *x, int low, int high, const char *what)
{
    int rank = x->shape.rank;
    if (rank >= low && rank <= high)
        return;
    const char *bound = low == high ? "" : rank < low ? "at least " : "at most ";
    fail("%s must have rank %s%d, but the shape is %s", what, bound, rank < low ? low : high,
         show_shape(x->shape));
}

Value *with_shape(Value *x, Shape shape, const char *what)
{
    need_rank(x, shape.rank, shape.rank, what);
    for (int axis = 0; axis < shape.rank; axis++)
        require(ex_eq(x->shape.at[axis], shape.at[axis]),
                format("axis %d of %s has a size of {}, but needs {}", axis, what), x->shape.at[axis],
                shape.at[axis]);
    return same_shape(x->shape, shape) ? x : map(shape, ex_load(x, index_over(shape)));
}

Value *widen(Value *x)
{
    return cast(dtype_info(x->dtype)->arithmetic, x);
}

Value *per_channel(Value *x, int rank)
{
    Shape shape = x->shape;
    while (shape.rank < rank - 1)
        shape = shape_append(shape, ex_index(1));
    return reshape(x, shape);
}

Expr *load_onto(const Value *x, Value *y)
{
    need_rank(y, 0, x->shape.rank, "the operand to broadcast");
    for (int axis = 0; axis < y->shape.rank; axis++) {
        Expr *size = y->shape.at[axis], *target = x->shape.at[x->shape.rank - y->shape.rank + axis];
        require(ex_or(ex_eq(size, target), ex_eq(size, ex_index(1))), "a size of {} does not broadcast to {}",
                size, target);
    }
    return load_broadcast(y, x->shape);
}

Value *onto(ScalarOp op, Value *x, Value *y)
{
    return map(x->shape, ex_binary(op, field_of(x).element, load_onto(x, y)));
}

Value *layer_at(Value *x, int axis, Expr *position)
{
    Shape shape = shape_remove(x->shape, axis);
    return map(shape, ex_load(x, shape_insert(index_over(shape), axis, position)));
}

Value *reversed(Value *x, int axis)
{
    return slice(x, axis, ex_plus(x->shape.at[axis], -1), x->shape.at[axis], ex_index(-1));
}

Value *flat(Value *x)
{
    return reshape(x, TUPLE(element_count(x->shape)));
}

Value *as_matrix(Value *x, int axis)
{
    Shape rows = shape_range(x->shape, 0, axis), columns = shape_range(x->shape, axis, x->shape.rank);
    return reshape(x, TUPLE(element_count(rows), element_count(columns)));
}

Axes axes_from(int first, int rank)
{
    return ((1U << rank) - 1) & ~((1U << first) - 1);
}

Expr *attains(Expr *element, Expr *extreme)
{
    return ex_or(ex_eq(element, extreme), ex_not(ex_eq(element, element)));
}

double largest_finite(DType dtype)
{
    switch (dtype) {
    case F4E2M1: return 6;
    case F8E4M3FN: return 448;
    case F8E4M3FNUZ: return 240;
    case F8E5M2:
    case F8E5M2FNUZ: return 57344;
    case F8E8M0: return 0x1p127;
    case F16: return 65504;
    case BF16: return 0x1.fep127;
    case F32: return FLT_MAX;
    default: return DBL_MAX;
    }
}
