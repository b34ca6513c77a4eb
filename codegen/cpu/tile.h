/* The register tile: the one inner loop behind matmul, convolution and attention.
 *
 * A tile keeps a few rows by a few vectors of a product in registers. Each step of the sum broadcasts one
 * element of A for each row and loads one vector of B for each vector of columns. The operands are
 * expressions, so the tile neither knows nor cares whether a row is a pixel, or a step is a tap of a
 * window. */
#ifndef NNC_CODEGEN_CPU_TILE_H
#define NNC_CODEGEN_CPU_TILE_H

#include "codegen/cpu/fleet.h"
#include "codegen/kernel.h"

/* For a product of bytes, whose steps multiply words of four. Its `a` and `b` are then the first bytes of
 * words, and the words of a vector of columns are neighbours. */
typedef struct {
    StmtKind dot;
    Expr *word; /* a further variable of the depth: the words of one step, which DOT_PAIRS sums in 16 bits */
    bool flips; /* the top bits of A, to give its bytes the instruction's sign */
    /* Optional: steps of one word that were taken out of B lest those sums overflow. A vector of columns has
     * the entries from `first` to `end`. Each has its word of the depth, that word's distance from the start
     * of a row of A, and a vector. Where other processors share B, it is whole, and the vector is what a
     * mask leaves of B's own: see staging.h. */
    struct {
        Expr *first, *end;
        Expr *entry, *word, *distance, *b;
        Expr *mask; /* or NULL */
    } excess;
} Bytes;

/* place(row, column) = value(acc = the sum over `depth` of a(row, depth) * b(depth, column)). */
typedef struct {
    Expr *row, *column; /* variables, as are the axes of the depth */
    Index depth;
    Expr *a; /* a strided load */
    Expr *b; /* a load that is contiguous within a panel of columns, and can be read to that panel's end */
    Expr *place, *value;
    /* Optional: outer axes of the sum, in which `a` need not be strided. Where `present`, a condition on the
     * row and these, does not hold, `a` is 0. */
    Index taps;
    Expr *present;
    Bytes bytes; /* zero for floats */
} Product;

/* Lowers the expressions, and merges the axes of the depth where it can. */
Product lower_product(Kernel *k, Product product);
Product instantiate_product(Product product, Index variables, Index values);

Index whole_depth(const Product *product); /* the variables of the depth, and that of the words in a step */
Index all_terms(const Product *product);   /* those of the taps, then those */
Index origin_of(Index variables);          /* the index where all are 0 */

/* The tile shape that wastes least on this many columns. */
TileShape choose_tile(const Cpu *cpu, Expr *columns);

/* Of the panels that constant weights with this many columns are packed in. */
int panel_width(const Cpu *cpu, Expr *columns);

/* Rows are cut into tiles of two heights that differ by one, so that no tile is much too low to be
 * efficient. */
typedef struct {
    Expr *rows, *tiles;
    Expr *tall_tiles; /* these come first */
    int height;       /* of those */
    bool exact;       /* otherwise the last tile may reach past the last row */
} RowSplit;

RowSplit split_rows(Expr *rows, int max_height);

Expr *first_row(RowSplit split, Expr *tile);

typedef struct {
    Expr *at[MAX_TILE_ROWS]; /* a row past the last repeats the last */
    int count;
} Rows;

/* For `variant` 0 and 1 in turn: opens a block that runs if the tile has that height, unless it never
 * does. */
bool begin_rows(Kernel *k, RowSplit split, Expr *tile, int variant, Rows *rows);

typedef struct {
    Expr *first;
    int vectors, lanes;
    Expr *valid; /* how many of the columns exist; may be more than the tile has */
} Columns;

/* Likewise for a whole panel and for the last, narrower one. */
bool begin_columns(Kernel *k, Expr *columns, int vectors, int lanes, Expr *panel, int variant,
                   Columns *chosen);

/* A stretch of B to fetch into the cache, evenly, while the tile runs. */
typedef struct {
    Expr *first; /* a lowered read, or NULL */
    Expr *elements;
    int64_t most_elements; /* that the code has enough prefetches for */
} Lookahead;

/* Weights come from memory. So while `tiles` tiles work through the `elements` of B from its first column on,
 * each fetches its share of as many that lie `distance` further on. Prefetches take time, so where the tiles
 * are not a constant there are only enough for the shares of `fewest`. */
Lookahead share_of_next(const Product *product, int64_t distance, int64_t elements, Expr *tile, Expr *tiles,
                        int64_t fewest);

/* A tile that is being written. */
typedef struct {
    Kernel *k;
    const Product *product;
    Rows rows;
    Columns columns;
    Expr *a[MAX_TILE_ROWS], *b[MAX_TILE_VECTORS]; /* of the depth alone */
    Expr *sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Tile;

/* byte_tile.c */
void write_byte_step(const Tile *tile, Index at);
void write_excess_steps(const Tile *tile);
Expr *begin_excess(Kernel *k, const Product *product, Expr *column); /* a loop over its vector's entries */

void write_tile(Kernel *k, const Product *product, Rows rows, Columns columns, Lookahead lookahead);

/* With fewer tiles than this, each needs more than one prefetch in an iteration of its sum. */
enum { MANY_TILES = 4 };

/* How a whole product is cut into tiles. */
typedef struct {
    RowSplit split;
    Expr *columns;
    int vectors, lanes; /* of a panel */
} Tiling;

/* Writes each height and width that the tile can have, under the condition that it has them. */
void write_tile_variants(Kernel *k, const Product *product, Tiling tiling, Expr *tile, Expr *panel,
                         Lookahead lookahead);

#endif
