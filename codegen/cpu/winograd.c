/* Which convolutions take Winograd's algorithm, and their weights.
 *
 * The prepared node is still the same conv, with the transformed weights as its argument and the transformed
 * input as a second result, which gives that a place in the memory plan. */
#include "codegen/cpu/winograd.h"

#include <math.h>

#include "codegen/cpu/winograd_transforms.h"
#include "ir/build.h"

/* Floats between the planes of two points, so that they do not fall into the same cache sets. */
enum { PLANE_GAP = 16 };

Winograd describe_winograd(const Node *node, const Cpu *cpu, int size)
{
    Shape shape = node->fields.at[RESULT].shape, weights = node->fields.at[RIGHT].shape;
    Shape patches = shape_range(shape, 0, 3);
    for (int axis = 0; axis < 2; axis++) {
        int64_t dilation = node->attributes.dilations[axis];
        patches.at[1 + axis] = ex_times(ex_ceildiv(shape.at[1 + axis], ex_index(dilation * size)), dilation);
    }
    return (Winograd){node, cpu, size, ex_index(size + 2), patches, weights.at[2], weights.at[3]};
}

Shape transformed_shape(const Winograd *w, Expr *patches)
{
    return TUPLE(w->points, w->points, ex_plus(ex_mul(patches, w->channels), PLANE_GAP));
}

int winograd_panel_width(const Cpu *cpu)
{
    return cpu->tiles[0].vectors * cpu->lanes;
}

/* Choosing. */

/* Whether the weights are constants, and no mere fill or broadcast, which `precompute` would decline. */
static bool is_stored(Field weights)
{
    enum { MOST_WEIGHTS_PER_BYTE = 4 };
    bool in_full = false;
    Exprs loads = ex_find(weights.element, LOAD);
    EACH (load, loads) {
        if (load->tensor->node->op != OP_CONST)
            return false;
        in_full |= static_count(load->tensor->shape) >= static_count(weights.shape) / MOST_WEIGHTS_PER_BYTE;
    }
    return in_full;
}

bool suits_winograd(const Node *node)
{
    Field weights = node->fields.at[RIGHT];
    const Attributes *how = &node->attributes;
    if (weights.shape.rank != 4 || how->groups != 1 || static_count(weights.shape) < 0 ||
        ex_uses(weights.element, SYMBOL))
        return false;
    if (keeps_narrow_weights(node) && !is_half(narrow_load(weights.element)->dtype))
        return false; /* they were made small on purpose, and would become 16 times as large */
    for (int axis = 0; axis < 2; axis++)
        if (!is_number(weights.shape.at[axis], WINOGRAD_TAPS) || how->strides[axis] != 1)
            return false;
    return is_stored(weights) && weights.shape.at[2]->low >= 8 && weights.shape.at[3]->low >= 8;
}

/* Wider vectors were measured to favour the same algorithms as AVX2's. */
static int effective_lanes(const Cpu *cpu)
{
    return cpu->lanes < 8 ? cpu->lanes : 8;
}

/* Cycles for a product. Small weights are likely to come from the last cache, and others from memory.
 * Prefetching hides most of the shorter of the two. */
static double product_cycles(const Cpu *cpu, double rows, double weights)
{
    double bytes_per_cycle = weights * sizeof(float) <= 5.0 * cpu->cache_bytes ? 16 : 5;
    double arithmetic = fmax(rows, 4) * weights / (2 * effective_lanes(cpu)),
           memory = weights * sizeof(float) / bytes_per_cycle;
    return fmax(arithmetic, memory) + 0.3 * fmin(arithmetic, memory);
}

static double winograd_cycles(Winograd w)
{
    const double transform_cycles = 8; /* for one vector at one point, with its trip through the cache */
    double patches = (double)likely_value(element_count(w.patches)), points = pow(w.size + 2, 2);
    double channels = constant_value(w.channels), filters = constant_value(w.filters);
    return product_cycles(w.cpu, patches, points * channels * filters) +
           transform_cycles * patches * points * (channels + filters) / effective_lanes(w.cpu);
}

int winograd_size(const Node *node, const Cpu *cpu, double direct_share)
{
    if (!suits_winograd(node))
        return 0;
    cpu = leader_of(cpu);
    double pixels = (double)likely_value(element_count(shape_range(node->fields.at[RESULT].shape, 0, 3)));
    double best =
        0.9 * direct_share * product_cycles(cpu, pixels, (double)static_count(node->fields.at[RIGHT].shape));
    int chosen = 0;
    for (int size = 2; size + 2 <= MAX_WINOGRAD_POINTS; size += 2) {
        double cycles = winograd_cycles(describe_winograd(node, cpu, size));
        chosen = cycles < best ? size : chosen;
        best = fmin(cycles, best);
    }
    return chosen;
}

int depth_first_tiles(const Winograd *w)
{
    enum { MOST_TILES = 4 };
    int64_t floats = static_count(transformed_shape(w, ex_index(w->cpu->tiles[0].rows)));
    int64_t fitting = w->cpu->cache_bytes / 2 / (floats * (int64_t)sizeof(float));
    return fitting < MOST_TILES ? (int)fitting : MOST_TILES;
}

/* Each block then reads all the weights, which one tile of patches would not repay. */
Expr *runs_depth_first(const Winograd *w)
{
    enum { CACHES_TO_OVERFLOW = 4 };
    Expr *floats = element_count(transformed_shape(w, element_count(w->patches)));
    Expr *overflows =
        ex_lt(ex_index(CACHES_TO_OVERFLOW * (int64_t)w->cpu->cache_bytes), ex_times(floats, sizeof(float)));
    return ex_and(ex_bool(depth_first_tiles(w) >= 2), overflows);
}

/* Weights. */

static Value *transform_taps(Field taps, int axis, Value *matrix, DType dtype)
{
    Shape shape = shape_with(taps.shape, axis, matrix->shape.at[0]), reduced = TUPLE(ex_index(WINOGRAD_TAPS));
    Expr *tap = shape_last(index_over(shape_join(shape, reduced)));
    Index index = index_over(shape);
    Expr *term = ex_mul(ex_cast(F64, field_at(taps, shape_with(index, axis, tap))),
                        ex_load(matrix, TUPLE(index.at[axis], tap)));
    Node *sum = node_copy(reduce_terms(ADD, shape, reduced, term)->node);
    sum->fields.at[RESULT].element = ex_cast(dtype, ex_acc(F64));
    return precompute(node_finish(sum));
}

/* Into [1, panels, points, points, channels, width]. Shared ones are [points, points, 1, panels, channels,
 * width] instead, so that those of a wide tile are neighbours, and they fill up the leader's last tile. */
static Value *pack_transformed(Value *weights, const Cpu *cpu)
{
    if (!cpu->leader)
        return as_panels(field_of(weights), 0, 1, winograd_panel_width(cpu)).element->tensor;
    Expr *filters = shape_last(weights->shape), *width = ex_index(winograd_panel_width(cpu->leader));
    Shape shape = shape_with(weights->shape, 3, ex_mul(ex_ceildiv(filters, width), width));
    Index at = index_over(shape);
    Field padded = {shape, ex_guard(ex_lt(shape_last(at), filters), ex_load(weights, at), ex_number(F32, 0))};
    return as_panels(padded, 2, 1, SHARED_PANEL).element->tensor;
}

Expr *transformed_weight(const Winograd *w, Index point, Expr *channel, Expr *panel, Expr *column)
{
    Value *weights = w->node->arguments.at[0];
    if (!w->cpu->leader)
        return ex_load(weights, TUPLE(ex_index(0), panel, point.at[0], point.at[1], channel, column));
    Expr *width = ex_index(SHARED_PANEL),
         *first = ex_times(panel, winograd_panel_width(w->cpu) / SHARED_PANEL);
    return ex_load(weights, TUPLE(point.at[0], point.at[1], ex_index(0),
                                  ex_add(first, ex_floordiv(column, width)), channel, ex_mod(column, width)));
}

int prepared_size(const Node *node, const Cpu *cpu)
{
    return (int)node->arguments.at[0]->shape.at[cpu->leader ? 0 : 2]->low - 2;
}

int64_t weights_between_points(const Winograd *w)
{
    Shape shape = w->node->arguments.at[0]->shape;
    return static_count(shape_range(shape, w->cpu->leader ? 2 : 4, shape.rank));
}

Value *prepare_winograd(const Node *node, const Cpu *cpu, int size)
{
    Value *matrix = winograd_filter_matrix(size);
    Value *half = transform_taps(node->fields.at[RIGHT], 0, matrix, F64);
    Value *whole = transform_taps(field_of(half), 1, matrix, F32);
    blob_release(half->node->attributes.data);
    Node *copy = node_copy(node);
    copy->attributes.algorithm = CONV_WINOGRAD;
    PUSH(copy->arguments, pack_transformed(whole, cpu));
    blob_release(whole->node->attributes.data);
    Value *result = node_finish(copy);
    Winograd w = describe_winograd(node, cpu, size);
    Expr *patches = ex_select(runs_depth_first(&w), ex_index(0), element_count(w.patches));
    node_add_result(copy, F32, transformed_shape(&w, patches));
    return result;
}
