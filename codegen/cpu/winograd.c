/* 3x3 convolution by Winograd's algorithm. The result is cut into square patches. One kernel transforms the
 * input of each patch to the points. The other takes a block of patches and a panel of filters, sums over the
 * channels at each point with the register tile, and transforms those sums back while they are in the cache.
 *
 * The prepared node is still the same conv, with the transformed weights as its argument and the transformed
 * input as a second result, which gives that a place in the memory plan. */
#include <math.h>

#include "codegen/cpu/kernels.h"
#include "codegen/cpu/winograd_transforms.h"
#include "ir/build.h"

/* Channels in one task of the input transform, which keeps its scratch in the first-level cache. */
enum { CHANNEL_CHUNK = 64 };

/* Tiles of patches in one task. Each block reads all the weights again, so fewer measure slower. */
enum { BLOCK_TILES = 9 };

/* Floats between the planes of two points, so that they do not fall into the same cache sets. */
enum { PLANE_GAP = 16 };

typedef struct {
    const Node *node;
    const Cpu *cpu;
    int size;      /* of a patch */
    Expr *points;  /* along one axis */
    Shape patches; /* batch, down, across */
    Expr *channels, *filters;
    Value *inputs; /* transformed: [points, points, patches * channels + gap] */
} Winograd;

static Winograd describe(const Node *node, const Cpu *cpu, int size)
{
    Shape shape = node->fields.at[RESULT].shape, weights = node->fields.at[RIGHT].shape;
    Expr *side = ex_index(size);
    Shape patches = TUPLE(shape.at[0], ex_ceildiv(shape.at[1], side), ex_ceildiv(shape.at[2], side));
    return (Winograd){node, cpu, size, ex_index(size + 2), patches, weights.at[2], weights.at[3]};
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
    for (int axis = 0; axis < 2; axis++)
        if (!is_number(weights.shape.at[axis], WINOGRAD_TAPS) || how->strides[axis] != 1 ||
            how->dilations[axis] != 1)
            return false;
    return is_stored(weights) && weights.shape.at[2]->low >= 8 && weights.shape.at[3]->low >= 8;
}

/* Cycles for a product whose weights come from memory. Prefetching hides most of the shorter of the two. */
static double product_cycles(const Cpu *cpu, double rows, double weights)
{
    const double bytes_per_cycle = 5;
    double arithmetic = fmax(rows, 4) * weights / (2 * cpu->lanes),
           memory = weights * sizeof(float) / bytes_per_cycle;
    return fmax(arithmetic, memory) + 0.3 * fmin(arithmetic, memory);
}

static double winograd_cycles(Winograd w)
{
    const double transform_cycles = 8; /* for one vector at one point, with its trip through the cache */
    double patches = (double)likely_value(element_count(w.patches)), points = pow(w.size + 2, 2);
    double channels = constant_value(w.channels), filters = constant_value(w.filters);
    return product_cycles(w.cpu, patches, points * channels * filters) +
           transform_cycles * patches * points * (channels + filters) / w.cpu->lanes;
}

int winograd_size(const Node *node, const Cpu *cpu)
{
    if (!suits_winograd(node))
        return 0;
    double pixels = (double)likely_value(element_count(shape_range(node->fields.at[RESULT].shape, 0, 3)));
    double best = 0.9 * product_cycles(cpu, pixels, (double)static_count(node->fields.at[RIGHT].shape));
    int chosen = 0;
    for (int size = 2; size + 2 <= MAX_WINOGRAD_POINTS; size += 2) {
        double cycles = winograd_cycles(describe(node, cpu, size));
        chosen = cycles < best ? size : chosen;
        best = fmin(cycles, best);
    }
    return chosen;
}

/* Weights. */

static int panel_width(const Cpu *cpu)
{
    return cpu->tiles[0].vectors * cpu->lanes;
}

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

Value *prepare_winograd(const Node *node, const Cpu *cpu, int size)
{
    Value *matrix = winograd_filter_matrix(size);
    Value *half = transform_taps(node->fields.at[RIGHT], 0, matrix, F64);
    Value *whole = transform_taps(field_of(half), 1, matrix, F32);
    blob_release(half->node->attributes.data);
    Node *copy = node_copy(node);
    PUSH(copy->arguments, as_panels(field_of(whole), 0, 1, panel_width(cpu)).element->tensor);
    blob_release(whole->node->attributes.data);
    Value *result = node_finish(copy);
    Winograd w = describe(node, cpu, size);
    Expr *plane = ex_plus(ex_mul(element_count(w.patches), w.channels), PLANE_GAP);
    node_add_result(copy, F32, TUPLE(w.points, w.points, plane));
    return result;
}

/* The input transform. */

static Expr *transformed_input(const Winograd *w, Expr *down, Expr *across, Expr *patch, Expr *channel)
{
    return ex_load(w->inputs, TUPLE(down, across, ex_add(ex_mul(patch, w->channels), channel)));
}

/* The last patches may reach past the input. */
static Expr *patch_input(const Winograd *w, Index patch, Expr *down, Expr *across, Expr *channel)
{
    Field x = w->node->fields.at[LEFT];
    Index index = TUPLE(patch.at[0], ex_add(ex_times(patch.at[1], w->size), down),
                        ex_add(ex_times(patch.at[2], w->size), across), channel);
    Expr *inside = ex_and(ex_lt(index.at[1], x.shape.at[1]), ex_lt(index.at[2], x.shape.at[2]));
    return ex_guard(inside, field_at(x, index), ex_number(F32, 0));
}

static Kernel *input_kernel(const Winograd *w)
{
    Kernel *k = kernel_new("winograd_input");
    int points = w->size + 2;
    Expr *chunk = ex_index(CHANNEL_CHUNK), *from[MAX_WINOGRAD_POINTS], *to[MAX_WINOGRAD_POINTS];
    Index task = kernel_tasks(k, shape_append(w->patches, ex_ceildiv(w->channels, chunk)),
                              ex_index(12 * points * points * CHANNEL_CHUNK / w->cpu->lanes));
    Index patch = shape_range(task, 0, 3);
    Expr *first = ex_mul(task.at[3], chunk), *count = ex_min(ex_sub(w->channels, first), chunk);
    Value *half = new_scratch(k, F32, TUPLE(w->points, w->points, chunk));

    Expr *across = begin_for(k, w->points);
    for (Strip s = strip(count, w->cpu->lanes); next_strip(k, &s);) {
        for (int i = 0; i < points; i++)
            from[i] = let(k, patch_input(w, patch, ex_index(i), across, ex_add(first, s.position)));
        winograd_points(w->size, from, to);
        for (int i = 0; i < points; i++)
            set(k, ex_load(half, TUPLE(ex_index(i), across, s.position)), to[i]);
    }
    end(k);

    Expr *down = begin_for(k, w->points), *number = flatten(patch, w->patches);
    for (Strip s = strip(count, w->cpu->lanes); next_strip(k, &s);) {
        for (int i = 0; i < points; i++)
            from[i] = let(k, ex_load(half, TUPLE(down, ex_index(i), s.position)));
        winograd_points(w->size, from, to);
        for (int i = 0; i < points; i++)
            set(k, transformed_input(w, down, ex_index(i), number, ex_add(first, s.position)), to[i]);
    }
    end(k);
    return k;
}

/* The products and the output transform. */

typedef struct {
    Kernel *k;
    RowSplit split;
    Expr *first_tile, *tiles, *first_patch, *panel;
    int64_t likely_tiles;
    Value *sums; /* [patch of the block, points, points, filter of the panel] */
} PatchBlock;

static void write_products(const Winograd *w, const PatchBlock *block)
{
    Kernel *k = block->k;
    int width = panel_width(w->cpu);
    Shape plane = TUPLE(w->points, w->points);
    Index point = begin_nest(k, plane),
          v = new_variables(k, TUPLE(block->split.rows, ex_index(width), w->channels));
    Product p = {.row = v.at[0], .column = v.at[1], .depth = TUPLE(v.at[2]), .value = ex_acc(F32)};
    p.a = transformed_input(w, point.at[0], point.at[1], p.row, v.at[2]);
    p.b = ex_load(w->node->arguments.at[0],
                  TUPLE(ex_index(0), block->panel, point.at[0], point.at[1], v.at[2], p.column));
    p.place =
        ex_load(block->sums, TUPLE(ex_sub(p.row, block->first_patch), point.at[0], point.at[1], p.column));
    p = lower_product(k, p);

    Expr *tile = begin_for(k, block->tiles);
    Lookahead next = share_of_next(&p, w->channels->low * width, tile, block->likely_tiles);
    Rows rows;
    for (int height = 0; height < 2; height++) {
        if (begin_rows(k, block->split, ex_add(block->first_tile, tile), height, &rows)) {
            write_tile(k, &p, rows,
                       (Columns){ex_index(0), width / w->cpu->lanes, w->cpu->lanes, ex_index(width)}, next);
            end(k);
        }
    }
    end(k);
    end_nest(k, plane);
}

/* Transforms one vector of a patch's sums down the columns in place, and then along the rows into the result.
 */
static void write_patch(const Winograd *w, const PatchBlock *block, Expr *number, Expr *column)
{
    Kernel *k = block->k;
    Shape shape = w->node->fields.at[RESULT].shape;
    Index patch = unflatten(ex_add(block->first_patch, number), w->patches);
    Expr *from[MAX_WINOGRAD_POINTS], *to[MAX_WINOGRAD_POINTS];

    Expr *across = begin_for(k, w->points);
    for (int i = 0; i < w->size + 2; i++)
        from[i] = let(k, ex_load(block->sums, TUPLE(number, ex_index(i), across, column)));
    winograd_results(w->size, from, to);
    for (int i = 0; i < w->size; i++)
        set(k, ex_load(block->sums, TUPLE(number, ex_index(i), across, column)), to[i]);
    end(k);

    Expr *top = ex_times(patch.at[1], w->size), *left = ex_times(patch.at[2], w->size);
    Expr *down = begin_for(k, ex_min(ex_sub(shape.at[1], top), ex_index(w->size)));
    for (int i = 0; i < w->size + 2; i++)
        from[i] = let(k, ex_load(block->sums, TUPLE(number, down, ex_index(i), column)));
    winograd_results(w->size, from, to);
    Expr *filter = ex_add(ex_times(block->panel, panel_width(w->cpu)), column);
    for (int i = 0; i < w->size; i++) {
        if (begin_if(k, ex_lt(ex_plus(left, i), shape.at[2]))) {
            store_result(k, w->node, TUPLE(patch.at[0], ex_add(top, down), ex_plus(left, i), filter), to[i]);
            end(k);
        }
    }
    end(k);
}

static Kernel *output_kernel(const Winograd *w)
{
    Kernel *k = kernel_new("winograd");
    PatchBlock block = {k, split_rows(element_count(w->patches), w->cpu->tiles[0].rows)};
    int64_t width = panel_width(w->cpu), points = w->points->low * w->points->low;
    Expr *blocks = ex_ceildiv(block.split.tiles, ex_index(BLOCK_TILES));
    Expr *per_block = ex_ceildiv(block.split.tiles, ex_max(blocks, ex_index(1)));
    Index task = kernel_tasks(k, TUPLE(blocks, ex_ceildiv(w->filters, ex_index(width))),
                              ex_times(ex_mul(per_block, w->channels), points * 12));
    block.panel = task.at[1];
    block.likely_tiles = likely_value(per_block);
    block.first_tile = ex_mul(task.at[0], per_block);
    block.tiles = ex_min(per_block, ex_sub(block.split.tiles, block.first_tile));
    block.first_patch = let(k, first_row(block.split, block.first_tile));
    block.sums = new_scratch(
        k, F32,
        TUPLE(ex_index((int64_t)BLOCK_TILES * block.split.height), w->points, w->points, ex_index(width)));
    write_products(w, &block);

    Expr *end_patch = ex_min(first_row(block.split, ex_add(block.first_tile, block.tiles)), block.split.rows);
    Expr *number = begin_for(k, ex_sub(end_patch, block.first_patch));
    Expr *count = ex_min(ex_sub(w->filters, ex_times(block.panel, width)), ex_index(width));
    int pair = 2 * w->cpu->lanes; /* more vectors at a time would spill */
    bool in_pairs = w->filters->low % pair == 0 && width % pair == 0;
    for (Strip s = strip(count, in_pairs ? pair : w->cpu->lanes); next_strip(k, &s);)
        write_patch(w, &block, number, s.position);
    end(k);
    return k;
}

bool is_winograd(const Node *node)
{
    return node->arguments.count > 0;
}

Kernels winograd_kernels(const Node *node, const Cpu *cpu)
{
    Winograd w = describe(node, cpu, (int)node->arguments.at[0]->shape.at[2]->low - 2);
    w.inputs = node->results.at[1];
    Kernels kernels = {0};
    PUSH(kernels, input_kernel(&w));
    PUSH(kernels, output_kernel(&w));
    return kernels;
}
