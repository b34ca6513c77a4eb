/* The kernels of Winograd's algorithm. Usually one transforms the input, and the other takes a block of
 * patches and a panel of filters from the products to the result. Where the transformed input would overflow
 * the cache, one kernel takes each block through all steps instead. */
#include "codegen/cpu/winograd.h"
#include "codegen/cpu/winograd_transforms.h"

/* Channels that are transformed together, which keeps their scratch in the first-level cache. */
enum { CHANNEL_CHUNK = 64 };

/* Tiles of patches in one task. Each block reads all the weights again, so fewer measure slower. */
enum { BLOCK_TILES = 9 };

/* Where a patch has its pixel number `step` along an axis, 0 for down and 1 for across. */
static Expr *pixel_of(const Winograd *w, Index patch, int axis, Expr *step)
{
    Expr *dilation = ex_index(w->node->attributes.dilations[axis]), *number = patch.at[1 + axis];
    Expr *steps = ex_add(ex_times(ex_floordiv(number, dilation), w->size), step);
    return ex_add(ex_mul(steps, dilation), ex_mod(number, dilation));
}

/* Divisions by a symbol are slow, and LLVM does not lift them out of a branch, so they are done once. */
static Index find_patch(Kernel *k, const Winograd *w, Expr *number)
{
    Index patch = unflatten(number, w->patches);
    for (int axis = 0; static_count(shape_remove(w->patches, 0)) < 0 && axis < patch.rank; axis++)
        patch.at[axis] = let(k, patch.at[axis]);
    return patch;
}

/* The input transform. */

static Expr *transformed_input(const Winograd *w, Expr *down, Expr *across, Expr *patch, Expr *channel)
{
    Expr *first = ex_mul(ex_sub(patch, w->first_input), w->channels);
    return ex_load(w->inputs, TUPLE(down, across, ex_add(first, channel)));
}

/* The last patches may reach past the input. */
static Expr *patch_input(const Winograd *w, Index patch, Expr *down, Expr *across, Expr *channel)
{
    Field x = w->node->fields.at[LEFT];
    Index index = TUPLE(patch.at[0], pixel_of(w, patch, 0, down), pixel_of(w, patch, 1, across), channel);
    Expr *inside = ex_and(ex_lt(index.at[1], x.shape.at[1]), ex_lt(index.at[2], x.shape.at[2]));
    return ex_guard(inside, field_at(x, index), ex_number(F32, 0));
}

static void write_input(Kernel *k, const Winograd *w, Expr *number, Expr *chunk)
{
    int points = w->size + 2;
    Index patch = find_patch(k, w, number);
    Expr *most = ex_index(CHANNEL_CHUNK), *from[MAX_WINOGRAD_POINTS], *to[MAX_WINOGRAD_POINTS];
    Expr *first = ex_mul(chunk, most), *count = ex_min(ex_sub(w->channels, first), most);
    Value *half = new_scratch(k, F32, TUPLE(w->points, w->points, most));

    Expr *across = begin_for(k, w->points);
    for (Strip s = strip(count, w->cpu->lanes); next_strip(k, &s);) {
        for (int i = 0; i < points; i++)
            from[i] = let(k, patch_input(w, patch, ex_index(i), across, ex_add(first, s.position)));
        winograd_points(w->size, from, to);
        for (int i = 0; i < points; i++)
            set(k, ex_load(half, TUPLE(ex_index(i), across, s.position)), to[i]);
    }
    end(k);

    Expr *down = begin_for(k, w->points);
    for (Strip s = strip(count, w->cpu->lanes); next_strip(k, &s);) {
        for (int i = 0; i < points; i++)
            from[i] = let(k, ex_load(half, TUPLE(down, ex_index(i), s.position)));
        winograd_points(w->size, from, to);
        for (int i = 0; i < points; i++)
            set(k, transformed_input(w, down, ex_index(i), number, ex_add(first, s.position)), to[i]);
    }
    end(k);
}

static Expr *chunk_count(const Winograd *w)
{
    return ex_ceildiv(w->channels, ex_index(CHANNEL_CHUNK));
}

static Kernel *input_kernel(const Winograd *w)
{
    Kernel *k = kernel_new("winograd_input");
    Index task = kernel_tasks(k, TUPLE(element_count(w->patches), chunk_count(w)),
                              ex_times(ex_mul(w->points, w->points), 12 * CHANNEL_CHUNK / w->cpu->lanes));
    write_input(k, w, task.at[0], task.at[1]);
    return k;
}

/* The products and the output transform. */

typedef struct {
    Kernel *k;
    RowSplit split;
    Expr *first_tile, *tiles, *first_patch, *patches, *panel;
    Expr *most_tiles;
    Value *sums; /* [patch of the block, points, points, filter of the panel] */
} PatchBlock;

static void write_products(const Winograd *w, const PatchBlock *block)
{
    Kernel *k = block->k;
    int width = winograd_panel_width(w->cpu);
    Shape plane = TUPLE(w->points, w->points);
    Index point = begin_nest(k, plane),
          v = new_variables(k, TUPLE(block->split.rows, ex_index(width), w->channels));
    Product p = {.row = v.at[0], .column = v.at[1], .depth = TUPLE(v.at[2]), .value = ex_acc(F32)};
    p.a = transformed_input(w, point.at[0], point.at[1], p.row, v.at[2]);
    p.b = transformed_weight(w, point, v.at[2], block->panel, p.column);
    p.place =
        ex_load(block->sums, TUPLE(ex_sub(p.row, block->first_patch), point.at[0], point.at[1], p.column));
    p = lower_product(k, p);

    Expr *tile = begin_for(k, block->tiles);
    Tiling tiling = {block->split, ex_index(width), width / w->cpu->lanes, w->cpu->lanes};
    write_tile_variants(k, &p, tiling, ex_add(block->first_tile, tile), ex_index(0),
                        share_of_next(&p, weights_between_points(w), w->channels->low * width, tile,
                                      block->most_tiles,
                                      likely_value(ex_max(block->most_tiles, ex_index(1)))));
    end(k);
    end_nest(k, plane);
}

/* Stores one row of a patch. A pixel past the image's edge is done as the one before it, so that the
 * epilogues need no branches and can be interleaved. */
static void store_row(Kernel *k, const Winograd *w, Index patch, Index at, Expr **values)
{
    Expr *places[MAX_WINOGRAD_POINTS] = {0}, *width = w->node->fields.at[RESULT].shape.at[2];
    Expr *across = pixel_of(w, patch, 1, ex_index(0)), *sum = values[0];
    if (!begin_if(k, ex_lt(across, width)))
        return;
    for (int i = 0; i < w->size; i++) {
        Expr *pixel = pixel_of(w, patch, 1, ex_index(i)),
             *inside = ex_or(ex_bool(i == 0), ex_lt(pixel, width));
        across = ex_select(inside, pixel, across);
        sum = let(k, ex_select(inside, values[i], sum));
        places[i] = result_place(w->node, shape_with(at, 2, across));
        values[i] = result_value(w->node, shape_with(at, 2, across), sum);
    }
    let_together(k, values, w->size);
    for (int i = 0; i < w->size; i++)
        set(k, places[i], values[i]);
    end(k);
}

/* Transforms one vector of a patch's sums down the columns in place, and then along the rows into the
 * result. */
static void write_patch(const Winograd *w, const PatchBlock *block, Expr *number, Index patch, Expr *column)
{
    Kernel *k = block->k;
    Shape shape = w->node->fields.at[RESULT].shape;

    Expr *from[MAX_WINOGRAD_POINTS], *to[MAX_WINOGRAD_POINTS];

    Expr *across = begin_for(k, w->points);
    for (int i = 0; i < w->size + 2; i++)
        from[i] = let(k, ex_load(block->sums, TUPLE(number, ex_index(i), across, column)));
    winograd_results(w->size, from, to);
    for (int i = 0; i < w->size; i++)
        set(k, ex_load(block->sums, TUPLE(number, ex_index(i), across, column)), to[i]);
    end(k);

    Expr *rows = ex_ceildiv(ex_sub(shape.at[1], pixel_of(w, patch, 0, ex_index(0))),
                            ex_index(w->node->attributes.dilations[0]));
    Expr *down = begin_for(k, ex_min(rows, ex_index(w->size)));
    for (int i = 0; i < w->size + 2; i++)
        from[i] = let(k, ex_load(block->sums, TUPLE(number, down, ex_index(i), column)));
    winograd_results(w->size, from, to);
    Expr *filter = ex_add(ex_times(block->panel, winograd_panel_width(w->cpu)), column);
    store_row(k, w, patch, TUPLE(patch.at[0], pixel_of(w, patch, 0, down), ex_index(0), filter), to);
    end(k);
}

static void write_panel(const Winograd *w, const PatchBlock *block)
{
    Kernel *k = block->k;
    int64_t width = winograd_panel_width(w->cpu);
    write_products(w, block);
    Expr *number = begin_for(k, block->patches);
    Index patch = find_patch(k, w, ex_add(block->first_patch, number));
    Expr *count = ex_min(ex_sub(w->filters, ex_times(block->panel, width)), ex_index(width));
    int pair = 2 * w->cpu->lanes; /* more vectors at a time would spill */
    bool in_pairs = w->filters->low % pair == 0 && width % pair == 0;
    for (Strip s = strip(count, in_pairs ? pair : w->cpu->lanes); next_strip(k, &s);)
        write_patch(w, block, number, patch, s.position);
    end(k);
}

static Expr *panel_count(const Winograd *w)
{
    return ex_ceildiv(w->filters, ex_index(winograd_panel_width(w->cpu)));
}

/* Makes tasks of blocks of at most so many tiles, each in `parts` that share out the panels. */
static PatchBlock begin_blocks(const Winograd *w, int64_t most_tiles, Expr *parts)
{
    Kernel *k = kernel_new("winograd");
    PatchBlock block = {k, split_rows(element_count(w->patches), w->cpu->tiles[0].rows)};
    Expr *blocks = ex_ceildiv(block.split.tiles, ex_index(most_tiles));
    Expr *per_block = ex_ceildiv(block.split.tiles, ex_max(blocks, ex_index(1)));
    Expr *cost = ex_times(ex_mul(per_block, w->channels), w->points->low * w->points->low * 12);
    Index task = kernel_tasks(k, TUPLE(blocks, parts), cost);
    block.panel = task.at[1];
    block.most_tiles = per_block;
    block.first_tile = ex_mul(task.at[0], per_block);
    block.tiles = ex_min(per_block, ex_sub(block.split.tiles, block.first_tile));
    block.first_patch = let(k, first_row(block.split, block.first_tile));
    Expr *end_patch = ex_min(first_row(block.split, ex_add(block.first_tile, block.tiles)), block.split.rows);
    block.patches = ex_sub(end_patch, block.first_patch);
    block.sums = new_scratch(k, F32,
                             TUPLE(ex_index(most_tiles * block.split.height), w->points, w->points,
                                   ex_index(winograd_panel_width(w->cpu))));
    return block;
}

static Kernel *output_kernel(const Winograd *w)
{
    PatchBlock block = begin_blocks(w, BLOCK_TILES, panel_count(w));
    write_panel(w, &block);
    return block.k;
}

static Kernel *whole_block_kernel(Winograd *w)
{
    PatchBlock block = begin_blocks(w, depth_first_tiles(w), ex_index(1));
    Kernel *k = block.k;
    k->name = "winograd_whole";
    w->inputs = new_scratch(k, F32, transformed_shape(w, block.sums->shape.at[0]));
    w->first_input = block.first_patch;
    Shape pieces = TUPLE(block.patches, chunk_count(w));
    Index piece = begin_nest(k, pieces);
    write_input(k, w, ex_add(block.first_patch, piece.at[0]), piece.at[1]);
    end_nest(k, pieces);
    block.panel = begin_for(k, panel_count(w));
    write_panel(w, &block);
    end(k);
    return k;
}

Kernels winograd_kernels(const Node *node, const Cpu *cpu)
{
    Winograd w = describe_winograd(node, cpu, prepared_size(node, cpu));
    Kernels kernels = {0};
    Expr *depth_first = runs_depth_first(&w);
    w.inputs = node->results.at[1];
    w.first_input = ex_index(0);
    if (!is_true(depth_first)) {
        PUSH(kernels, only_if(ex_not(depth_first), input_kernel(&w)));
        PUSH(kernels, only_if(ex_not(depth_first), output_kernel(&w)));
    }
    if (!is_false(depth_first))
        PUSH(kernels, only_if(depth_first, whole_block_kernel(&w)));
    return kernels;
}
