/* A language model's output matrix is often its embedding table, transposed. Exporters and `fold` leave a
 * copy of it. Here the matmul is pointed at the table, so that later steps can tell that they are one
 * tensor. */
#include <string.h>

#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

enum { TILE = 32 };

typedef struct {
    Table tables; /* by `key_of` */
    Values tied;
} Ties;

/* Of a matrix's first row or column, and of its size. */
static uint64_t key_of(const Value *matrix, int axis)
{
    const char *data = constant_data(matrix);
    int64_t size = dtype_bytes(matrix->dtype), step = axis ? size : size * matrix->shape.at[1]->low;
    uint64_t hash = (uint64_t)static_count(matrix->shape);
    for (int64_t i = 0; i < matrix->shape.at[axis]->low; i++)
        hash = hash_combine(hash, hash_bytes(data + i * step, (size_t)size));
    return hash;
}

static bool is_transpose(const void *first, const void *second)
{
    const Value *a = first, *b = second;
    if (a->dtype != b->dtype || !same_shape(a->shape, TUPLE(b->shape.at[1], b->shape.at[0])))
        return false;
    const char *x = constant_data(a), *y = constant_data(b);
    int64_t rows = a->shape.at[0]->low, columns = a->shape.at[1]->low, size = dtype_bytes(a->dtype);
    for (int64_t top = 0; top < rows; top += TILE)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = top; i < top + TILE && i < rows; i++)
                if (memcmp(x + (i * columns + j) * size, y + (j * rows + i) * size, (size_t)size) != 0)
                    return false;
    return true;
}

static bool is_matrix(const Value *x)
{
    return x->node->op == OP_CONST && x->shape.rank == 2 && static_count(x->shape) > 0;
}

static Expr *note_table(Expr *load, void *context)
{
    Ties *ties = context;
    if (is_lookup(load) && is_matrix(load->tensor))
        table_store(&ties->tables, key_of(load->tensor, 1), load->tensor, is_transpose, load->tensor);
    return load;
}

static void note_tables(Node *node, void *ties)
{
    rewrite_loads(node, note_table, ties);
}

static void tie_matmul(Node *node, void *context)
{
    Ties *ties = context;
    if (node->op != OP_MATMUL || !ties->tables.count)
        return;
    Expr **weights = &node->fields.at[RIGHT].element;
    Exprs loads = ex_find(*weights, LOAD);
    EACH (load, loads) {
        Value *copy = load->tensor;
        Value *table =
            is_matrix(copy) ? table_find(&ties->tables, key_of(copy, 0), copy, is_transpose) : NULL;
        if (!table || table == copy)
            continue;
        *weights = ex_replace(*weights, load, ex_load(table, TUPLE(load->args[1], load->args[0])));
        PUSH(ties->tied, table);
    }
    node_update(node);
}

void tie_weights(Graph *graph)
{
    Ties ties = {0};
    walk_forwards(graph->body, note_tables, &ties);
    walk_forwards(graph->body, tie_matmul, &ties);
    EACH (table, ties.tied)
        hoist_constants(graph, field_of(table).element);
    if (ties.tied.count)
        remove_dead_nodes(graph);
}
