/* Convolutions whose windows lie largely in the padding, as with a wide dilation or a small image. Their
 * input is not padded. It gets one pixel of zeros at its end, which stands for all the padding, and a further
 * field tells the tile which taps it can skip. */
#include "codegen/cpu/kernels.h"
#include "codegen/fields.h"
#include "ir/build.h"
#include "ir/expand.h"

enum { INSIDE = RIGHT + 1 };

/* Of the taps along one axis, the share that some pixel of a tile has inside the input. */
static double share_inside(const Node *node, int axis, int64_t before, int64_t size, int64_t slack)
{
    enum { MOST_TAPS = 64 };
    int64_t taps = likely_value(node->fields.at[RIGHT].shape.at[axis]),
            stride = node->attributes.strides[axis];
    int64_t places = likely_value(node->fields.at[RESULT].shape.at[1 + axis]), inside = 0;
    if (taps < 1 || taps > MOST_TAPS || places < 1)
        return 1;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t start = before - tap * node->attributes.dilations[axis];
        int64_t first = start > 0 ? (start + stride - 1) / stride : 0,
                end = (start + size + stride - 1) / stride;
        int64_t count = (end < places ? end : places) - first;
        inside += count <= 0 ? 0 : count + slack < places ? count + slack : places;
    }
    return (double)inside / (double)(taps * places);
}

double share_of_work(const Node *node)
{
    enum { LEAST_DEPTH = 16, TILE_SLACK = 5 };
    const double worth_skipping = 0.75;
    Field x = node->fields.at[LEFT];
    Shape weights = node->fields.at[RIGHT].shape;
    Index start;
    Value *source = x.element->op == GUARD ? zero_padded_tensor(x, &start) : NULL;
    if (!source || likely_value(weights.at[weights.rank - 2]) < LEAST_DEPTH)
        return 1;
    double share = 1;
    for (int axis = 0, last = weights.rank - 3; axis <= last; axis++)
        share *= share_inside(node, axis, start.at[1 + axis]->low, likely_value(source->shape.at[1 + axis]),
                              axis == last ? TILE_SLACK : 0);
    return share < worth_skipping ? share : 1;
}

void prepare_to_skip_padding(Node *node)
{
    Field *x = &node->fields.at[LEFT];
    Expr *inside = x->element->args[0], *load = x->element->args[1], *channels = shape_last(x->shape);
    Shape pixels = shape_remove(load->tensor->shape, load->count - 1);
    Expr *count = element_count(pixels),
         *pixel = flatten(shape_range(load_index(load), 0, pixels.rank), pixels);
    Value *rows = pad(reshape(load->tensor, TUPLE(count, channels)), TUPLE(ex_index(0), ex_index(0)),
                      TUPLE(ex_index(1), ex_index(0)), ex_number(F32, 0));
    x->element = ex_load(rows, TUPLE(ex_select(inside, pixel, count), shape_last(load_index(load))));
    node_add_field(node, x->shape, inside);
    node->attributes.algorithm = CONV_SKIPPING;
}

Expr *is_inside(const Node *node, Index index, Index tap)
{
    Node *test = node_copy(node);
    test->fields.at[LEFT] = node->fields.at[INSIDE];
    return conv_input(test, index, tap);
}
