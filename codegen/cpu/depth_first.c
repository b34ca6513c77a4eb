/* A convolution and the depthwise one after it, run depth first where the tensor between them would overflow
 * the cache. A task takes one panel of channels down a band of rows. It computes the rows of that tensor just
 * before they are needed, into a ring that has the padding around it and stays in the first-level cache.
 *
 * The prepared node is the depthwise one. Its input's field is a placeholder, and further fields say how the
 * input is computed. */
#include "codegen/cpu/depthwise.h"
#include "codegen/fields.h"
#include "ir/expand.h"

enum {
    INNER_RESULT = RIGHT + 1, /* [N, H, W, C], with its epilogue */
    INNER_LEFT,               /* [N, H, W, window..., depth] */
    INNER_RIGHT,              /* [window..., depth, C] */
    TOP_BORDER,
    LEFT_BORDER,
};

enum { IMAGE_RANK = 4 };

/* Each band computes the rows at its ends again, so it must not be low; yet threads need enough of them. */
enum { MIN_BAND_ROWS = 10, MAX_BAND_ROWS = 28 };

/* Tiles are cut from single rows, so shorter ones would leave them too low. */
enum { MIN_ROW_PIXELS = 20 };

/* Whether a prepared node can run inside a conv that has one filter for each of its channels. */
static bool can_join(const Node *inner, const Node *outer, const Cpu *cpu)
{
    if (inner->op != OP_CONV || inner->attributes.algorithm != CONV_DIRECT || inner->attributes.groups != 1 ||
        inner->attributes.candidate != outer->attributes.candidate || inner->region != outer->region ||
        inner->fields.at[RIGHT].element->op != LOAD)
        return false;
    Shape shape = inner->fields.at[RESULT].shape, window = outer->fields.at[RIGHT].shape;
    return is_constant(window.at[0]) && is_number(window.at[2], 1) &&
           shape_last(window) == shape_last(shape) &&
           is_number(ex_mod(shape_last(shape), ex_index(cpu->lanes)), 0);
}

static bool overflows_cache(Shape shape, const Cpu *cpu)
{
    int64_t bytes = likely_value(element_count(shape_remove(shape, 0))) * (int64_t)sizeof(float);
    return bytes > cpu->cache_bytes && likely_value(shape.at[2]) >= MIN_ROW_PIXELS;
}

static bool reads(Field field, const Value *tensor)
{
    Exprs loads = ex_find(field.element, LOAD);
    EACH (load, loads)
        if (load->tensor == tensor)
            return true;
    return false;
}

static void add_inner_fields(Node *node, const Node *inner)
{
    Field result = inner->fields.at[RESULT], weights = inner->fields.at[RIGHT];
    Shape terms = shape_join(shape_range(result.shape, 0, IMAGE_RANK - 1),
                             shape_range(weights.shape, 0, IMAGE_RANK - 1));
    Index at = index_over(terms), pixel = shape_range(at, 0, IMAGE_RANK - 1);
    node_add_field(node, result.shape, result.element);
    node_add_field(node, terms,
                   conv_input(inner, shape_append(pixel, ex_index(0)), shape_range(at, pixel.rank, at.rank)));
    node_add_field(node, weights.shape, weights.element);
}

Value *prepare_depth_first(const Node *node, const Cpu *cpu)
{
    Field x = node->fields.at[LEFT];
    Index start;
    Value *between = x.shape.rank == IMAGE_RANK ? zero_padded_tensor(x, &start) : NULL;
    if (!between || between->uses != 1 || !can_join(between->node, node, cpu) ||
        !overflows_cache(between->shape, cpu) || reads(node->fields.at[RESULT], between) ||
        reads(node->fields.at[RIGHT], between))
        return NULL;
    Node *joined = node_copy(prepare_depthwise(node)->node);
    joined->attributes.algorithm = CONV_DEPTH_FIRST;
    joined->origin = origin_merge(between->node->origin, joined->origin);
    joined->flops = between->node->flops;
    joined->fields.at[LEFT].element = ex_number(F32, 0);
    add_inner_fields(joined, between->node);
    node_add_field(joined, NO_AXES, start.at[1]);
    node_add_field(joined, NO_AXES, start.at[2]);
    return node_finish(joined);
}

typedef struct {
    Kernel *k;
    const Field *fields;
    int lanes;
    TileShape tile;
    Expr *image, *panel, *first_channel;
    Value *ring; /* [rows, padded width, channels of the panel] */
} Band;

/* By position in the padded input. */
static Expr *ring_place(const Band *b, Expr *down, Expr *across, Expr *channel)
{
    return ex_load(b->ring,
                   TUPLE(ex_mod(down, b->ring->shape.at[0]), across, ex_sub(channel, b->first_channel)));
}

static void write_zeros(const Band *b, Expr *down, Expr *first, Expr *count)
{
    Expr *across = ex_add(first, begin_for(b->k, count));
    for (Strip s = strip(shape_last(b->ring->shape), b->lanes); next_strip(b->k, &s);)
        set(b->k, ring_place(b, down, across, ex_add(b->first_channel, s.position)), ex_number(F32, 0));
    end(b->k);
}

static void write_side_borders(const Band *b)
{
    Expr *left = b->fields[LEFT_BORDER].element, *right = ex_add(left, b->fields[INNER_RESULT].shape.at[2]);
    Expr *down = begin_for(b->k, b->ring->shape.at[0]);
    write_zeros(b, down, ex_index(0), left);
    write_zeros(b, down, right, ex_sub(b->ring->shape.at[1], right));
    end(b->k);
}

static void write_inner_row(const Band *b, Expr *down, Expr *row)
{
    Kernel *k = b->k;
    Shape shape = b->fields[INNER_RESULT].shape;
    Index v = new_variables(k, shape_range(shape, 2, IMAGE_RANK)), pixel = TUPLE(b->image, row, v.at[0]);
    Product p = {.row = v.at[0], .column = v.at[1]};
    p.depth = new_variables(k, shape_range(b->fields[INNER_RIGHT].shape, 0, IMAGE_RANK - 1));
    p.a = field_at(b->fields[INNER_LEFT], shape_join(pixel, p.depth));
    p.b = field_at(b->fields[INNER_RIGHT], shape_append(p.depth, p.column));
    p.place = ring_place(b, down, ex_add(p.row, b->fields[LEFT_BORDER].element), p.column);
    p.value = field_at(b->fields[INNER_RESULT], shape_append(pixel, p.column));
    p = lower_product(k, p);
    Tiling tiling = {split_rows(shape.at[2], b->tile.rows), shape.at[3], b->tile.vectors, b->lanes};
    write_tile_variants(k, &p, tiling, begin_for(k, tiling.split.tiles), b->panel, (Lookahead){0});
    end(k);
}

/* Computes the rows of the padded input from the local `next` up to `until`. */
static void fill_ring(const Band *b, Expr *next, Expr *until)
{
    Kernel *k = b->k;
    Shape shape = b->fields[INNER_RESULT].shape;
    begin_while(k, ex_lt(next, until));
    Expr *row = ex_sub(next, b->fields[TOP_BORDER].element), *inside = ex_within(row, shape.at[1]);
    if (begin_if(k, inside)) {
        write_inner_row(b, next, row);
        end(k);
    }
    if (begin_if(k, ex_not(inside))) {
        write_zeros(b, next, b->fields[LEFT_BORDER].element, shape.at[2]);
        end(k);
    }
    set(k, next, ex_plus(next, 1));
    end(k);
}

/* All panels read the same band of the first convolution's input, so that should stay in the cache. */
static Expr *band_rows(const Node *node, const Cpu *cpu)
{
    Shape terms = node->fields.at[INNER_LEFT].shape;
    Expr *rows = node->fields.at[RESULT].shape.at[1];
    int64_t row_bytes = likely_value(ex_mul(terms.at[2], shape_last(terms))) * node->attributes.strides[0] *
                        (int64_t)sizeof(float);
    int64_t most = cpu->cache_bytes / 4 / (row_bytes + 1);
    Expr *bands =
        ex_ceildiv(rows, ex_clamp(ex_index(most), ex_index(MIN_BAND_ROWS), ex_index(MAX_BAND_ROWS)));
    return ex_max(ex_ceildiv(rows, ex_max(bands, ex_index(1))), ex_index(1));
}

Kernel *depth_first_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("depth_first");
    const Field *fields = node->fields.at;
    Shape shape = fields[RESULT].shape;
    Band b = {k, fields, cpu->lanes, choose_tile(cpu, shape.at[3])};
    Expr *width = ex_index((int64_t)b.tile.vectors * cpu->lanes), *height = band_rows(node, cpu);
    Expr *span = ex_plus(ex_times(ex_plus(fields[RIGHT].shape.at[0], -1), node->attributes.dilations[0]), 1);
    Index task =
        kernel_tasks(k, TUPLE(shape.at[0], ex_ceildiv(shape.at[1], height), ex_ceildiv(shape.at[3], width)),
                     ex_mul(ex_mul(height, shape.at[2]), width));
    b.image = task.at[0];
    b.panel = task.at[2];
    b.first_channel = ex_mul(b.panel, width);
    b.ring = new_scratch(k, F32, TUPLE(span, fields[LEFT].shape.at[2], width));
    write_side_borders(&b);

    Node *outer = node_copy(node);
    Index at = index_over(fields[LEFT].shape);
    outer->results = node->results;
    outer->fields.at[LEFT].element = ring_place(&b, at.at[1], at.at[2], at.at[3]);
    Expr *top = ex_mul(task.at[1], height), *next = let(k, ex_times(top, node->attributes.strides[0]));
    Expr *row = ex_add(top, begin_for(k, ex_min(height, ex_sub(shape.at[1], top))));
    fill_ring(&b, next, ex_add(ex_times(row, node->attributes.strides[0]), span));
    Expr *vectors = ex_min(ex_floordiv(ex_sub(shape.at[3], b.first_channel), ex_index(cpu->lanes)),
                           ex_index(b.tile.vectors));
    write_depthwise_row(
        &(Depthwise){k, outer, cpu, b.first_channel, ex_times(vectors, cpu->lanes), TUPLE(b.image, row)});
    end(k);
    return k;
}
