/* Embedding tables in 8 bits. A lookup reads one row, so each row has its own scale. The tables are those
 * that could be stored in 16 bits: they feed a product, and no index, angle or mask. */
#include <float.h>
#include <math.h>

#include "ir/quantized.h"
#include "transforms/lossy/layers.h"
#include "transforms/lossy/magnitudes.h"
#include "transforms/lossy/precision.h"
#include "transforms/lossy/weights/codes.h"
#include "transforms/walk.h"

enum { SMALLEST_TABLE = 1 << 12, LARGEST_CODE = 127 };

typedef struct {
    Precision precision;
    Table elements; /* by table: what stands for it now */
} Shrinking;

static float round_row(const float *row, int64_t width, int8_t *codes)
{
    float largest = 0;
    for (int64_t i = 0; i < width; i++)
        largest = fabsf(row[i]) > largest ? fabsf(row[i]) : largest;
    float scale = fmaxf(largest / LARGEST_CODE, FLT_MIN);
    for (int64_t i = 0; i < width; i++)
        codes[i] = (int8_t)nearest(row[i] / scale);
    return scale;
}

static Expr *round_by_row(Matrix table, Shape shape)
{
    int8_t *code = NULL;
    float *scale = NULL;
    Value *codes = blank_constant(I8, shape, (void *)&code);
    Value *scales = blank_constant(F32, TUPLE(shape.at[0]), (void *)&scale);
    for (int64_t row = 0; row < table.rows; row++)
        scale[row] = round_row(table.at + row * table.columns, table.columns, code + row * table.columns);
    Index index = index_over(shape);
    return ex_dequantize(
        (Quantized){ex_load(codes, index), ex_integer(I32, 0), ex_load(scales, TUPLE(index.at[0]))});
}

static Expr *shrunk(Value *table)
{
    *cursor() = (Cursor){table->node->region, table->node->origin};
    Field field = field_of(table);
    Matrix numbers = matrix_of(field);
    Expr *element = can_be_rounded(numbers) ? round_by_row(numbers, field.shape) : field.element;
    blob_release(numbers.storage);
    return element;
}

static Expr *shrink_lookup(Expr *load, void *context)
{
    Shrinking *shrinking = context;
    Value *table = load->tensor;
    if (!is_lookup(load) || !table_get(&shrinking->precision.narrow, table) ||
        static_count(table->shape) < SMALLEST_TABLE)
        return load;
    if (!table_get(&shrinking->elements, table))
        table_put(&shrinking->elements, table, shrunk(table));
    return ex_at(table_get(&shrinking->elements, table), load_index(load));
}

static void shrink_lookups(Node *node, void *shrinking)
{
    rewrite_loads(node, shrink_lookup, shrinking);
    node_update(node);
}

void shrink_tables(Graph *graph, const Lossy *how)
{
    Shrinking shrinking = {choose_precision(graph, how)};
    Cursor saved = *cursor();
    walk_forwards(graph->body, shrink_lookups, &shrinking);
    *cursor() = saved;
    place_new_operands(graph);
}
