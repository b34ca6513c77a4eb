#include "codegen/cpu/tile.h"

#include <assert.h>

#include "ir/index.h"

/* Steps of the sum in one iteration of the loop; short axes are written out up to the larger number. */
enum { UNROLL = 4, MAX_UNROLL = 12 };

/* Multiply-adds that must be independent to keep the units busy: two units, four cycles each. */
enum { INDEPENDENT_SUMS = 8 };

Product lower_product(Kernel *k, Product product)
{
    Exprs factors = EXPRS_OF(lower(k, product.a), NULL);
    factors.at[1] = lower(k, product.b);
    product.depth = merge_axes(k, product.depth, factors);
    product.a = factors.at[0];
    product.b = factors.at[1];
    product.value = lower(k, product.value);
    product.place = lower(k, product.place);
    return product;
}

Product instantiate_product(Product product, Index variables, Index values)
{
    product.a = instantiate(product.a, variables, values);
    product.b = instantiate(product.b, variables, values);
    product.place = instantiate(product.place, variables, values);
    product.value = instantiate(product.value, variables, values);
    product.present = product.present ? instantiate(product.present, variables, values) : NULL;
    if (product.bytes.excess.first) {
        product.bytes.excess.first = instantiate(product.bytes.excess.first, variables, values);
        product.bytes.excess.end = instantiate(product.bytes.excess.end, variables, values);
        product.bytes.excess.b = instantiate(product.bytes.excess.b, variables, values);
    }
    return product;
}

static double time_per_row(TileShape shape, int64_t vectors)
{
    int64_t rest = vectors % shape.vectors, rest_sums = rest * shape.rows;
    if (rest && rest_sums < INDEPENDENT_SUMS)
        rest_sums = INDEPENDENT_SUMS;
    double crowding = shape.rows * shape.vectors <= INDEPENDENT_SUMS ? 1.15 : 1; /* no slack for loads */
    return crowding * ((double)(vectors - rest) + (double)rest_sums / shape.rows);
}

TileShape choose_tile(const Cpu *cpu, Expr *columns)
{
    TileShape best = cpu->tiles[0];
    if (!is_constant(columns))
        return best;
    int64_t vectors = (columns->low + cpu->lanes - 1) / cpu->lanes;
    for (int i = 1; i < TILE_SHAPES; i++)
        if (time_per_row(cpu->tiles[i], vectors) < 0.97 * time_per_row(best, vectors))
            best = cpu->tiles[i];
    return best;
}

int panel_width(const Cpu *cpu, Expr *columns)
{
    return cpu->leader && is_constant(columns) ? SHARED_PANEL
                                               : choose_tile(cpu, columns).vectors * cpu->lanes;
}

/* Whether the number is a multiple of one so large that tiles of these two heights can make up any such. */
static bool is_multiple_of_many(Expr *rows, int height)
{
    Exprs symbols = ex_find(rows, SYMBOL);
    Expr *unit = rows;
    EACH (symbol, symbols)
        unit = ex_replace(unit, symbol, ex_index(1));
    return is_constant(unit) && unit->low >= (int64_t)(height - 1) * (height - 2) && unit->low > 0 &&
           is_number(ex_mod(rows, unit), 0);
}

RowSplit split_rows(Expr *rows, int max_height)
{
    RowSplit split = {.rows = rows, .tiles = ex_ceildiv(rows, ex_index(max_height)), .height = max_height};
    if (is_constant(rows) && rows->low > 0)
        split.height = (int)ex_ceildiv(rows, split.tiles)->low;
    split.tall_tiles = ex_max(ex_sub(rows, ex_times(split.tiles, split.height - 1)), ex_index(0));
    split.exact = is_constant(rows) || is_multiple_of_many(rows, max_height);
    if (is_number(ex_mod(rows, ex_index(split.height)), 0))
        split.tall_tiles = split.tiles;
    return split;
}

Expr *first_row(RowSplit split, Expr *tile)
{
    return ex_add(ex_times(tile, split.height - 1), ex_min(tile, split.tall_tiles));
}

bool begin_rows(Kernel *k, RowSplit split, Expr *tile, int variant, Rows *rows)
{
    bool tall = variant == 0;
    Expr *is_tall = split.tall_tiles == split.tiles ? ex_bool(true) : ex_lt(tile, split.tall_tiles);
    if (!begin_if(k, tall ? is_tall : ex_not(is_tall)))
        return false;
    rows->count = split.height - !tall;
    Expr *first = ex_add(ex_times(tile, rows->count), tall ? ex_index(0) : split.tall_tiles);
    for (int i = 0; i < rows->count; i++)
        rows->at[i] =
            tall || split.exact ? ex_plus(first, i) : ex_min(ex_plus(first, i), ex_plus(split.rows, -1));
    return true;
}

bool begin_columns(Kernel *k, Expr *columns, int vectors, int lanes, Expr *panel, int variant,
                   Columns *chosen)
{
    Expr *width = ex_index((int64_t)vectors * lanes), *rest = ex_mod(columns, width);
    *chosen = (Columns){ex_mul(panel, width), vectors, lanes, width};
    if (!is_constant(rest)) {
        chosen->valid = ex_sub(columns, chosen->first);
        return variant == 0 && begin_if(k, ex_bool(true));
    }
    Expr *whole_panels = ex_floordiv(columns, width);
    Expr *is_whole = rest->low == 0 ? ex_bool(true) : ex_lt(panel, whole_panels);
    if (variant == 1)
        *chosen = (Columns){ex_mul(whole_panels, width), (int)(rest->low + lanes - 1) / lanes, lanes, rest};
    return begin_if(k, variant == 0 ? is_whole : ex_not(is_whole));
}

static Expr *column_vector(const Tile *tile, int vector)
{
    return ex_add(ex_plus(tile->columns.first, (int64_t)vector * tile->columns.lanes),
                  lane(tile->columns.lanes));
}

Index origin_of(Index variables)
{
    for (int axis = 0; axis < variables.rank; axis++)
        variables.at[axis] = ex_index(0);
    return variables;
}

Index whole_depth(const Product *product)
{
    return product->bytes.word ? shape_append(product->depth, product->bytes.word) : product->depth;
}

Index all_terms(const Product *product)
{
    return shape_join(product->taps, whole_depth(product));
}

/* Where rows are not evenly spaced, each one's start is worked out once, before the sum. */
static void locate_rows(Tile *tile)
{
    const Product *product = tile->product;
    Index depth = whole_depth(product);
    Expr *position = product->a->args[0], *start = instantiate(position, depth, origin_of(depth));
    Expr *first = NULL;
    for (int r = 0; r < tile->rows.count; r++) {
        Expr *own = instantiate(start, TUPLE(product->row), TUPLE(tile->rows.at[r]));
        first = first ? first : own;
        if (!is_constant(ex_sub(own, first)))
            own = let(tile->k, own);
        tile->a[r] = ex_read(product->a->dtype, (int)product->a->id, ex_add(own, ex_sub(position, start)));
    }
}

static void write_step(const Tile *tile, Index at)
{
    if (tile->product->bytes.word) {
        write_byte_step(tile, at);
        return;
    }
    Kernel *k = tile->k;
    Expr *b[MAX_TILE_VECTORS];
    for (int v = 0; v < tile->columns.vectors; v++)
        b[v] = let(k, instantiate(tile->b[v], tile->product->depth, at));
    for (int r = 0; r < tile->rows.count; r++) {
        Expr *a = let(k, instantiate(tile->a[r], tile->product->depth, at));
        for (int v = 0; v < tile->columns.vectors; v++)
            set(k, tile->sums[r][v], ex_ternary(FMA, a, b[v], tile->sums[r][v]));
    }
}

static void write_steps(const Tile *tile, Index outer, Shape unrolled)
{
    for (int64_t i = 0; i < static_count(unrolled); i++)
        write_step(tile, shape_join(outer, unflatten(ex_index(i), unrolled)));
}

Lookahead share_of_next(const Product *product, int64_t distance, int64_t elements, Expr *tile, Expr *tiles,
                        int64_t fewest)
{
    fewest = is_constant(tiles) && tiles->low > 0 ? tiles->low : fewest;
    Index variables = shape_append(whole_depth(product), product->column);
    Expr *first = instantiate(product->b, variables, origin_of(variables));
    Expr *share = ex_ceildiv(ex_index(elements), ex_max(tiles, ex_index(1)));
    Expr *position = ex_add(ex_plus(first->args[0], distance), ex_mul(tile, share));
    return (Lookahead){ex_read(first->dtype, (int)first->id, position), share,
                       (elements + fewest - 1) / fewest};
}

static void look_ahead(Kernel *k, Lookahead lookahead, Index iteration, Shape iterations)
{
    enum { LINE_BYTES = 64, MOST_PREFETCHES = 8 };
    if (!lookahead.first || static_count(iterations) < 1)
        return;
    Expr *stride = ex_ceildiv(lookahead.elements, element_count(iterations));
    int64_t elements = (lookahead.most_elements + static_count(iterations) - 1) / static_count(iterations);
    int64_t line = LINE_BYTES / dtype_bytes(lookahead.first->dtype), count = (elements + line - 1) / line;
    count = count < MOST_PREFETCHES ? count : MOST_PREFETCHES;
    Expr *position = ex_add(lookahead.first->args[0], ex_mul(flatten(iteration, iterations), stride));
    for (int64_t i = 0; i < count; i++)
        prefetch(k, ex_read(lookahead.first->dtype, (int)lookahead.first->id, ex_plus(position, i * line)));
}

/* A step of several words is long, so fewer are written out. */
static int steps_within(const Tile *tile, int most)
{
    Expr *word = tile->product->bytes.word;
    int steps = word ? most / (int)extents_of(TUPLE(word)).at[0]->low : most;
    return steps > 1 ? steps : 1;
}

/* The last axis of the depth, too long to write out. */
static void write_long_axis(const Tile *tile, Index outer, Shape depth, Lookahead lookahead)
{
    Kernel *k = tile->k;
    int unroll = steps_within(tile, UNROLL);
    Expr *rounds = ex_floordiv(shape_last(depth), ex_index(unroll)), *round = begin_for(k, rounds);
    look_ahead(k, lookahead, shape_append(outer, round), shape_with(depth, outer.rank, rounds));
    for (int i = 0; i < unroll; i++)
        write_step(tile, shape_append(outer, ex_plus(ex_times(round, unroll), i)));
    end(k);
    Expr *rest = ex_mod(shape_last(depth), ex_index(unroll));
    if (!is_number(rest, 0)) {
        write_step(tile, shape_append(outer, ex_add(ex_times(rounds, unroll), begin_for(k, rest))));
        end(k);
    }
}

static bool is_short(const Tile *tile, Shape axes)
{
    return static_count(axes) >= 0 && static_count(axes) <= steps_within(tile, MAX_UNROLL);
}

static void write_sum(const Tile *tile, Lookahead lookahead)
{
    Shape depth = extents_of(tile->product->depth);
    int looped = depth.rank;
    while (looped > 0 && is_short(tile, shape_range(depth, looped - 1, depth.rank)))
        looped--;
    bool last_is_long = looped == depth.rank && looped > 0;
    Shape loops = shape_range(depth, 0, looped - last_is_long);
    Index outer = begin_nest(tile->k, loops);
    if (last_is_long) {
        write_long_axis(tile, outer, depth, lookahead);
    } else {
        look_ahead(tile->k, lookahead, outer, loops);
        write_steps(tile, outer, shape_range(depth, looped, depth.rank));
    }
    end_nest(tile->k, loops);
}

/* All values come before any store: the result may overwrite an operand of the epilogue, and rows may
 * repeat. */
static void store_vector(const Tile *tile, int vector)
{
    const Product *product = tile->product;
    Index variables = TUPLE(product->row, product->column);
    Expr *column = column_vector(tile, vector), *values[MAX_TILE_ROWS];
    for (int r = 0; r < tile->rows.count; r++) {
        Expr *value = instantiate(product->value, variables, TUPLE(tile->rows.at[r], column));
        values[r] = ex_replace(value, ex_acc(tile->sums[r][vector]->dtype), tile->sums[r][vector]);
    }
    let_together(tile->k, values, tile->rows.count);
    for (int r = 0; r < tile->rows.count; r++)
        set(tile->k, instantiate(product->place, variables, TUPLE(tile->rows.at[r], column)), values[r]);
}

static void write_epilogue(const Tile *tile)
{
    Kernel *k = tile->k;
    Columns columns = tile->columns;
    Expr *is_full = ex_le(ex_index((int64_t)columns.vectors * columns.lanes), columns.valid);
    if (begin_if(k, is_full)) {
        for (int v = 0; v < columns.vectors; v++)
            store_vector(tile, v);
        end(k);
    }
    if (begin_if(k, ex_not(is_full))) {
        for (int v = 0; v < columns.vectors; v++) {
            begin_mask(k, ex_plus(columns.valid, -(int64_t)v * columns.lanes));
            store_vector(tile, v);
            end(k);
        }
        end(k);
    }
}

/* A tap that is padding for all the rows is skipped. */
static void write_taps(Tile *tile, Lookahead lookahead)
{
    const Product *product = tile->product;
    Index tap = begin_nest(tile->k, extents_of(product->taps));
    Product current = instantiate_product(*product, product->taps, tap);
    Expr *needed = ex_bool(!current.present);
    for (int r = 0; current.present && r < tile->rows.count; r++)
        needed = ex_or(needed, ex_replace(current.present, current.row, tile->rows.at[r]));
    if (begin_if(tile->k, needed)) {
        tile->product = &current;
        locate_rows(tile);
        for (int v = 0; v < tile->columns.vectors; v++)
            tile->b[v] = ex_replace(current.b, current.column, column_vector(tile, v));
        write_sum(tile, lookahead);
        if (current.bytes.excess.first)
            write_excess_steps(tile);
        tile->product = product;
        end(tile->k);
    }
    end_nest(tile->k, tap);
}

void write_tile(Kernel *k, const Product *product, Rows rows, Columns columns, Lookahead lookahead)
{
    assert(product->a->op == READ && rows.count <= MAX_TILE_ROWS && columns.vectors <= MAX_TILE_VECTORS);
    Tile tile = {k, product, rows, columns};
    if (is_constant(product->column))
        tile.columns.lanes = 1; /* a lone column has no variable to put the lanes in */
    for (int v = 0; v < columns.vectors; v++)
        for (int r = 0; r < rows.count; r++)
            tile.sums[r][v] =
                let_vector(k, ex_number(product->bytes.word ? I32 : F32, 0), tile.columns.lanes);
    write_taps(&tile, lookahead);
    write_epilogue(&tile);
}

void write_tile_variants(Kernel *k, const Product *product, Tiling tiling, Expr *tile, Expr *panel,
                         Lookahead lookahead)
{
    Rows rows;
    Columns columns;
    for (int height = 0; height < 2; height++) {
        if (!begin_rows(k, tiling.split, tile, height, &rows))
            continue;
        for (int width = 0; width < 2; width++) {
            if (begin_columns(k, tiling.columns, tiling.vectors, tiling.lanes, panel, width, &columns)) {
                write_tile(k, product, rows, columns, lookahead);
                end(k);
            }
        }
        end(k);
    }
}
