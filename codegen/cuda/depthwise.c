/* Depthwise convolution. */
#include "codegen/cuda/kernels.h"
#include "ir/expand.h"

/* The most vectors of input that a thread holds. */
enum { WIDEST_SPAN = 20 };

static int space_rank(const Node *node)
{
    return node->fields.at[RESULT].shape.rank - 2;
}

static int64_t span_of(const Node *node, int pixels)
{
    int last = space_rank(node) - 1;
    int64_t taps = node->fields.at[RIGHT].shape.at[last]->low;
    return (int64_t)(pixels - 1) * node->attributes.strides[last] +
           (taps - 1) * node->attributes.dilations[last] + 1;
}

bool suits_cuda_depthwise(const Node *node)
{
    Shape weights = node->fields.at[RIGHT].shape;
    return space_rank(node) > 0 && static_count(weights) > 0 && is_number(weights.at[weights.rank - 2], 1) &&
           is_number(shape_last(weights), node->attributes.groups) && span_of(node, 1) <= WIDEST_SPAN;
}

/* More pixels share more loads, but leave fewer threads. */
static int pixels_for(const Node *node)
{
    enum { MANY_ELEMENTS = MULTIPROCESSORS * 4096, WIDE = 7 };
    Shape shape = node->fields.at[RESULT].shape;
    int pixels =
        element_count(shape)->high >= MANY_ELEMENTS && likely_value(shape.at[shape.rank - 2]) >= WIDE ? 4 : 2;
    while (span_of(node, pixels) > WIDEST_SPAN)
        pixels /= 2;
    return pixels;
}

/* Returns the parameter for a thread's Task, and sets the index of its results but for their pixel. */
static Expr *define_tasks(Instance *in, Shape shape, int pixels, int lanes, Index *index, Expr **count)
{
    int width = shape.rank - 2;
    Shape grid = shape_with(shape, width, ex_ceildiv(shape.at[width], ex_index(pixels)));
    grid.at[width + 1] = ex_floordiv(shape_last(shape), ex_index(lanes));
    *count = element_count(grid);
    Expr *number = index_parameter(in, "number", *count);
    Index at = unflatten(number, grid);
    *index = new_variables(in->k, grid);
    Record task = {"Task", "task"};
    add_coordinates(&task, shape_remove(*index, width), shape_remove(at, width));
    add_member(&task, "pixel", NULL, ex_times(at.at[width], pixels));
    index->at[width + 1] = ex_add(ex_times(shape_last(*index), lanes), lane(lanes));
    return define_record(in, &task, TUPLE(number), false);
}

static void define_window(Instance *in, const Node *node, Expr *task, Index index, int lanes)
{
    enum { MOST_UNROLLED = 3 };
    const Attributes *how = &node->attributes;
    Field input = node->fields.at[LEFT], weights = node->fields.at[RIGHT];
    int last = space_rank(node) - 1;
    Shape bands = shape_range(weights.shape, 0, last);
    Expr *band = index_parameter(in, "band", element_count(bands));
    Expr *tap = index_parameter(in, "tap", weights.shape.at[last]);
    Expr *x = index_parameter(in, "x", input.shape.at[last + 1]);
    Index outer = unflatten(band, bands), at = shape_with(index, last + 1, x);
    for (int k = 0; k < last; k++)
        at.at[k + 1] =
            ex_add(ex_times(at.at[k + 1], how->strides[k]), ex_times(outer.at[k], how->dilations[k]));

    define_constant(in, "bands", static_count(bands));
    define_constant(in, "unroll", static_count(bands) <= MOST_UNROLLED ? static_count(bands) : 1);
    define_constant(in, "taps", extent_of(tap)->low);
    define_constant(in, "stride", how->strides[last]);
    define_constant(in, "dilation", how->dilations[last]);
    define_size(in, "input_width", extent_of(x));
    define_vector(in, "input", TUPLE(task, band, x), lower(in->k, field_at(input, at)), lanes);
    Expr *weight = conv_weight(node, index, shape_join(outer, TUPLE(tap, ex_index(0))));
    define_vector(in, "weight", TUPLE(task, band, tap), lower(in->k, weight), lanes);
}

Kernel *cuda_depthwise(const Node *node)
{
    Instance *in = new_instance("depthwise");
    Shape shape = node->fields.at[RESULT].shape;
    DType sum = acc_type(node);
    int lanes = lanes_along(index_over(shape), lanes_of_type(sum)), pixels = pixels_for(node);
    Index index;
    Expr *count = NULL, *task = define_tasks(in, shape, pixels, lanes, &index, &count);
    Expr *pixel = index_parameter(in, "x", shape.at[shape.rank - 2]);
    index.at[shape.rank - 2] = pixel;
    define_type(in, "Sum", sum);
    define_constant(in, "lanes", lanes);
    define_constant(in, "pixels", pixels);
    define_size(in, "count", count);
    define_size(in, "width", extent_of(pixel));
    define_window(in, node, task, index, lanes);
    Exprs store = lower_all(in, EXPRS_OF(result_place(node, index), result_value(node, index, ex_acc(sum))));
    define_result(in, TUPLE(task, pixel), sum, store.at[0], store.at[1], lanes);
    return finish_instance(in, "depthwise", "depthwise", ex_ceildiv(count, ex_index(BLOCK)), BLOCK, 0);
}
