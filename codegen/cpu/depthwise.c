/* Depthwise convolution, and any whose groups are no wider than a vector. Vectors run along the filters. A
 * task is one row of the result, done in blocks of neighbouring pixels, so that each input that is loaded
 * serves every pixel whose window holds it.
 *
 * Padding stays in the input's expression. Blocks at the ends of the row get code of their own, and in the
 * others the bounds of the loop prove the tests away. */
#include "codegen/cpu/depthwise.h"

#include "ir/build.h"
#include "ir/expand.h"
#include "ir/index.h"
#include "ir/rewrite.h"

/* Pixels in a block, fewer if products need registers of their own; and taps along the row whose weights are
 * held in registers. */
enum { MAX_BLOCK = 8, UNFUSED_BLOCK = 6, MAX_HELD_TAPS = 7 };

bool is_depthwise(const Node *node, const Cpu *cpu)
{
    Expr *filters = ex_floordiv(shape_last(node->fields.at[RIGHT].shape), ex_index(node->attributes.groups));
    return node->attributes.groups > 1 && is_constant(filters) && filters->low > 0 &&
           cpu->lanes % filters->low == 0;
}

static Shape window_of(const Node *node)
{
    Shape weights = node->fields.at[RIGHT].shape;
    return shape_range(weights, 0, weights.rank - 2);
}

static Expr *group_depth(const Node *node)
{
    Shape weights = node->fields.at[RIGHT].shape;
    return weights.at[weights.rank - 2];
}

static bool is_contiguous_load(Field field, Expr *e)
{
    return is_strided_load(e) && index_stride(flatten(load_index(e), e->tensor->shape),
                                              shape_last(index_over(field.shape))) == ex_index(1);
}

static bool is_zero_padded(const Expr *e)
{
    return e->op == GUARD && is_number(e->args[2], 0);
}

static Field channels_last(Field field, Expr *load)
{
    Quantized x;
    load = is_dequantization(load, &x) ? x.stored : load;
    return is_contiguous_load(field, load) ? field : field_of(precompute(map(field.shape, field.element)));
}

Value *prepare_depthwise(const Node *node)
{
    Node *copy = node_copy(node);
    copy->attributes.algorithm = CONV_DEPTHWISE;
    Field x = node->fields.at[LEFT], w = node->fields.at[RIGHT];
    copy->fields.at[LEFT] = channels_last(x, is_zero_padded(x.element) ? x.element->args[1] : x.element);
    copy->fields.at[RIGHT] =
        is_contiguous_load(w, w.element) ? w : field_of(precompute(map(w.shape, w.element)));
    return node_finish(copy);
}

static Expr *use_float_sum(Expr *e, void *context)
{
    enum { EXACT = 1 << 24 };
    Expr *sum = ex_cast(I32, ex_acc(F32)), *inner = e->op == CAST && e->dtype == F32 ? e->args[0] : NULL;
    if (inner == sum)
        return ex_acc(F32);
    if (inner && inner->op == ADD && inner->args[0] == sum && !ex_uses(inner->args[1], ACC) &&
        is_constant_within((Field){*(Shape *)context, inner->args[1]}, -EXACT, EXACT))
        return ex_add(ex_acc(F32), ex_cast(F32, inner->args[1]));
    return e;
}

/* A float holds these short sums exactly, and each byte that is converted serves several multiply-adds. */
Node *as_float_depthwise(const Node *node)
{
    enum { MOST_TERMS = (1 << 24) / (UINT8_MAX * UINT8_MAX) };
    Quantized x;
    if (ex_mul(element_count(window_of(node)), group_depth(node))->high > MOST_TERMS ||
        !is_centred_factor(node, LEFT, &x) ||
        !(is_centred_factor(node, RIGHT, &x) ||
          is_constant_within(node->fields.at[RIGHT], -UINT8_MAX, UINT8_MAX)))
        return NULL;
    Node *copy = node_copy(node);
    Field *fields = copy->fields.at;
    for (int factor = LEFT; factor <= RIGHT; factor++) {
        Expr *e = fields[factor].element;
        fields[factor].element = in_padding_of(e, ex_cast(F32, inside_padding(e)), ex_number(F32, 0));
    }
    Expr *epilogue = ex_replace(fields[RESULT].element, ex_acc(I32), ex_cast(I32, ex_acc(F32)));
    fields[RESULT].element = ex_rewrite(epilogue, OP_BIT(ACC), use_float_sum, &fields[RESULT].shape);
    return node_finish(copy)->node;
}

/* The parts of a conjunction that do, or that do not, depend on either variable. */
static Expr *conjuncts(Expr *condition, Index variables, bool dependent)
{
    if (condition->op == AND)
        return ex_and(conjuncts(condition->args[0], variables, dependent),
                      conjuncts(condition->args[1], variables, dependent));
    bool depends = depends_on(condition, variables.at[0]) || depends_on(condition, variables.at[1]);
    return depends == dependent ? condition : ex_bool(true);
}

/* Returns the test that a whole row of the input is not padding, and leaves the other tests in the field. */
static Expr *split_padding(Field *x)
{
    Expr *e = x->element;
    if (!is_zero_padded(e))
        return ex_bool(true);
    Index along_row = shape_range(index_over(x->shape), x->shape.rank - 2, x->shape.rank);
    x->element = ex_guard(conjuncts(e->args[0], along_row, true), e->args[1], e->args[2]);
    return conjuncts(e->args[0], along_row, false);
}

typedef struct {
    Expr *first, *channels;
    int pixels;
    Expr *depth; /* the input channel, within the group */
    Expr *sums[MAX_BLOCK];
} PixelBlock;

static Index pixel_index(const Depthwise *d, const PixelBlock *block, int pixel)
{
    return shape_join(d->row, TUPLE(ex_plus(block->first, pixel), block->channels));
}

static Index tap_index(const PixelBlock *block, Index outer, Expr *tap)
{
    return shape_join(outer, TUPLE(tap, block->depth));
}

/* Of the taps that have pixels left, the one whose next input comes first. The last tap finishes last. */
static int next_tap(const int *done, int taps, int pixels, int64_t stride, int64_t dilation)
{
    int best = taps - 1;
    for (int tap = best - 1; tap >= 0; tap--)
        if (done[tap] < pixels &&
            done[tap] * stride + tap * dilation <= done[best] * stride + best * dilation)
            best = tap;
    return best;
}

/* Takes the inputs in order along the row, so that each is loaded once and soon done with. */
static void slide(const Depthwise *d, const Node *node, const PixelBlock *block, Index outer, Expr *first_tap,
                  int taps)
{
    int stride = node->attributes.strides[outer.rank], dilation = node->attributes.dilations[outer.rank];
    Expr *weights[MAX_HELD_TAPS] = {0};
    int done[MAX_HELD_TAPS] = {0}; /* the pixels that each tap has served */
    for (int tap = 0; tap < taps; tap++)
        weights[tap] = let(d->k, conv_weight(node, pixel_index(d, block, 0),
                                             tap_index(block, outer, ex_plus(first_tap, tap))));
    Expr *input = NULL, *held = NULL;
    for (int step = 0; step < taps * block->pixels; step++) {
        int tap = next_tap(done, taps, block->pixels, stride, dilation);
        int pixel = done[tap]++;
        Expr *next =
            conv_input(node, pixel_index(d, block, pixel), tap_index(block, outer, ex_plus(first_tap, tap)));
        if (is_number(next, 0))
            continue;
        held = next == input ? held : let(d->k, next);
        input = next;
        set(d->k, block->sums[pixel], ex_ternary(FMA, held, weights[tap], block->sums[pixel]));
    }
}

static void add_window_row(const Depthwise *d, PixelBlock *block, Index outer)
{
    Node *inner = node_copy(d->node), *padding = node_copy(d->node);
    padding->fields.at[LEFT].element = split_padding(&inner->fields.at[LEFT]);
    if (!begin_if(d->k, conv_input(padding, pixel_index(d, block, 0), tap_index(block, outer, ex_index(0)))))
        return;
    Expr *taps = shape_last(window_of(d->node));
    block->depth = begin_for(d->k, group_depth(d->node));
    if (is_constant(taps) && taps->low <= MAX_HELD_TAPS) {
        slide(d, inner, block, outer, ex_index(0), (int)taps->low);
    } else {
        slide(d, inner, block, outer, begin_for(d->k, taps), 1);
        end(d->k);
    }
    end(d->k);
    end(d->k);
}

static void write_block(const Depthwise *d, Expr *first, int pixels)
{
    Kernel *k = d->k;
    Shape outer = shape_remove(window_of(d->node), d->row.rank - 1);
    for (Strip s = strip(d->filters, d->cpu->lanes); next_strip(k, &s);) {
        PixelBlock block = {first, ex_add(d->first_filter, s.position), pixels, ex_index(0)};
        for (int pixel = 0; pixel < pixels; pixel++)
            block.sums[pixel] = let_vector(k, ex_number(F32, 0), d->cpu->lanes);
        add_window_row(d, &block, begin_nest(k, outer));
        end_nest(k, outer);
        for (int pixel = 0; pixel < pixels; pixel++)
            block.sums[pixel] = result_value(d->node, pixel_index(d, &block, pixel), block.sums[pixel]);
        let_together(k, block.sums, pixels);
        for (int pixel = 0; pixel < pixels; pixel++)
            set(k, result_place(d->node, pixel_index(d, &block, pixel)), block.sums[pixel]);
    }
}

void write_depthwise_row(const Depthwise *d)
{
    Kernel *k = d->k;
    Expr *length = d->node->fields.at[RESULT].shape.at[d->row.rank];
    int size = d->cpu->has_fma ? MAX_BLOCK : UNFUSED_BLOCK;
    if (is_constant(length))
        size = (int)ex_ceildiv(length, ex_ceildiv(length, ex_index(size)))->low;
    Expr *before_last = ex_max(ex_floordiv(ex_plus(length, -1), ex_index(size)), ex_index(0));
    if (begin_if(k, ex_lt(ex_index(0), before_last))) {
        write_block(d, ex_index(0), size);
        end(k);
    }
    if (before_last->high > 1) {
        write_block(d, ex_times(ex_plus(begin_for(k, ex_plus(before_last, -1)), 1), size), size);
        end(k);
    }
    Expr *first = ex_times(before_last, size), *rest = ex_sub(length, first);
    if (is_constant(rest)) {
        write_block(d, first, (int)rest->low);
    } else {
        write_block(d, ex_add(first, begin_for(k, rest)), 1);
        end(k);
    }
}

Kernel *depthwise_kernel(const Node *node, const Cpu *cpu)
{
    Shape shape = node->fields.at[RESULT].shape;
    int along = shape.rank - 2;
    Depthwise d = {kernel_new("depthwise"), node, cpu, ex_index(0), shape_last(shape)};
    Expr *vectors = ex_mul(shape.at[along], ex_ceildiv(shape_last(shape), ex_index(cpu->lanes)));
    Expr *terms = ex_mul(element_count(window_of(node)), group_depth(node));
    d.row = kernel_tasks(d.k, shape_range(shape, 0, along), ex_mul(vectors, ex_plus(terms, 8)));
    write_depthwise_row(&d);
    return d.k;
}
