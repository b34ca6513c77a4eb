#include "ir/cost.h"

#include "ir/products.h"

#include <math.h>

static Expr *real(double number)
{
    return ex_number(F64, number);
}

Expr *count_of(Shape shape)
{
    double fixed = 1;
    Expr *varying = real(1);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_constant(shape.at[axis]))
            fixed *= constant_value(shape.at[axis]);
        else
            varying = ex_mul(varying, ex_cast(F64, shape.at[axis]));
    }
    return ex_mul(varying, real(fixed));
}

Expr *size_of(const Value *value)
{
    return ex_times(count_of(value->shape), dtype_bytes(value->dtype));
}

double likely_cost(Expr *cost)
{
    switch (cost->op) {
    case CONSTANT: return constant_value(cost);
    case ADD: return likely_cost(cost->args[0]) + likely_cost(cost->args[1]);
    case MUL: return likely_cost(cost->args[0]) * likely_cost(cost->args[1]);
    case MIN: return fmin(likely_cost(cost->args[0]), likely_cost(cost->args[1]));
    case MAX: return fmax(likely_cost(cost->args[0]), likely_cost(cost->args[1]));
    default: return (double)likely_value(ex_cast(INDEX, cost->op == CAST ? cost->args[0] : cost));
    }
}

static Expr *multiply_adds(Shape results, Shape depth)
{
    return ex_times(ex_mul(count_of(results), count_of(depth)), 2);
}

Expr *node_flops(const Node *node)
{
    const Field *fields = node->fields.at;
    switch (node->op) {
    case OP_MATMUL:
    case OP_CONV: return multiply_adds(fields[RESULT].shape, depth_of(node));
    case OP_ATTENTION:
        return multiply_adds(fields[SCORE].shape, TUPLE(ex_add(shape_last(fields[QUERY].shape),
                                                               shape_last(fields[VALUES].shape))));
    case OP_REDUCE: return count_of(fields[SOURCE].shape);
    default: return real(0);
    }
}

Expr *bytes_read(const Node *node, const Value *operand)
{
    Expr *terms = real(0);
    for (int i = 0; i < node->fields.count && i <= WEIGHT; i++)
        terms = ex_max(terms, count_of(node->fields.at[i].shape));
    return ex_times(ex_min(count_of(operand->shape), terms), dtype_bytes(operand->dtype));
}

/* The computed tensor whose memory the value is, or NULL. */
static const Value *computed_source(const Value *value, const Region *region)
{
    while (value->node->op == OP_RESHAPE)
        value = value->node->arguments.at[0];
    return value->node->region == region && has_property(value->node, COMPUTES) ? value : NULL;
}

/* The bytes that come alive with this use, in a walk from the last use to the first. */
static double first_use(Table *alive, const Value *value, const Region *region)
{
    value = computed_source(value, region);
    if (!value || table_get(alive, value))
        return 0;
    table_put(alive, value, alive);
    return likely_cost(size_of(value));
}

double likely_repeats(const Node *node)
{
    if (node->op != OP_LOOP || node->attributes.conditional ||
        ex_find(node->fields.at[0].element, LOAD).count)
        return 1;
    return fmax((double)likely_value(node->fields.at[0].element), 0);
}

static void count_node(GraphCost *cost, const Node *node, double repeats)
{
    cost->by_op[node->op]++;
    cost->nodes += node->op != OP_CONST;
    if (!has_property(node, COMPUTES))
        return;
    cost->kernels++;
    cost->flops += repeats * likely_cost(node_flops(node));
    cost->traffic_bytes += repeats * likely_cost(size_of(node->results.at[0]));
    EACH (operand, node->operands)
        cost->traffic_bytes += repeats * likely_cost(bytes_read(node, operand));
}

/* Returns the region's peak. */
static double count_region(GraphCost *cost, const Region *region, double repeats)
{
    Table alive = {0};
    double live = 0, peak = 0;
    EACH (result, region->results)
        live += first_use(&alive, result, region);
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        const Node *node = region->nodes.at[i];
        count_node(cost, node, repeats);
        EACH (operand, node->operands)
            live += first_use(&alive, operand, region);
        peak = fmax(peak, live);
        EACH (inner, node->regions)
            peak = fmax(peak, live + count_region(cost, inner, repeats * likely_repeats(node)));
        if (has_property(node, COMPUTES) && table_get(&alive, node->results.at[0]))
            live -= likely_cost(size_of(node->results.at[0]));
    }
    return peak;
}

GraphCost graph_cost(const Graph *graph)
{
    GraphCost cost = {0};
    cost.peak_bytes = count_region(&cost, graph->body, 1);
    return cost;
}

static void note_region(const Region *region)
{
    EACH (node, region->nodes) {
        node->flops = node_flops(node);
        EACH (inner, node->regions)
            note_region(inner);
    }
}

void note_flops(const Graph *graph)
{
    note_region(graph->body);
}
