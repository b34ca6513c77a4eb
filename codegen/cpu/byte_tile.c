/* The steps of a tile that multiplies bytes. Each broadcasts words of four from A, and loads vectors of words
 * from B.
 *
 * Without an instruction that sums all four products, x86 takes three: pairs into 16 bits, those into 32, and
 * the addition. The 16-bit sums of several words can share the last two, which brings a word close to two
 * instructions. excess.c has made sure that none of them overflows. */
#include "codegen/cpu/tile.h"

static Expr *word_of_a(const Tile *tile, Expr *first_byte)
{
    Expr *word = load_words(tile->k, first_byte, 1);
    return tile->product->bytes.flips ? ex_binary(XOR, word, ex_integer(I32, 0x80808080)) : word;
}

static Expr *first_lane(const Tile *tile, Expr *read)
{
    return ex_replace(read, lane(tile->columns.lanes), ex_index(0));
}

static void add_halves(const Tile *tile, Expr *sum, Expr *halves)
{
    set(tile->k, sum, dot(tile->k, STMT_DOT_HALVES, sum, halves, ex_integer(I32, 0x10001)));
}

void write_byte_step(const Tile *tile, Index at)
{
    Kernel *k = tile->k;
    const Bytes *bytes = &tile->product->bytes;
    Index depth = whole_depth(tile->product);
    bool in_pairs = bytes->dot == STMT_DOT_PAIRS;
    int words = (int)extents_of(TUPLE(bytes->word)).at[0]->low;
    Expr *sums[MAX_TILE_ROWS][MAX_TILE_VECTORS] = {0}, *b[MAX_TILE_VECTORS] = {0};
    for (int w = 0; w < words; w++) {
        Index word = shape_append(at, ex_index(w));
        for (int v = 0; v < tile->columns.vectors; v++)
            b[v] = load_words(k, first_lane(tile, instantiate(tile->b[v], depth, word)), tile->columns.lanes);
        for (int r = 0; r < tile->rows.count; r++) {
            Expr *a = word_of_a(tile, instantiate(tile->a[r], depth, word));
            for (int v = 0; v < tile->columns.vectors; v++) {
                Expr *before = w ? sums[r][v] : in_pairs ? ex_integer(I32, 0) : tile->sums[r][v];
                sums[r][v] = dot(k, bytes->dot, before, a, b[v]);
                if (w == words - 1 && in_pairs)
                    add_halves(tile, tile->sums[r][v], sums[r][v]);
                else if (w == words - 1)
                    set(k, tile->sums[r][v], sums[r][v]);
            }
        }
    }
}

static Expr *load_excess(Kernel *k, const Product *product, Expr *column, Expr *entry, int lanes)
{
    Index variables = TUPLE(product->column, product->bytes.excess.entry), at = TUPLE(column, entry);
    Expr *b = load_words(k, instantiate(product->bytes.excess.b, variables, at), lanes);
    Expr *mask = product->bytes.excess.mask;
    return mask ? let(k, ex_and(b, instantiate(mask, variables, at))) : b;
}

static void write_excess_step(const Tile *tile, int vector, Expr *column, Expr *entry)
{
    Kernel *k = tile->k;
    const Bytes *bytes = &tile->product->bytes;
    Index depth = whole_depth(tile->product);
    Expr *distance = let(k, ex_replace(bytes->excess.distance, bytes->excess.entry, entry));
    Expr *b = load_excess(k, tile->product, column, entry, tile->columns.lanes);
    for (int r = 0; r < tile->rows.count; r++) {
        Expr *start = instantiate(tile->a[r], depth, origin_of(depth));
        Expr *a = word_of_a(tile, ex_read(start->dtype, (int)start->id, ex_add(start->args[0], distance)));
        add_halves(tile, tile->sums[r][vector], dot(k, STMT_DOT_PAIRS, ex_integer(I32, 0), a, b));
    }
}

Expr *begin_excess(Kernel *k, const Product *product, Expr *column)
{
    Expr *first = let(k, instantiate(product->bytes.excess.first, TUPLE(product->column), TUPLE(column)));
    Expr *last = let(k, instantiate(product->bytes.excess.end, TUPLE(product->column), TUPLE(column)));
    return ex_add(first, begin_for(k, ex_sub(last, first)));
}

void write_excess_steps(const Tile *tile)
{
    for (int v = 0; v < tile->columns.vectors; v++) {
        Expr *column = ex_plus(tile->columns.first, (int64_t)v * tile->columns.lanes);
        write_excess_step(tile, v, column, begin_excess(tile->k, tile->product, column));
        end(tile->k);
    }
}
