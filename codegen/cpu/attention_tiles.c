/* Attention for many queries: both products in register tiles. A task has several tiles where the keys and
 * values overflow the cache, so that each panel that is fetched serves them all. */
#include "codegen/cpu/attention.h"

enum { MAX_TASK_TILES = 6 };

typedef struct {
    Attention a;
    RowSplit split;
    Expr *first_tile, *tiles;
} Tiles;

static int64_t tiles_per_task(const Node *node, const Cpu *cpu, int height)
{
    Shape keys = node->fields.at[KEY].shape;
    int64_t row_bytes = likely_value(shape_last(keys)) * (int64_t)sizeof(float) + 1;
    int64_t rows = likely_value(ex_add(keys.at[keys.rank - 2], shape_last(node->fields.at[VALUES].shape)));
    int64_t fitting = cpu->cache_bytes / 3 / (row_bytes * height), least = may_mask_keys(node) ? 2 : 1;
    if (rows * row_bytes <= cpu->cache_bytes / 2 || fitting < least)
        return least;
    return fitting < MAX_TASK_TILES ? fitting : MAX_TASK_TILES;
}

/* Runs all the task's tiles against each panel that holds one of the first `columns`. */
static void write_product(const Tiles *t, Product product, Expr *columns)
{
    Kernel *k = t->a.k;
    Expr *all = extents_of(TUPLE(product.column)).at[0];
    int vectors = choose_tile(t->a.cpu, all).vectors, lanes = t->a.cpu->lanes;
    product = lower_product(k, product);
    Expr *panel = begin_for(k, ex_ceildiv(columns, ex_index((int64_t)vectors * lanes)));
    Expr *tile = ex_add(t->first_tile, begin_for(k, t->tiles));
    write_tile_variants(k, &product, (Tiling){t->split, all, vectors, lanes}, tile, panel, (Lookahead){0});
    end(k);
    end(k);
}

static Product new_product(const Tiles *t, Expr *depth, Expr *columns)
{
    Index v = new_variables(t->a.k, TUPLE(t->split.rows, columns, depth));
    return (Product){.row = v.at[0], .column = v.at[1], .depth = TUPLE(v.at[2])};
}

static void write_scores(const Tiles *t, Expr *keys)
{
    const Attention *a = &t->a;
    Product p = new_product(t, shape_last(a->node->fields.at[QUERY].shape), a->keys);
    p.a = head_element(a, QUERY, p.row, p.depth.at[0]);
    p.b = head_element(a, TILED_KEY, p.depth.at[0], p.column);
    p.place = score_place(a, p.row, p.column);
    p.value = head_element(a, SCORE, p.row, p.column);
    write_product(t, p, keys);
}

static void write_all_weights(const Tiles *t, Expr *keys)
{
    Kernel *k = t->a.k;
    Expr *tile = ex_add(t->first_tile, begin_for(k, t->tiles));
    Rows rows;
    for (int variant = 0; variant < 2; variant++) {
        if (begin_rows(k, t->split, tile, variant, &rows)) {
            write_weights(&t->a, rows, keys);
            end(k);
        }
    }
    end(k);
}

static void write_results(const Tiles *t, Expr *keys)
{
    const Attention *a = &t->a;
    Expr *width = shape_last(a->node->fields.at[VALUES].shape);
    Product p = new_product(t, keys, width);
    p.a = score_place(a, p.row, p.depth.at[0]);
    p.b = head_element(a, TILED_VALUES, p.depth.at[0], p.column);
    p.place = result_place(a->node, shape_join(a->head, TUPLE(p.row, p.column)));
    p.value = attention_result(a, p.row, p.column, ex_acc(F32));
    write_product(t, p, width);
}

Kernel *attention_tiles_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("attention");
    Shape shape = node->fields.at[RESULT].shape;
    int height = choose_tile(cpu, shape_last(node->fields.at[KEY].shape)).rows;
    int other = choose_tile(cpu, shape_last(shape)).rows;
    Tiles t = {{k, node, cpu}, split_rows(shape.at[shape.rank - 2], other < height ? other : height)};
    Expr *per_task = ex_index(tiles_per_task(node, cpu, t.split.height));
    Expr *block =
        begin_attention(&t.a, ex_ceildiv(t.split.tiles, per_task), ex_times(per_task, t.split.height));
    t.first_tile = ex_mul(block, per_task);
    t.tiles = is_number(per_task, 1) ? per_task : ex_min(per_task, ex_sub(t.split.tiles, t.first_tile));
    t.a.first_query = let(k, first_row(t.split, t.first_tile));
    t.a.queries =
        ex_sub(ex_min(first_row(t.split, ex_add(t.first_tile, t.tiles)), t.split.rows), t.a.first_query);

    Expr *keys = may_mask_keys(node) ? keys_in_sight(&t.a) : t.a.keys;
    write_scores(&t, keys);
    write_all_weights(&t, keys);
    write_results(&t, keys);
    return k;
}
