#include "transforms/lossy/precision.h"

#include "transforms/lossy/layers.h"
#include "transforms/lossy/magnitudes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* Products up to this deep transform coordinates or make angles, and tensor cores would gain them nothing. */
enum { SHALLOW = 4 };

/* In order of strength. */
typedef enum {
    ROUNDED,     /* a product rounds it anyway */
    APPROXIMATE, /* ordinary arithmetic */
    UNSCALED,    /* a norm or a softmax takes any scale or mask, so nothing keeps it in range */
    RELATIVE,    /* its smallest elements matter, as a divisor's do */
    EXACT,       /* it becomes an index, an angle or a decision, or is carried on */
} Need;

/* What all readers together ask of a tensor, or of a part of an expression. */
typedef struct {
    Need need;
    bool feeds_product; /* however indirectly. What follows the last product is not worth narrowing */
    bool pinned;        /* its type is fixed, or that of a copy of it */
    bool looked_up;
} Demand;

typedef struct {
    Precision precision;
    Magnitudes magnitudes;
    Table demands; /* by value */
    Strings keep_float;
    Table kept_layers; /* by node */
} Analysis;

/* The fields of one node. */
typedef struct {
    Analysis *analysis;
    bool kept;
    Demand acc;
    Table seen; /* demands, by expression */
} Reader;

static Demand *demand_in(Table *demands, const void *key)
{
    Demand *demand = table_get(demands, key);
    if (!demand)
        table_put(demands, key, demand = NEW(Demand));
    return demand;
}

/* Returns whether that was news. */
static bool add_demand(Demand *all, Demand one)
{
    Demand before = *all;
    *all =
        (Demand){one.need > before.need ? one.need : before.need, one.feeds_product || before.feeds_product,
                 one.pinned || before.pinned, one.looked_up || before.looked_up};
    return all->need != before.need || all->feeds_product != before.feeds_product ||
           all->pinned != before.pinned;
}

static void demand_value(Analysis *analysis, const Value *value, Demand demand)
{
    add_demand(demand_in(&analysis->demands, value), demand);
}

/* For an operand of arithmetic. */
static Demand at_least(Need need, Demand result)
{
    return (Demand){result.need > need ? result.need : need, result.feeds_product};
}

/* For an operand of a function whose result has a scale of its own. */
static Demand unless_exact(Need need, Demand result)
{
    return (Demand){result.need == EXACT ? EXACT : need, result.feeds_product};
}

/* Expressions. */

/* A test for the sign or for NaN, which rounding keeps. */
static bool is_robust_test(const Expr *e)
{
    return e->op == EQ ? e->args[0] == e->args[1] : is_number(e->args[0], 0) || is_number(e->args[1], 0);
}

static Demand operand_demand(const Expr *e, int operand, Demand result)
{
    switch (e->op) {
    case SELECT:
    case GUARD: return operand ? result : at_least(APPROXIMATE, result);
    case EQ:
    case LT:
    case LE: return at_least(is_robust_test(e) ? APPROXIMATE : EXACT, result);
    case CAST: return at_least(e->dtype == BOOL ? EXACT : APPROXIMATE, result);
    case DIV: return at_least(operand ? RELATIVE : APPROXIMATE, result);
    case SQRT:
    case LOG:
    case LOG1P:
    case POW: return at_least(RELATIVE, result);
    case EXP: return unless_exact(UNSCALED, result);
    case FLOOR:
    case CEIL:
    case ROUND:
    case REM:
    case SIN:
    case COS:
    case TAN:
    case ASIN: /* from here on, because they are steep near 1 */
    case ACOS:
    case ACOSH:
    case ATANH: return at_least(EXACT, result);
    default: return at_least(APPROXIMATE, result);
    }
}

/* If `e` is a / (exp(x) + 1), as in a sigmoid, returns x; else NULL. */
static Expr *logistic_exponent(const Expr *e)
{
    const Expr *sum = e->op == DIV ? e->args[1] : NULL;
    bool matches = sum && sum->op == ADD && sum->args[0]->op == EXP && is_number(sum->args[1], 1);
    return matches ? sum->args[0]->args[0] : NULL;
}

static void demand_element(Reader *reader, Expr *e, Demand demand)
{
    if (!ex_uses(e, LOAD) && !ex_uses(e, ACC))
        return;
    demand = is_integer(e->dtype) ? at_least(EXACT, demand) : demand;
    bool first = !table_get(&reader->seen, e);
    if (!add_demand(demand_in(&reader->seen, e), demand) && !first)
        return;
    if (e->op == ACC)
        add_demand(&reader->acc, demand);
    if (e->op == LOAD)
        demand_value(
            reader->analysis, e->tensor,
            (Demand){demand.need, demand.feeds_product, demand.pinned || reader->kept, is_lookup(e)});
    Expr *exponent = logistic_exponent(e);
    if (exponent)
        demand_element(reader, exponent, unless_exact(APPROXIMATE, demand));
    for (int i = 0; i < (exponent ? 1 : e->count); i++)
        demand_element(reader, e->args[i], operand_demand(e, i, demand));
}

/* Nodes. */

static bool is_moderate(Analysis *analysis, Expr *e)
{
    Magnitude magnitude = magnitude_of(&analysis->magnitudes, e);
    return magnitude > TINY && magnitude < TOTAL;
}

static bool is_worth_rounding(const Node *node)
{
    Shape right = node->fields.at[RIGHT].shape;
    if (node->op == OP_CONV) /* unless it is depthwise */
        return node->attributes.groups == 1 || !is_number(right.at[right.rank - 2], 1);
    return node->op == OP_ATTENTION || right.at[right.rank - 2]->high > SHALLOW;
}

static bool may_round(Analysis *analysis, const Node *node)
{
    if (end_of_factors(node) == SOURCE || acc_type(node) != F32 || !is_worth_rounding(node))
        return false;
    for (int factor = SOURCE; factor < end_of_factors(node); factor++)
        if (!is_moderate(analysis, node->fields.at[factor].element))
            return false;
    return true;
}

static bool may_narrow(Analysis *analysis, Value *value, Demand demand)
{
    Expr *element = field_of(value).element;
    Op op = value->node->op;
    /* A scatter works in place, in the type that it computes in. */
    if (value->dtype != F32 || demand.pinned || !demand.feeds_product || op == OP_SCATTER ||
        !is_moderate(analysis, element))
        return false;
    if (op == OP_CONST)
        return demand.need <= (demand.looked_up ? UNSCALED : ROUNDED);
    if (magnitude_of(&analysis->magnitudes, element) != ACTIVATION)
        return demand.need == ROUNDED;
    return demand.need <= (op == OP_NORM ? UNSCALED : APPROXIMATE);
}

static Demand field_demand(const Node *node, int field, Demand acc)
{
    switch (node->op) {
    case OP_CONCAT: return acc;
    case OP_SOFTMAX:
    case OP_NORM: return unless_exact(UNSCALED, acc);
    case OP_ATTENTION: return field == SCORE ? unless_exact(UNSCALED, acc) : at_least(APPROXIMATE, acc);
    default: return at_least(APPROXIMATE, acc);
    }
}

static void demand_fields(Analysis *analysis, Node *node, Demand result, bool kept)
{
    Reader reader = {analysis, kept};
    demand_element(&reader, node->fields.at[RESULT].element, result);
    Demand acc = reader.acc;
    bool rounds = !kept && may_round(analysis, node);
    if (rounds)
        table_put(&analysis->precision.rounding, node, node);
    for (int field = SOURCE; field < node->fields.count; field++)
        demand_element(&reader, node->fields.at[field].element,
                       rounds && field < end_of_factors(node) ? (Demand){ROUNDED, .feeds_product = true}
                                                              : field_demand(node, field, acc));
}

/* Regions keep the types at their borders. An error in what a loop carries would grow with each iteration. */
static void demand_effect(Analysis *analysis, const Node *node)
{
    const Demand exact = {EXACT, .pinned = true};
    EACH (field, node->fields)
        demand_element(&(Reader){analysis}, field.element, exact);
    EACH (argument, node->arguments)
        demand_value(analysis, argument, exact);
    EACH (result, node->results) {
        Demand demand = result_at < node->arguments.count ? exact : *demand_in(&analysis->demands, result);
        demand.pinned = true;
        EACH (region, node->regions)
            demand_value(analysis, region->results.at[result_at], demand);
    }
}

static void choose_for_node(Node *node, void *context)
{
    Analysis *analysis = context;
    if (has_property(node, HAS_EFFECT)) {
        demand_effect(analysis, node);
        return;
    }
    Value *result = node->results.at[0];
    Demand demand = *demand_in(&analysis->demands, result);
    bool kept = stems_from(node, analysis->keep_float) || table_get(&analysis->kept_layers, node);
    demand.pinned |= kept;
    if (node->op == OP_RESHAPE) {
        demand_value(analysis, node->arguments.at[0], demand);
        return;
    }
    if (may_narrow(analysis, result, demand))
        table_put(&analysis->precision.narrow, result, result);
    if (node->op != OP_CONST)
        demand_fields(analysis, node, demand, kept);
}

Precision choose_precision(const Graph *graph, const Lossy *how)
{
    Analysis analysis = {.magnitudes = estimate_magnitudes(graph), .keep_float = how->keep_float};
    Layers layers = find_layers_and_lookups(graph, how);
    EACH (layer, layers)
        if (layer.kept)
            table_put(&analysis.kept_layers, layer.node, layer.node);
    EACH (output, graph->body->results) {
        bool carried = graph->outputs.at[output_at].role != PORT_ORDINARY;
        demand_value(&analysis, output, (Demand){carried ? EXACT : APPROXIMATE, .pinned = true});
    }
    walk_backwards(graph->body, choose_for_node, &analysis);
    return analysis.precision;
}
