#include "transforms/lossy/weights/tables.h"

#include <float.h>
#include <math.h>

#include "ir/build.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "transforms/lossy/layers.h"
#include "transforms/lossy/matrix.h"
#include "transforms/views.h"
#include "transforms/walk.h"

enum { SMALLEST_TABLE = 1 << 12, LARGEST_CODE = 127 };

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
    Value *codes = blank_constant(I8, shape);
    Value *scales = blank_constant(F32, TUPLE(shape.at[0]));
    int8_t *code = constant_data(codes);
    float *scale = constant_data(scales);
    for (int64_t row = 0; row < table.rows; row++)
        scale[row] = round_row(table.at + row * table.columns, table.columns, code + row * table.columns);
    Index index = index_over(shape);
    return ex_dequantize(
        (Quantized){ex_load(codes, index), ex_integer(I32, 0), ex_load(scales, TUPLE(index.at[0]))});
}

static Expr *shrunk(Value *table)
{
    Field field = field_of(table);
    Matrix numbers = matrix_of(field);
    Expr *element = can_be_rounded(numbers) ? round_by_row(numbers, field.shape) : field.element;
    blob_release(numbers.storage);
    return element;
}

static Expr *encode_lookup(Expr *load, void *context)
{
    Tables *tables = context;
    Value *table = load->tensor;
    if (!is_lookup(load) || !table_get(&tables->precision.narrow, table) ||
        static_count(table->shape) < SMALLEST_TABLE)
        return load;
    *cursor() = (Cursor){table->node->region, table->node->origin};
    if (!table_get(&tables->elements, table))
        table_put(&tables->elements, table, shrunk(table));
    return ex_at(table_get(&tables->elements, table), load_index(load));
}

static void encode_lookups(Node *node, void *tables)
{
    rewrite_loads(node, encode_lookup, tables);
    node_update(node);
}

Tables find_tables(const Graph *graph, const Lossy *how)
{
    return (Tables){choose_precision(graph, how)};
}

void tie_table(Tables *tables, Field weights, Expr *encoded)
{
    Expr *load = weights.element;
    if (load->op != LOAD || load->count != 2 || weights.shape.rank != 2)
        return;
    Shape shape = TUPLE(weights.shape.at[1], weights.shape.at[0]);
    Index index = index_over(shape), swapped = TUPLE(index.at[1], index.at[0]);
    if (!same_shape(shape, load->tensor->shape) || field_at(weights, swapped) != ex_load(load->tensor, index))
        return;
    table_put(&tables->elements, load->tensor, ex_at(encoded, swapped));
    PUSH(tables->tied, encoded);
}

void encode_tables(Graph *graph, Tables *tables)
{
    EACH (element, tables->tied)
        hoist_constants(graph, element);
    Cursor saved = *cursor();
    walk_forwards(graph->body, encode_lookups, tables);
    *cursor() = saved;
    place_new_operands(graph);
}
