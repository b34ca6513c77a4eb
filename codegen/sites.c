#include "codegen/sites.h"

#include "codegen/homes.h"
#include "ir/cost.h"
#include "ir/products.h"
#include "ir/quantized.h"

static Value *result_of(const Site *site)
{
    return site->node->results.count ? site->node->results.at[0] : NULL;
}

static bool is_result(const Site *site, Value *buffer)
{
    return result_of(site) && storage_of(buffer) == storage_of(result_of(site));
}

/* A concat has a kernel for each part, and what has its home in the result is there already. */
static Expr *elements_written(const Site *site)
{
    Value *result = result_of(site);
    Expr *whole = count_of(result->shape), *copied = ex_number(F64, 0);
    if (site->node->op == OP_CONCAT && !site->kernel->device) {
        EACH (buffer, site->kernel->buffers)
            copied = is_result(site, buffer) ? copied : ex_max(copied, count_of(buffer->shape));
        return ex_min(whole, copied);
    }
    EACH (operand, site->node->operands)
        if (storage_of(operand)->home && storage_of(operand)->home->tensor == result)
            whole = ex_sub(whole, count_of(operand->shape));
    return whole;
}

Expr *site_traffic(const Site *site)
{
    Expr *bytes = ex_number(F64, 0);
    EACH (buffer, site->kernel->buffers)
        bytes = ex_add(bytes, is_result(site, buffer)
                                  ? ex_times(elements_written(site), dtype_bytes(buffer->dtype))
                                  : bytes_read(site->node, buffer));
    return bytes;
}

static Integers *writers_of(Table *writers, Value *value)
{
    if (!table_get(writers, storage_of(value)))
        table_put(writers, storage_of(value), NEW(Integers));
    return table_get(writers, storage_of(value));
}

/* A site is also a writer of each tensor in which its result has its home. */
static void note_writer(Table *writers, Value *value, int site)
{
    PUSH(*writers_of(writers, value), site);
    if (storage_of(value)->home)
        note_writer(writers, storage_of(value)->home->tensor, site);
}

Integers *site_sources(Sites sites)
{
    Integers *sources = NEW_ARRAY(Integers, sites.count);
    int *latest_reader = NEW_ARRAY(int, sites.count); /* plus one */
    Table writers = {0};
    EACH (site, sites) {
        bool follows = site_at && sites.at[site_at - 1].node == site.node && site.node->op != OP_CONCAT &&
                       sites.at[site_at - 1].kernel->condition == site.kernel->condition;
        if (follows) {
            latest_reader[site_at - 1] = site_at + 1;
            PUSH(sources[site_at], site_at - 1);
        }
        EACH (buffer, site.kernel->buffers) {
            Integers earlier = is_result(&site, buffer) ? (Integers){0} : *writers_of(&writers, buffer);
            EACH (writer, earlier) {
                if (latest_reader[writer] != site_at + 1)
                    PUSH(sources[site_at], writer);
                latest_reader[writer] = site_at + 1;
            }
        }
        if (site_result(&site).argument >= 0)
            note_writer(&writers, result_of(&site), site_at);
    }
    return sources;
}

Written site_result(const Site *site)
{
    EACH (buffer, site->kernel->buffers) {
        if (!is_result(site, buffer))
            continue;
        Location start = start_of(storage_of(buffer));
        return (Written){buffer_at, buffer->dtype, start.position, count_of(start.tensor->shape)};
    }
    return (Written){-1};
}

Units site_units(const Site *site)
{
    const Node *node = site->node;
    if (!is_product(node) && node->op != OP_ATTENTION)
        return FLOAT_UNITS;
    bool has_integer_terms = is_integer(node->fields.at[LEFT].element->dtype);
    for (int i = RIGHT + 1; node->op == OP_MATMUL && i < node->fields.count; i++)
        has_integer_terms |= node->fields.at[i].element->dtype == I16;
    if (has_integer_terms)
        return INTEGER_UNITS;
    const Expr *left = inside_padding(node->fields.at[LEFT].element);
    return site->kernel->device && left->op == CAST && is_half(left->args[0]->dtype) ? HALF_UNITS
                                                                                     : FLOAT_UNITS;
}
