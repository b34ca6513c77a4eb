/* Matmul and convolution: both are batches of products, cut into tasks of register tiles.
 *
 * A convolution is a product whose rows are pixels and whose depth is the window and the input channels. Its
 * input is read where it lies, and each of its groups is one product of the batch. */
#include "codegen/cpu/kernels.h"
#include "codegen/cpu/staging.h"
#include "ir/expand.h"
#include "ir/quantized.h"
#include "support/text.h"

/* Rereading weights from memory costs more than rows that overflow the cache, so blocks are never lower. */
enum { MIN_BLOCK_TILES = 24 };

/* A product for each index of the batch, whose axes are variables in its expressions. */
typedef struct {
    Index batch;
    Product product;
} Products;

typedef Products Describe(Kernel *k, const Node *node, const Cpu *cpu);

typedef struct {
    Kernel *k;
    const Cpu *cpu;
    Index batch;
    Product product;
    Expr *rows, *columns, *panels;
    Expr *depth; /* in floats or words */
    TileShape shape;
    int fewest_tiles; /* that it should be fast for */
    Stage stage;
} Schedule;

static Schedule begin_schedule(const char *name, const Node *node, const Cpu *cpu, Describe *describe,
                               bool may_stage)
{
    Kernel *k = kernel_new(name);
    Products products = describe(k, node, cpu);
    Product product = products.product;
    Schedule s = {k, cpu, products.batch};
    Shape extents = extents_of(TUPLE(product.row, product.column)), terms = extents_of(all_terms(&product));
    s.rows = extents.at[0];
    s.columns = extents.at[1];
    s.depth = element_count(terms);
    s.shape = choose_tile(cpu, s.columns);
    s.panels = ex_ceildiv(s.columns, ex_index((int64_t)s.shape.vectors * cpu->lanes));
    if (!may_stage)
        product = without_stage(product);
    else if (needs_staging(&product))
        s.stage = new_stage(k, &product, s.shape.vectors, cpu);
    s.product = lower_product(k, product);
    return s;
}

/* Makes tasks of the batch and of `grid`, each of about `tiles` tiles. Returns the task's index in the
 * grid. */
static Index make_tasks(Schedule *s, Shape grid, Expr *tiles)
{
    Expr *cost = ex_times(ex_mul(ex_plus(s->depth, 8), tiles), (int64_t)s->shape.rows * s->shape.vectors);
    Index task = kernel_tasks(s->k, shape_join(extents_of(s->batch), grid), cost);
    s->product = instantiate_product(s->product, s->batch, shape_range(task, 0, s->batch.rank));
    if (s->stage.panel)
        s->stage.stored = instantiate_product(s->stage.stored, s->batch, shape_range(task, 0, s->batch.rank));
    return shape_range(task, s->batch.rank, task.rank);
}

static void write_tiles(const Schedule *s, RowSplit split, Expr *tile, Expr *panel, Lookahead lookahead)
{
    Tiling tiling = {split, s->columns, s->shape.vectors, s->cpu->lanes};
    write_tile_variants(s->k, &s->product, tiling, tile, panel, lookahead);
}

/* While all of B stays in the cache, a task is one tile of rows against all of it. */
static void sweep_panels(Schedule *s)
{
    RowSplit split = split_rows(s->rows, s->shape.rows);
    Expr *tile = make_tasks(s, TUPLE(split.tiles), s->panels).at[0];
    write_tiles(s, split, tile, begin_for(s->k, s->panels), (Lookahead){0});
    end(s->k);
}

/* The tiles of a staged product prefetch the weights as they are stored. */
static Lookahead next_panel(const Schedule *s, Expr *panel, Expr *tile, Expr *tiles)
{
    if (!is_constant(s->depth) || s->product.present)
        return (Lookahead){0};
    int64_t width = (int64_t)s->shape.vectors * s->cpu->lanes;
    Product current = s->stage.panel ? s->stage.stored : s->product;
    int64_t elements = s->depth->low * width * (int64_t)sizeof(float) / dtype_bytes(current.b->dtype);
    if (s->stage.panel && !current.bytes.word) {
        current.b = largest_load(current.b);
        elements = static_count(shape_range(current.b->tensor->shape, 2, current.b->count)) * width /
                   panel_width(s->cpu, s->columns);
    }
    current.b = lower(s->k, current.b);
    current = instantiate_product(current, TUPLE(current.column), TUPLE(ex_times(panel, width)));
    return share_of_next(&current, elements, elements, tile, tiles, s->fewest_tiles);
}

/* Otherwise a task is one panel against a block of rows, which stays in the cache from task to task. */
static void sweep_rows(Schedule *s, int64_t row_bytes)
{
    RowSplit split = split_rows(s->rows, s->shape.rows);
    int64_t most = s->cpu->cache_bytes / 2 / (row_bytes * s->shape.rows + 1);
    most = most > MIN_BLOCK_TILES ? most : MIN_BLOCK_TILES;
    Expr *blocks = ex_ceildiv(split.tiles, ex_index(most));
    Expr *per_block = ex_ceildiv(split.tiles, ex_max(blocks, ex_index(1)));
    Index task = make_tasks(s, TUPLE(blocks, s->panels), per_block);
    if (s->stage.panel)
        fill_stage(s->k, &s->stage, task.at[1], s->cpu);
    Expr *first = ex_mul(task.at[0], per_block);
    Expr *tile = begin_for(s->k, ex_min(per_block, ex_sub(split.tiles, first)));
    write_tiles(s, split, ex_add(first, tile), task.at[1], next_panel(s, task.at[1], tile, per_block));
    end(s->k);
}

/* As many as the registers allow, beside one vector of B for each and an element of A. */
static int vectors_for(const Schedule *s, int height)
{
    enum { ENOUGH_STREAMS = 4 };
    int vectors = ENOUGH_STREAMS, most_sums = s->cpu->tiles[0].rows * s->cpu->tiles[0].vectors;
    if (height == 1 && s->cpu->leader && s->cpu->lanes == SHARED_PANEL) /* each vector is a stream */
        return ENOUGH_STREAMS;
    if (height == 1) /* B goes straight into the multiply-adds */
        return (most_sums < MAX_TILE_VECTORS ? most_sums : MAX_TILE_VECTORS) / s->shape.vectors *
               s->shape.vectors;
    while (vectors > 1 && (height * vectors > most_sums || (height + 1) * vectors >= s->cpu->registers))
        vectors--;
    return vectors;
}

/* A few rows are bound by loading B, so they take several panels at once: more sums and more streams are then
 * in flight. The rows must be a multiple of the height. */
static void sweep_few_rows(Schedule *s, int height)
{
    Kernel *k = s->k;
    int lanes = s->cpu->lanes, vectors = vectors_for(s, height);
    Expr *across = ex_ceildiv(s->columns, ex_index((int64_t)vectors * lanes));
    Index task = make_tasks(s, TUPLE(across, ex_floordiv(s->rows, ex_index(height))), ex_index(2));
    Rows rows = {.count = height};
    for (int r = 0; r < height; r++)
        rows.at[r] = ex_plus(ex_times(task.at[1], height), r);
    Columns columns;
    for (int width = 0; width < 2; width++) {
        if (begin_columns(k, s->columns, vectors, lanes, task.at[0], width, &columns)) {
            write_tile(k, &s->product, rows, columns, (Lookahead){0});
            end(k);
        }
    }
}

static bool is_one_tile_high(Expr *rows, Expr *columns, const Cpu *cpu)
{
    return is_constant(columns) && is_constant(rows) && rows->low > 1 && rows->low <= cpu->tiles[0].rows;
}

static bool is_in_loop(const Node *node)
{
    for (const Region *region = node->region; region->parent; region = region->parent)
        if (region->params.count)
            return true;
    return false;
}

/* Up to how many rows each count gets a tile of its own height. Where the count varies, only a loop repays
 * compiling them all, and only for those that the general tiles would pad. */
static int tallest_own_tile(const Node *node, const Schedule *s)
{
    if (node->op != OP_MATMUL)
        return 1;
    if (is_one_tile_high(s->rows, s->columns, s->cpu))
        return (int)s->rows->low;
    return !is_constant(s->rows) && is_in_loop(node) && s->shape.rows > 3 ? s->shape.rows - 2 : 1;
}

/* With the tiles for the node's type as `tiles`. */
static Cpu tiled_for(const Node *node, Cpu cpu)
{
    for (int i = 0; multiplies_bytes(node) && i < TILE_SHAPES; i++)
        cpu.tiles[i] = cpu.byte_tiles[i];
    return cpu;
}

/* Adds the kernels for few rows. Returns the condition under which none of them runs. */
static Expr *add_low_kernels(Kernels *kernels, const Schedule *s, const Node *node, Describe *describe)
{
    if (is_streamed(node)) {
        PUSH(*kernels, only_if(ex_le(s->rows, ex_index(STREAMED_ROWS)), stream_kernel(node, s->cpu)));
        return ex_lt(ex_index(STREAMED_ROWS), s->rows);
    }
    Expr *left = ex_bool(true);
    int tallest = tallest_own_tile(node, s);
    for (int height = 1; is_constant(s->columns) && height <= tallest; height++) {
        Expr *suits = tallest == 1 ? ex_le(s->rows, ex_index(FEW_ROWS)) : ex_eq(s->rows, ex_index(height));
        if (fewest_rows(s->rows) > (tallest == 1 ? FEW_ROWS : height))
            continue;
        const char *name = format("%s_%s", s->k->name, height == 1 ? "row" : "rows");
        Schedule low = begin_schedule(name, node, s->cpu, describe, false);
        sweep_few_rows(&low, height);
        PUSH(*kernels, only_if(suits, low.k));
        left = ex_and(left, ex_not(suits));
    }
    return left;
}

/* A matmul's rows may be one token or thousands, so there is a kernel for each range in which another is
 * best. */
static Kernels product_kernels(const char *name, const Node *node, const Cpu *given, Describe *describe,
                               int64_t row_bytes)
{
    Kernels kernels = {0};
    const Cpu cpu = tiled_for(node, *given);
    Schedule s = begin_schedule(name, node, &cpu, describe, true);
    bool staged = s.stage.panel;
    Expr *left = add_low_kernels(&kernels, &s, node, describe);
    bool fits =
        !staged && likely_value(ex_mul(s.depth, s.columns)) * (int64_t)sizeof(float) <= cpu.cache_bytes / 2;
    int64_t short_rows = (int64_t)(MANY_TILES - 1) * s.shape.rows;
    s.fewest_tiles = MANY_TILES;
    if (!fits && !staged && node->op == OP_MATMUL && !is_constant(s.rows) &&
        fewest_rows(s.rows) <= short_rows) {
        Schedule few = begin_schedule(format("%s_short", name), node, &cpu, describe, false);
        few.fewest_tiles = 1;
        sweep_rows(&few, row_bytes);
        PUSH(kernels, only_if(ex_and(left, ex_le(s.rows, ex_index(short_rows))), few.k));
        left = ex_lt(ex_index(short_rows), s.rows);
    }
    if (fits)
        sweep_panels(&s);
    else
        sweep_rows(&s, row_bytes);
    PUSH(kernels, only_if(left, s.k));
    return kernels;
}

static int64_t element_bytes(const Node *node)
{
    return multiplies_bytes(node) ? 1 : sizeof(float);
}

static Product finish_product(const Node *node, Product product, Index index)
{
    product.place = result_place(node, index);
    product.value = field_at(node->fields.at[RESULT], index);
    return product;
}

/* Matmul. */

static Products describe_matmul(Kernel *k, const Node *node, const Cpu *cpu)
{
    Field left = node->fields.at[LEFT], right = node->fields.at[RIGHT];
    int last = left.shape.rank - 1;
    Index batch = new_variables(k, shape_range(left.shape, 0, own_batch_rank(right)));
    Index v = new_variables(
        k, TUPLE(element_count(row_axes(node)), shape_last(right.shape), shape_last(left.shape)));
    Product product = {.row = v.at[0], .column = v.at[1], .depth = TUPLE(v.at[2])};
    Index index = shape_append(shape_join(batch, unflatten(product.row, row_axes(node))), product.column);
    product.a = field_at(left, shape_with(index, last, v.at[2]));
    product.b = field_at(right, shape_with(index, last - 1, v.at[2]));
    product = finish_product(node, product, index);
    return (Products){batch,
                      multiplies_bytes(node) ? as_byte_product(k, node, product, ex_index(0), cpu) : product};
}

/* The processor for which each panel is one vector wide, and so each vector of a tile a stream of its own. */
static Cpu with_narrow_panels(Cpu cpu)
{
    for (int i = 0; i < TILE_SHAPES; i++)
        cpu.tiles[i].vectors = 1;
    return cpu;
}

Value *prepare_matmul(const Node *node, const Cpu *cpu, bool may_round_rows)
{
    Expr *rows = element_count(row_axes(node));
    Field right = node->fields.at[RIGHT];
    if (rows->high <= FEW_ROWS && is_copied_at_run_time(right, cpu))
        return expand(node); /* the copy would cost more than the sums */
    Node *copy = node_copy(node);
    copy->fields.at[LEFT] = as_strided(node->fields.at[LEFT]);
    Cpu layout = is_one_tile_high(rows, shape_last(right.shape), cpu) ? with_narrow_panels(*cpu) : *cpu;
    if (keeps_narrow_weights(node))
        prepare_to_stream(copy, pack_weights(copy, panel_width(cpu, shape_last(right.shape))),
                          may_round_rows && !is_arm(cpu));
    else
        copy->fields.at[RIGHT] = as_right_operand(right, &layout, rows, ex_bool(true));
    return node_finish(copy);
}

Kernels matmul_kernels(const Node *node, const Cpu *cpu)
{
    int64_t row_bytes = likely_value(shape_last(node->fields.at[LEFT].shape)) * element_bytes(node);
    return product_kernels("matmul", node, cpu, describe_matmul, row_bytes);
}

/* Convolution. */

static Products describe_conv(Kernel *k, const Node *node, const Cpu *cpu)
{
    Shape shape = node->fields.at[RESULT].shape, pixels = shape_range(shape, 0, shape.rank - 1);
    Index v = new_variables(
        k, TUPLE(ex_index(node->attributes.groups), element_count(pixels), filters_per_group(node)));
    Product product = {.row = v.at[1], .column = v.at[2]};
    product.depth = new_variables(k, shape_range(node->fields.at[RIGHT].shape, 0, shape.rank - 1));
    Expr *filter = ex_add(ex_mul(v.at[0], filters_per_group(node)), product.column);
    Index index = shape_append(unflatten(product.row, pixels), filter);
    product.a = conv_input(node, index, product.depth);
    product.b = conv_weight(node, index, product.depth);
    if (node->attributes.algorithm == CONV_SKIPPING) {
        product.present = is_inside(node, index, product.depth);
        product.taps = shape_range(product.depth, 0, shape.rank - 2);
        product.depth = TUPLE(shape_last(product.depth));
    }
    product = finish_product(node, product, index);
    return (Products){TUPLE(v.at[0]),
                      multiplies_bytes(node) ? as_byte_product(k, node, product, v.at[0], cpu) : product};
}

Value *prepare_conv(const Node *node, const Cpu *cpu)
{
    Node *copy = node_copy(node);
    int width = panel_width(cpu, filters_per_group(node));
    if (share_of_work(node) < 1)
        prepare_to_skip_padding(copy);
    else
        copy->fields.at[LEFT] = as_strided(node->fields.at[LEFT]);
    pack_weights(copy, width);
    return node_finish(copy);
}

Kernels conv_kernels(const Node *node, const Cpu *cpu)
{
    /* Windows overlap, so a pixel brings in only what the strides skip. */
    Shape weights = node->fields.at[RIGHT].shape;
    int64_t row_bytes = likely_value(weights.at[weights.rank - 2]) * element_bytes(node);
    for (int axis = 0; axis < weights.rank - 2; axis++) {
        int64_t window = likely_value(weights.at[axis]), stride = node->attributes.strides[axis];
        row_bytes *= window < stride ? window : stride;
    }
    return product_kernels("conv", node, cpu, describe_conv, row_bytes);
}
