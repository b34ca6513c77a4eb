/* Matmul and convolution. The best kernel depends on the number of rows, which is seldom known. So there may
 * be three, for the host to choose from: a reduction for a row or two, and one for each tiling. */
#include "codegen/cuda/tiling.h"
#include "codegen/products.h"
#include "ir/expand.h"

enum { FEW_ROWS = 2 };

static void define_operands_and_result(Instance *in, const Node *node, DType left_type, DType right_type)
{
    Extents extents = extents_of_product(node);
    Index batch = new_variables(in->k, extents.batch), rows = new_variables(in->k, extents.rows);
    Index depth = new_variables(in->k, extents.depth), index;
    Expr *column = new_variable(in->k, extents.columns), *left, *right;
    if (node->op == OP_CONV) {
        index = shape_append(rows, ex_add(ex_mul(batch.at[0], extents.columns), column));
        left = conv_input(node, index, depth);
        right = conv_weight(node, index, depth);
    } else {
        index = shape_append(shape_join(batch, rows), column);
        left = field_at(node->fields.at[LEFT], shape_with(index, index.rank - 1, depth.at[0]));
        right = field_at(node->fields.at[RIGHT], shape_with(index, index.rank - 2, depth.at[0]));
    }
    define_operand(in, "Left", (Operand){batch, rows, depth, left}, left_type);
    define_operand(in, "Right", (Operand){batch, TUPLE(column), depth, right, has_codes(node)}, right_type);
    define_tile_result(in, node, index, batch, rows, column);
}

/* Returns the number of blocks. */
static Expr *define_tasks(Instance *in, Shape tiles, Expr *splits, BlockTile tile)
{
    Expr *blocks = ex_mul(element_count(tiles), splits), *block = index_parameter(in, "block", blocks);
    Index split = unflatten(block, TUPLE(element_count(tiles), splits)), at = unflatten(split.at[0], tiles);
    Record task = {"Task", "task"};
    add_member(&task, "batch", NULL, at.at[0]);
    add_member(&task, "row", NULL, ex_times(at.at[1], tile.rows));
    add_member(&task, "column", NULL, ex_times(at.at[2], tile.columns));
    add_member(&task, "split", NULL, split.at[1]);
    add_member(&task, "tile", NULL, split.at[0]);
    define_record(in, &task, TUPLE(block), false);
    return blocks;
}

/* The sums of each split, where there are several. */
static Expr *scratch_bytes(const Tiling *t, Expr *blocks)
{
    Expr *parts =
        ex_select(ex_lt(ex_index(1), t->splits), ex_min(blocks, ex_index(t->most_split_blocks)), ex_index(0));
    return ex_times(parts, (int64_t)sizeof(float) * t->tile.rows * t->tile.columns);
}

/* As ProductMemory has it. */
static int shared_bytes(const Tiling *t)
{
    int operands = t->stages * (t->tile.rows + t->tile.columns) * TILE_ROW_BYTES;
    int results = results_bytes(t->tile.rows, t->tile.columns) + VECTOR_BYTES;
    return operands > results ? operands : results;
}

static Kernel *tiled_kernel(const Node *node, const Tiling *t, const CudaTarget *target)
{
    Instance *in = new_instance(format("%s_%dx%d", ops[node->op].name, t->tile.rows, t->tile.columns));
    DType left = tile_type(node, 2, target), right = is_float(left) ? left : byte_type(node, RIGHT);
    if (is_float(left))
        define_tile_type(in, left, target);
    else
        define_byte_types(in, left, right, target);
    define_constant(in, "tile_rows", t->tile.rows);
    define_constant(in, "tile_columns", t->tile.columns);
    define_constant(in, "stages", t->stages);
    define_constant(in, "resident", t->resident);
    define_flag(in, "may_split", !is_constant(t->splits) || t->splits->low > 1);
    define_size(in, "steps", t->steps);
    define_size(in, "splits", t->splits);
    define_size(in, "steps_per_split", t->steps_per_split);
    Expr *blocks = define_tasks(in, t->tiles, t->splits, t->tile);
    define_combine(in, ADD, acc_type(node));
    define_operands_and_result(in, node, left, right);
    in->k->scratch_bytes = scratch_bytes(t, blocks);
    return finish_instance(in, "tiles product", "product", blocks, t->threads, shared_bytes(t));
}

/* With so few rows the time goes to reading the weights, which a reduction does with more threads. */
static Kernel *row_kernel(const Node *node, const Extents *extents, const CudaTarget *target)
{
    int64_t results = likely_value(ex_mul(element_count(extents->batch), extents->columns));
    const Node *sum = expand(node)->node;
    if (has_codes(node) && sum->fields.at[SOURCE].element->op == MUL)
        return cuda_dots(format("%s_dots", ops[node->op].name), sum, node, results);
    return cuda_reduce(format("%s_row", ops[node->op].name), sum, node, results, target);
}

Kernels cuda_product(const Node *node, const CudaTarget *target)
{
    Kernels kernels = {0};
    Extents extents = extents_of_product(node);
    Expr *rows = element_count(extents.rows), *few = ex_bool(false);
    if (node->op == OP_MATMUL ? fewest_rows(rows) <= FEW_ROWS : likely_value(rows) <= FEW_ROWS) {
        few = ex_le(rows, ex_index(FEW_ROWS));
        PUSH(kernels, only_if(few, row_kernel(node, &extents, target)));
    }
    Tiling tilings[TILINGS] = {{0}};
    choose_tilings(node, target, tilings);
    for (int i = 0; i < TILINGS; i++) {
        Expr *condition = ex_and(ex_not(few), tilings[i].condition);
        if (!is_false(condition))
            PUSH(kernels, only_if(condition, tiled_kernel(node, &tilings[i], target)));
    }
    return kernels;
}
