#include "transforms/lossy/magnitudes.h"

#include <math.h>
#include <string.h>

#include "ir/products.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* Moderate constants: from float16's smallest normal number to an eighth of its largest. */
#define LEAST_MODERATE 0x1p-14
#define LEAST_VAST 0x1p13

/* A sum of up to this many terms, such as a pooling window's, is like its terms. */
enum { FEW_TERMS = 64 };

/* One field of a node. */
typedef struct {
    Magnitudes *magnitudes;
    Magnitude acc;
    Table seen; /* by expression */
} Estimate;

static Magnitude greater(Magnitude a, Magnitude b)
{
    return a > b ? a : b;
}

static Magnitude remember(Table *table, const void *key, Magnitude magnitude)
{
    static Magnitude all[] = {TINY, BOUNDED, UNKNOWN, ACTIVATION, TOTAL, VAST};
    table_put(table, key, &all[magnitude]);
    return magnitude;
}

static Magnitude of_value(const Magnitudes *magnitudes, const Value *value)
{
    const Magnitude *known = table_get(&magnitudes->values, value);
    return known ? *known : UNKNOWN;
}

/* Infinities and NaN are the same in every format. */
static Magnitude of_number(double number)
{
    if (!isfinite(number))
        return BOUNDED;
    return fabs(number) < LEAST_MODERATE ? TINY : fabs(number) < LEAST_VAST ? BOUNDED : VAST;
}

static Magnitude of_floats(const Blob *data)
{
    float largest = 0;
    for (size_t offset = 0; offset < data->size; offset += sizeof(float)) {
        float number;
        memcpy(&number, (const char *)data->data + offset, sizeof number);
        if (fabsf(number) > largest && isfinite(number))
            largest = fabsf(number);
    }
    return of_number(largest);
}

/* Expressions. */

static Magnitude estimate(Estimate *field, Expr *e);

static Magnitude of_multiplication(Estimate *field, Expr *e)
{
    Magnitude a = estimate(field, e->args[0]), b = estimate(field, e->args[1]), most = greater(a, b);
    if (a == TINY || b == TINY)
        return most >= TOTAL ? UNKNOWN : TINY;
    if (e->args[0] == e->args[1] && a > BOUNDED)
        return VAST;
    bool averages = a == TOTAL && is_constant(e->args[1]) && fabs(constant_value(e->args[1])) < 1;
    return averages ? UNKNOWN : most;
}

static Magnitude of_division(Estimate *field, Expr *e)
{
    Magnitude a = estimate(field, e->args[0]), b = estimate(field, e->args[1]);
    if (b == TINY)
        return VAST;
    if (a == TOTAL || (a == VAST && b >= TOTAL))
        return UNKNOWN;
    if (is_constant(e->args[1]))
        return b == VAST ? TINY : a;
    return greater(a, UNKNOWN);
}

/* A limit that is vast, as the largest float is, limits nothing. */
static bool is_idle_limit(const Expr *e)
{
    return (e->op == MIN || e->op == MAX) && is_constant(e->args[1]) &&
           constant_value(e->args[1]) * (e->op == MIN ? 1 : -1) >= LEAST_VAST;
}

static Magnitude of_operation(Estimate *field, Expr *e)
{
    switch (e->op) {
    case CONSTANT: return of_number(constant_value(e));
    case ACC: return field->acc;
    case LOAD: {
        Magnitude stored = of_value(field->magnitudes, e->tensor);
        return stored == BOUNDED && is_lookup(e) ? ACTIVATION : stored;
    }
    case MUL: return of_multiplication(field, e);
    case DIV: return of_division(field, e);
    case SELECT:
    case GUARD: return greater(estimate(field, e->args[1]), estimate(field, e->args[2]));
    case TANH:
    case ERF:
    case SIN:
    case COS:
    case ATAN: return BOUNDED;
    case SQRT:
    case LOG:
    case LOG1P: return UNKNOWN;
    case BITCAST:
    case EXP:
    case POW:
    case TAN:
    case SINH:
    case COSH: return VAST;
    default: break;
    }
    Magnitude most = TINY;
    for (int i = 0; i < e->count - is_idle_limit(e); i++)
        most = greater(most, estimate(field, e->args[i]));
    return most;
}

static Magnitude estimate(Estimate *field, Expr *e)
{
    if (!is_float(e->dtype))
        return dtype_bytes(e->dtype) == 1 ? BOUNDED : VAST;
    const Magnitude *seen = table_get(&field->seen, e);
    return seen ? *seen : remember(&field->seen, e, of_operation(field, e));
}

Magnitude magnitude_of(Magnitudes *magnitudes, Expr *e)
{
    return estimate(&(Estimate){magnitudes, UNKNOWN}, e);
}

/* Nodes. */

int end_of_factors(const Node *node)
{
    if (node->op == OP_ATTENTION)
        return VALUES + 1;
    return is_product(node) ? RIGHT + 1 : SOURCE;
}

static Magnitude of_field(Magnitudes *magnitudes, const Node *node, int field)
{
    return magnitude_of(magnitudes, node->fields.at[field].element);
}

/* Weights are trained to keep sums moderate. Nothing does that for a product of two activations. */
static Magnitude of_product(Magnitudes *magnitudes, const Node *node)
{
    Magnitude a = of_field(magnitudes, node, LEFT), b = of_field(magnitudes, node, RIGHT);
    if (a == TINY || b == TINY)
        return TINY;
    if (a >= TOTAL && b == BOUNDED && is_fixed(node->fields.at[RIGHT].element, 0))
        return UNKNOWN;
    return greater(greater(a, b), a >= ACTIVATION && b >= ACTIVATION ? TOTAL : ACTIVATION);
}

static Magnitude of_combination(const Node *node, Magnitude terms)
{
    Shape source = node->fields.at[SOURCE].shape;
    int64_t count = static_count(shape_range(source, node->fields.at[RESULT].shape.rank, source.rank));
    bool few = node->op == OP_REDUCE && count >= 0 && count <= FEW_TERMS;
    if (node->attributes.combine == MUL)
        return VAST;
    return node->attributes.combine == ADD && !few ? greater(terms, TOTAL) : terms;
}

static Magnitude of_acc(Magnitudes *magnitudes, const Node *node)
{
    Magnitude most = TINY;
    switch (node->op) {
    case OP_MATMUL:
    case OP_CONV: return of_product(magnitudes, node);
    case OP_ATTENTION:
        most = of_field(magnitudes, node, VALUES);
        return most == TINY ? TINY : greater(most, ACTIVATION);
    case OP_SOFTMAX: return BOUNDED;
    case OP_NORM: return ACTIVATION;
    case OP_REDUCE:
    case OP_SCAN: return of_combination(node, of_field(magnitudes, node, SOURCE));
    case OP_SCATTER:
        most = greater(of_field(magnitudes, node, SCATTER_BASE), of_field(magnitudes, node, SCATTER_UPDATE));
        return of_combination(node, most);
    default:
        for (int part = SOURCE; part < node->fields.count; part++)
            most = greater(most, of_field(magnitudes, node, part));
        return most;
    }
}

/* What leaves a region becomes the node's result, and the next iteration's param. */
static void leave_regions(Magnitudes *magnitudes, const Node *node)
{
    EACH (result, node->results) {
        bool carried = result_at < node->arguments.count;
        Magnitude most =
            carried ? greater(UNKNOWN, of_value(magnitudes, node->arguments.at[result_at])) : TINY;
        EACH (region, node->regions)
            most = greater(most, of_value(magnitudes, region->results.at[result_at]));
        remember(&magnitudes->values, result, most);
        if (carried)
            remember(&magnitudes->values, node->regions.at[0]->params.at[result_at], most);
    }
}

static void estimate_node(Node *node, void *context)
{
    Magnitudes *magnitudes = context;
    if (has_property(node, HAS_EFFECT)) {
        leave_regions(magnitudes, node);
        return;
    }
    Value *result = node->results.at[0];
    if (node->op == OP_RESHAPE) {
        remember(&magnitudes->values, result, of_value(magnitudes, node->arguments.at[0]));
    } else if (node->op != OP_CONST) {
        Estimate epilogue = {magnitudes, of_acc(magnitudes, node)};
        remember(&magnitudes->values, result, estimate(&epilogue, node->fields.at[RESULT].element));
    } else if (result->dtype == F32 && !table_get(&magnitudes->values, result)) {
        remember(&magnitudes->values, result, of_floats(node->attributes.data));
    }
}

Magnitudes estimate_magnitudes(const Graph *graph)
{
    Magnitudes magnitudes = {0};
    /* The second walk knows what loops carry. */
    walk_forwards(graph->body, estimate_node, &magnitudes);
    walk_forwards(graph->body, estimate_node, &magnitudes);
    return magnitudes;
}
