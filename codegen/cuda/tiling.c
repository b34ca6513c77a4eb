#include "codegen/cuda/tiling.h"

#include "codegen/cuda/select.h"
#include "codegen/products.h"
#include "runtime/abi.h"

enum { ENOUGH_BLOCKS = MULTIPROCESSORS * 3 / 4 };

/* A split is at least so many steps long, and splitting stops at so many blocks. */
enum { SHORTEST_SPLIT = 3, MOST_SPLITS = 12, SPLIT_BLOCKS = 2 * MULTIPROCESSORS };
_Static_assert(2 * SPLIT_BLOCKS <= NNC_ABI_CUDA_COUNTERS, "each tile that is split has a counter");

Extents extents_of_product(const Node *node)
{
    Shape result = node->fields.at[RESULT].shape, right = node->fields.at[RIGHT].shape;
    if (node->op == OP_CONV)
        return (Extents){TUPLE(ex_index(node->attributes.groups)), shape_range(result, 0, result.rank - 1),
                         shape_range(right, 0, right.rank - 1), filters_per_group(node)};
    return (Extents){shape_range(result, 0, own_batch_rank(node->fields.at[RIGHT])), row_axes(node),
                     TUPLE(right.at[right.rank - 2]), shape_last(result)};
}

typedef struct {
    Extents extents;
    Expr *rows, *steps;
    Expr *most_splits;
    bool tensor_cores;
    int shared_bytes;
} Problem;

static Problem problem_of(const Node *node, const CudaTarget *target)
{
    DType dtype = tile_type(node, 2, target);
    Problem p = {extents_of_product(node), .tensor_cores = dtype != F32 || target->tf32};
    p.rows = element_count(p.extents.rows);
    p.steps = ex_ceildiv(element_count(p.extents.depth), ex_index(TILE_ROW_BYTES / dtype_bytes(dtype)));
    p.most_splits =
        ex_clamp(ex_floordiv(p.steps, ex_index(SHORTEST_SPLIT)), ex_index(1), ex_index(MOST_SPLITS));
    p.shared_bytes = target->shared_bytes;
    return p;
}

static Shape tile_grid(const Problem *p, BlockTile tile)
{
    return TUPLE(element_count(p->extents.batch), ex_ceildiv(p->rows, ex_index(tile.rows)),
                 ex_ceildiv(p->extents.columns, ex_index(tile.columns)));
}

/* Whether the tiles are not mostly empty, and make so many blocks if they are split up to so many ways. */
static Expr *makes_blocks(const Problem *p, BlockTile tile, int splits, int blocks)
{
    Expr *most = ex_mul(element_count(tile_grid(p, tile)), ex_min(p->most_splits, ex_index(splits)));
    return ex_and(ex_lt(ex_index(tile.rows / 2), p->rows), ex_le(ex_index(blocks), most));
}

/* Two fit a multiprocessor, so that one can multiply while the other starts or stores. It is narrower where
 * it would largely hang over the edge. */
static BlockTile large_tile(const Problem *p)
{
    int64_t columns = likely_value(p->extents.columns);
    int width = p->tensor_cores && results_bytes(128, 128) < p->shared_bytes ? 128 : 64;
    while (width > 32 && (columns + width - 1) / width * width > columns + columns / 4)
        width /= 2;
    return (BlockTile){128, width};
}

/* The float units need a square tile to outrun shared memory, so they would rather split the depth. */
static BlockTile small_tile(const Problem *p)
{
    BlockTile square = {64, 64};
    if (large_tile(p).columns == 32)
        return (BlockTile){64, 32};
    return likely_value(makes_blocks(p, square, p->tensor_cores ? 1 : MOST_SPLITS, ENOUGH_BLOCKS))
               ? square
               : (BlockTile){32, 64};
}

static bool has_window(const Problem *p)
{
    return static_count(shape_range(p->extents.depth, 0, p->extents.depth.rank - 1)) != 1;
}

/* Tensor cores outrun shared memory unless each warp has a large part of the tile. In the largest tile that
 * leaves too few registers for the positions of a window. */
static int thread_count(const Problem *p, BlockTile tile)
{
    return tile.rows * tile.columns == 128 * 128 && (has_window(p) || !p->tensor_cores) ? 2 * BLOCK : BLOCK;
}

/* Told nothing, the assembler may spill to fit in one more block. With twice the threads, two just fit or
 * just do not, which only it can tell. */
static int resident_blocks(const Problem *p, BlockTile tile)
{
    if (thread_count(p, tile) > BLOCK)
        return 0;
    /* Each row that a thread loads keeps its position in registers. */
    return tile.rows * tile.columns > 64 * 64 ? 2 : 4 - has_window(p) - (tile.rows > 64);
}

static int stage_count(const Problem *p, BlockTile tile, Expr *steps)
{
    enum { MOST = 4 };
    int64_t stages = p->shared_bytes / ((tile.rows + tile.columns) * TILE_ROW_BYTES);
    stages = stages < steps->high ? stages : steps->high;
    return stages < 2 ? 2 : stages > MOST ? MOST : (int)stages;
}

static Tiling tiling_with(const Problem *p, Expr *condition, BlockTile tile, double split_blocks)
{
    Tiling t = {condition, tile, tile_grid(p, tile), thread_count(p, tile), .steps = p->steps};
    t.resident = resident_blocks(p, tile);
    t.most_split_blocks = (int64_t)split_blocks;
    Expr *one = ex_index(1);
    Expr *room = ex_floordiv(ex_index(t.most_split_blocks), ex_max(element_count(t.tiles), one));
    t.steps_per_split = ex_max(ex_ceildiv(p->steps, ex_clamp(room, one, p->most_splits)), one);
    t.splits = t.steps_per_split == ex_max(p->steps, one)
                   ? one
                   : ex_clamp(ex_ceildiv(p->steps, t.steps_per_split), one, ex_index(MOST_SPLITS));
    t.stages = stage_count(p, tile, t.steps_per_split);
    return t;
}

/* Joining the parts of a large tile takes as long as many steps on tensor cores, so those split less. */
void choose_tilings(const Node *node, const CudaTarget *target, Tiling *tilings)
{
    enum { LARGE_SPLITS = 3 };
    Problem p = problem_of(node, target);
    const Candidate *choice = &candidate_table[node->attributes.candidate];
    double blocks = SPLIT_BLOCKS * (choice->splits < 0 ? 0 : choice->splits > 0 ? choice->splits : 1);
    BlockTile small = small_tile(&p), large = large_tile(&p);
    Expr *is_large =
        makes_blocks(&p, large, LARGE_SPLITS, p.tensor_cores ? ENOUGH_BLOCKS : 2 * ENOUGH_BLOCKS);
    if (choice->block.rows)
        *(likely_value(is_large) ? &large : &small) = choice->block;
    tilings[0] = tiling_with(&p, ex_not(is_large), small, blocks);
    tilings[1] = tiling_with(&p, is_large, large, p.tensor_cores ? 0.6 * blocks : blocks);
}

bool cuda_candidate_applies(int candidate, const Node *node, const CudaTarget *target)
{
    BlockTile tile = candidate_table[candidate].block;
    bool is_tiled = node->op == OP_MATMUL || (node->op == OP_CONV && !suits_cuda_depthwise(node));
    return target->tuned && is_for_cuda(candidate) && is_tiled &&
           (suits_tuned_kernel(node) || is_integer_product(node)) &&
           results_bytes(tile.rows, tile.columns) < target->shared_bytes;
}
