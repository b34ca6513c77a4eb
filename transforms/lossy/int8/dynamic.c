#include "transforms/lossy/int8/dynamic.h"

#include <float.h>

#include "ir/build.h"
#include "ir/quantized.h"
#include "transforms/views.h"

enum { MIDDLE = 128 };

/* How many nodes back a ReLU is looked for. */
enum { SIGHT = 4 };

static bool is_never_negative(const Expr *e, const Node *node, int sight)
{
    if (is_constant(e))
        return constant_value(e) >= 0;
    switch (e->op) {
    case MAX: return is_never_negative(e->args[0], node, sight) || is_never_negative(e->args[1], node, sight);
    case MIN: return is_never_negative(e->args[0], node, sight) && is_never_negative(e->args[1], node, sight);
    case GUARD: /* A max pool's padding is never picked. */
        return is_never_negative(e->args[1], node, sight) &&
               (is_never_negative(e->args[2], node, sight) || e->args[2] == ex_identity(MAX, F32));
    case ACC:
        return node->op == OP_REDUCE && node->attributes.combine == MAX &&
               is_never_negative(node->fields.at[SOURCE].element, node, sight);
    case LOAD:
        node = before_reshapes(e->tensor)->node;
        return sight > 0 && has_property(node, COMPUTES) &&
               is_never_negative(node->fields.at[RESULT].element, node, sight - 1);
    default: return false;
    }
}

typedef struct {
    Shape shape;
    int kept; /* the first axes, along which the scale varies */
    Quantized bytes;
} Scaled;

/* An infinity or a NaN makes its scale one too, and so reaches the result. */
static Scaled *scaled(Field input, int kept)
{
    int zero = is_never_negative(input.element, NULL, SIGHT) ? 0 : MIDDLE;
    Value *scales =
        reduce_terms(MAX, shape_range(input.shape, 0, kept), shape_range(input.shape, kept, input.shape.rank),
                     ex_unary(ABS, input.element));
    scales->node->fields.at[RESULT].element =
        ex_max(ex_mul(ex_acc(F32), ex_number(F32, 1.0 / (UINT8_MAX - zero))), ex_number(F32, FLT_MIN));
    Expr *scale = field_of(scales).element, *steps = ex_div(input.element, scale);
    Value *bytes = map(input.shape, ex_quantize(rounding_to(U8, steps, ex_integer(I32, zero))));
    Scaled result = {input.shape, kept, {field_of(bytes).element, ex_integer(I32, zero), scale}};
    return duplicate(&result, 1, sizeof result);
}

static Expr *dequantized(Field input, int kept, Table *made)
{
    Scaled *known = table_get(made, input.element);
    if (!known || known->kept != kept || !same_shape(known->shape, input.shape) ||
        known->bytes.stored->tensor->node->region != cursor()->region)
        table_put(made, input.element, known = scaled(input, kept));
    return ex_dequantize(known->bytes);
}

static bool keeps_samples_apart(Expr *load, Shape shape)
{
    return is_plain_load(load) && load->tensor->shape.rank == shape.rank &&
           load->tensor->shape.at[0] == shape.at[0] && load->args[0] == index_over(shape).at[0];
}

void scale_at_run_time(Node *layer, Table *made)
{
    Field *left = &layer->fields.at[LEFT];
    Expr *load = inside_padding(left->element);
    if (layer->op == OP_CONV && keeps_samples_apart(load, left->shape)) {
        Expr *element = ex_at(dequantized(field_of(load->tensor), 1, made), load_index(load));
        left->element = in_padding_of(left->element, element, ex_number(F32, 0));
    } else {
        left->element = dequantized(*left, layer->op == OP_CONV ? 1 : left->shape.rank - 1, made);
    }
}
