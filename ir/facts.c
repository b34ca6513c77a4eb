/* A fact is a lower bound on a sum without a constant term, so one look-up answers a question. */
#include "ir/facts.h"

#include "ir/sum.h"

typedef struct Bound {
    int64_t low;
    const Region *region;
    const struct Bound *earlier;
} Bound;

/* b - a, as sum + offset. The sum is NULL where facts do not apply. */
typedef struct {
    Expr *sum;
    int64_t offset;
} Gap;

static bool is_moderate_size(const Expr *e)
{
    const int64_t limit = INT64_C(1) << 61;
    return e->dtype == INDEX && !e->variables && !ex_uses(e, LOAD) && e->low > -limit && e->high < limit;
}

static Gap gap_between(Expr *a, Expr *b)
{
    if (!is_moderate_size(a) || !is_moderate_size(b))
        return (Gap){0};
    Sum gap = sum_of(ex_sub(b, a));
    if (gap.overflowed || !gap.count)
        return (Gap){0};
    int64_t offset = gap.terms[gap.count - 1].product ? 0 : gap.terms[--gap.count].coefficient;
    return (Gap){sum_expr(&gap), offset};
}

static bool is_around_cursor(const Region *region)
{
    const Region *around = cursor()->region;
    while (around && around != region)
        around = around->parent;
    return around;
}

/* Whether a + margin <= b. */
static bool is_established(Expr *a, Expr *b, int margin)
{
    Gap gap = gap_between(a, b);
    for (const Bound *bound = gap.sum ? table_get(cursor()->facts, gap.sum) : NULL; bound;
         bound = bound->earlier)
        if (bound->low >= margin - gap.offset && is_around_cursor(bound->region))
            return true;
    return false;
}

static void establish(Expr *a, Expr *b, int margin)
{
    Gap gap = gap_between(a, b);
    if (!gap.sum || is_established(a, b, margin))
        return;
    Bound bound = {margin - gap.offset, cursor()->region, table_get(cursor()->facts, gap.sum)};
    table_put(cursor()->facts, gap.sum, duplicate(&bound, 1, sizeof bound));
}

void assume(Expr *condition)
{
    bool denied = condition->op == NOT;
    Expr *claim = denied ? condition->args[0] : condition;
    if (!cursor()->facts || claim->count != 2)
        return;
    Expr *a = claim->args[0], *b = claim->args[1];
    if (claim->op == LT || claim->op == LE) {
        establish(denied ? b : a, denied ? a : b, (claim->op == LT) != denied);
    } else if (claim->op == EQ && !denied) {
        establish(a, b, 0);
        establish(b, a, 0);
    } else if (claim->op == AND && !denied) {
        assume(a);
        assume(b);
    }
}

static Expr *decide(Expr *e, void *unused)
{
    (void)unused;
    if (e->count != 2)
        return e;
    Expr *a = e->args[0], *b = e->args[1];
    switch (e->op) {
    case MIN: return is_established(a, b, 0) ? a : is_established(b, a, 0) ? b : e;
    case MAX: return is_established(b, a, 0) ? a : is_established(a, b, 0) ? b : e;
    case LT: return is_established(a, b, 1) ? ex_bool(true) : is_established(b, a, 0) ? ex_bool(false) : e;
    case LE: return is_established(a, b, 0) ? ex_bool(true) : is_established(b, a, 1) ? ex_bool(false) : e;
    case EQ:
        if (is_established(a, b, 1) || is_established(b, a, 1))
            return ex_bool(false);
        return is_established(a, b, 0) && is_established(b, a, 0) ? ex_bool(true) : e;
    default: return e;
    }
}

Expr *apply_facts(Expr *e)
{
    uint64_t decidable = OP_BIT(MIN) | OP_BIT(MAX) | OP_BIT(LT) | OP_BIT(LE) | OP_BIT(EQ);
    return cursor()->facts ? ex_rewrite(e, decidable, decide, NULL) : e;
}
