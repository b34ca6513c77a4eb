/* Finds named operations that an exporter wrote out in elementary ones.
 *
 * Patterns are matched on the expression of one element, reading through the maps and reductions that it
 * loads from. Every piece is then an expression of the same variables, so "the same x" is pointer equality,
 * and a look-alike over another axis or another operand cannot match. */
#include <float.h>
#include <math.h>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"

enum { MAX_PEELS = 8 };

typedef struct {
    const Node *root; /* the map that ends the pattern */
    Shape shape;
    const Origin *origin; /* of the nodes matched so far */
} Match;

static bool can_peel(const Match *m, const Expr *e)
{
    if (e->op != LOAD)
        return false;
    const Node *node = e->tensor->node;
    return node->op == OP_RESHAPE || is_view(node) || (node->op == OP_MAP && node->region == m->root->region);
}

/* The operation that gives `e`. */
static Expr *peel(const Match *m, Expr *e)
{
    for (int i = 0; i < MAX_PEELS && can_peel(m, e); i++)
        e = look_through(e);
    return e;
}

/* Notes that this operation is part of the pattern. */
static void absorb(Match *m, Expr *e)
{
    for (int i = 0; i < MAX_PEELS && e->op == LOAD; i++) {
        m->origin = origin_merge(e->tensor->node->origin, m->origin);
        if (!can_peel(m, e))
            break;
        e = look_through(e);
    }
}

static bool same(const Match *m, Expr *a, Expr *b)
{
    return a == b || peel(m, a) == peel(m, b);
}

/* If `e` applies `op`, absorbs it and returns its operands; else NULL. */
static Expr **operands(Match *m, Expr *e, ScalarOp op)
{
    Expr *peeled = peel(m, e);
    if (peeled->op != op)
        return NULL;
    absorb(m, e);
    return peeled->args;
}

/* Rows. */

/* If `e` combines the terms of the current row, returns the term at the current column; else NULL. */
static Expr *row_term(Match *m, Expr *e, ScalarOp combine)
{
    Expr *load = peel(m, e), *column = shape_last(index_over(m->shape));
    if (load->op != LOAD || depends_on(load, column))
        return NULL;
    const Node *node = load->tensor->node;
    if (node->op != OP_REDUCE || node->attributes.combine != combine || has_epilogue(node) ||
        node->region != m->root->region)
        return NULL;
    Field term = node->fields.at[SOURCE];
    if (term.shape.rank != load->count + 1 || shape_last(term.shape) != shape_last(m->shape))
        return NULL;
    absorb(m, e);
    return field_at(term, shape_append(load_index(load), column));
}

/* Likewise for a mean. */
static Expr *mean_term(Match *m, Expr *e)
{
    Expr *mean = peel(m, e);
    if ((mean->op != DIV && mean->op != MUL) ||
        mean != ex_div(mean->args[0], ex_cast(mean->dtype, shape_last(m->shape))))
        return NULL;
    absorb(m, e);
    return row_term(m, mean->args[0], ADD);
}

static Value *row_operation(const Match *m, Op op, Attributes attributes, Expr *x)
{
    Node *node = node_new(op);
    node->attributes = attributes;
    node->origin = m->origin;
    node_add_field(node, m->shape, ex_acc(x->dtype));
    node_add_field(node, m->shape, x);
    return node_finish(node);
}

/* exp(x - max x) / sum exp(x - max x). Without the maximum it overflows where a softmax does not. */
static Value *match_softmax(Match m, Expr *power, Expr *total)
{
    Expr *term = row_term(&m, total, ADD);
    Expr **exponent = term && same(&m, term, power) ? operands(&m, power, EXP) : NULL;
    Expr **difference = exponent ? operands(&m, exponent[0], SUB) : NULL;
    Expr *x = difference ? row_term(&m, difference[1], MAX) : NULL;
    return x && same(&m, x, difference[0]) ? row_operation(&m, OP_SOFTMAX, (Attributes){0}, difference[0])
                                           : NULL;
}

/* The operand of a square root, which may be written as a power; or NULL. */
static Expr *radicand(Match *m, Expr *e)
{
    Expr *root = peel(m, e);
    absorb(m, e);
    if (root->op == SQRT)
        return root->args[0];
    Expr *base = root->op == SELECT && root->args[0]->op == EQ ? root->args[0]->args[0] : NULL;
    bool is_power = base && base->dtype == e->dtype && root == ex_binary(POW, base, ex_number(e->dtype, 0.5));
    return is_power ? base : NULL;
}

/* If `e` is x - mean x, returns x; else NULL. */
static Expr *uncentred(Match *m, Expr *e)
{
    Match trial = *m;
    Expr **difference = operands(&trial, e, SUB);
    Expr *x = difference ? mean_term(&trial, difference[1]) : NULL;
    if (!x || !same(m, x, difference[0]))
        return NULL;
    *m = trial;
    return difference[0];
}

/* x / sqrt(mean(x x) + epsilon), where x may be centred. */
static Value *match_norm(Match m, Expr *x, Expr *deviation)
{
    Expr *padded = radicand(&m, deviation);
    Expr **sum = padded ? operands(&m, padded, ADD) : NULL;
    Expr *square = sum && is_constant(sum[1]) ? mean_term(&m, sum[0]) : NULL;
    Expr **factors = square ? operands(&m, square, MUL) : NULL;
    if (!factors || !same(&m, factors[0], x) || !same(&m, factors[1], x))
        return NULL;
    Expr *source = uncentred(&m, x);
    Attributes how = {.centred = source != NULL, .epsilon = constant_value(sum[1])};
    return row_operation(&m, OP_NORM, how, source ? source : x);
}

static Value *match_quotient(Match m, Expr *dividend, Expr *divisor)
{
    if (m.shape.rank == 0 || is_number(shape_last(m.shape), 1))
        return NULL;
    Value *found = match_softmax(m, dividend, divisor);
    return found ? found : match_norm(m, dividend, divisor);
}

/* GELU. */

static bool is_rounded(const Expr *e, double value)
{
    double epsilon = e->dtype == F32 ? FLT_EPSILON : DBL_EPSILON;
    return is_constant(e) && fabs(constant_value(e) - value) <= epsilon * value;
}

/* 1 + erf(x / sqrt 2). */
static bool is_gate(Match *m, Expr *e, Expr *x)
{
    Expr **sum = operands(m, e, ADD);
    Expr **argument = sum && is_number(sum[1], 1) ? operands(m, sum[0], ERF) : NULL;
    if (!argument)
        return false;
    Expr *scaled = peel(m, argument[0]);
    absorb(m, argument[0]);
    return (scaled->op == DIV || scaled->op == MUL) &&
           is_rounded(scaled->args[1], scaled->op == DIV ? M_SQRT2 : M_SQRT1_2) &&
           same(m, scaled->args[0], x);
}

/* x, a gate and a half, in any order: two of them are in `pair`. */
static Value *match_gelu(Match m, Expr *single, Expr *pair)
{
    Expr **inner = operands(&m, pair, MUL);
    if (!inner)
        return NULL;
    Expr *factors[] = {single, inner[0], inner[1]};
    for (int half = 0; half < 3; half++) {
        for (int step = 1; step <= 2 && is_number(factors[half], 0.5); step++) {
            Match trial = m;
            Expr *x = factors[(half + step) % 3];
            if (is_gate(&trial, factors[(half + 3 - step) % 3], x)) {
                cursor()->origin = trial.origin;
                return map(m.shape, ex_unary(GELU, x));
            }
        }
    }
    return NULL;
}

static Value *match_product(Match m, Expr *a, Expr *b)
{
    Value *found = match_gelu(m, a, b);
    Expr **reciprocal = found ? NULL : operands(&m, b, DIV);
    return reciprocal && is_number(reciprocal[0], 1) ? match_quotient(m, a, reciprocal[1]) : found;
}

static Value *recognise_map(Node *node, void *unused)
{
    (void)unused;
    if (node->op != OP_MAP)
        return NULL;
    Expr *e = node->fields.at[RESULT].element;
    Match m = {node, node->fields.at[RESULT].shape, node->origin};
    if (!is_float(e->dtype) || (e->op != DIV && e->op != MUL))
        return NULL;
    if (e->op == DIV)
        return match_quotient(m, e->args[0], e->args[1]);
    Value *found = match_product(m, e->args[0], e->args[1]);
    return found ? found : match_product(m, e->args[1], e->args[0]);
}

void recognise_operations(Graph *graph)
{
    rewrite_graph(graph, recognise_map, NULL);
    remove_dead_nodes(graph);
    rewrite_graph(graph, recognise_attention, NULL);
    remove_dead_nodes(graph);
}
