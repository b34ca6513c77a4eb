/* What can be proved about the value of an index: numeric bounds, and beyond them a small search that also
 * knows that a variable stays below its extent. A divisor is taken to be positive. */
#include "ir/index.h"
#include "ir/sum.h"

__extension__ typedef __int128 Wide;

typedef struct {
    Wide low, high;
} Bounds;

static const Bounds unbounded = {INT64_MIN, INT64_MAX};

static Wide lesser(Wide a, Wide b)
{
    return a < b ? a : b;
}

static Wide greater(Wide a, Wide b)
{
    return a > b ? a : b;
}

static Bounds spanning(Wide a, Wide b, Wide c, Wide d)
{
    return (Bounds){lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d))};
}

static Wide floor_quotient(Wide a, Wide b)
{
    return a / b - (a % b < 0);
}

static Bounds binary_bounds(ScalarOp op, Bounds a, Bounds b)
{
    Wide least = greater(b.low, 1), most = greater(b.high, 1); /* as a divisor */
    switch (op) {
    case ADD: return (Bounds){a.low + b.low, a.high + b.high};
    case SUB: return (Bounds){a.low - b.high, a.high - b.low};
    case MUL: return spanning(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
    case MIN: return (Bounds){lesser(a.low, b.low), lesser(a.high, b.high)};
    case MAX: return (Bounds){greater(a.low, b.low), greater(a.high, b.high)};
    case MOD: return (Bounds){0, a.low >= 0 ? lesser(a.high, most - 1) : most - 1};
    case FLOORDIV:
        return spanning(floor_quotient(a.low, least), floor_quotient(a.low, most),
                        floor_quotient(a.high, least), floor_quotient(a.high, most));
    default: return unbounded;
    }
}

static Bounds bounds_of(const Expr *e)
{
    return (Bounds){e->low, e->high};
}

static Bounds derive_bounds(const Expr *e)
{
    switch (e->op) {
    case CONSTANT: return (Bounds){e->constant.i, e->constant.i};
    case SYMBOL: return bounds_of(e);
    case VARIABLE: return (Bounds){0, greater(e->extent->high, 1) - 1};
    case SELECT:
    case GUARD: return spanning(e->args[1]->low, e->args[1]->high, e->args[2]->low, e->args[2]->high);
    case CAST: {
        DType from = e->args[0]->dtype;
        return is_float(from) || from == U64 ? unbounded : (Bounds){dtype_min(from), dtype_max(from)};
    }
    default:
        return e->count == 2 ? binary_bounds(e->op, bounds_of(e->args[0]), bounds_of(e->args[1])) : unbounded;
    }
}

void index_set_bounds(Expr *e)
{
    Bounds bounds = derive_bounds(e);
    e->low = (int64_t)greater(lesser(bounds.low, INT64_MAX), INT64_MIN);
    e->high = (int64_t)greater(lesser(bounds.high, INT64_MAX), INT64_MIN);
}

/* The search writes the index as scale * atom + rest, and replaces the atom with its worst case. */
typedef struct {
    Expr *scale, *atom, *rest;
    bool rising; /* the scale is not negative, so the worst case is the atom's least value */
} Linear;

static bool prove(Expr *e, int *budget);

static bool prove_with(Linear e, Expr *atom, int *budget)
{
    Wide term = (Wide)e.scale->low * atom->low; /* as constants these would wrap */
    if (is_constant(e.scale) && is_constant(atom) && (is_constant(e.rest) || term != (int64_t)term))
        return e.rest->low > INT64_MIN && term + e.rest->low >= 0;
    return prove(ex_add(ex_mul(e.scale, atom), e.rest), budget);
}

static bool prove_quotient(Linear e, int *budget)
{
    Expr *x = e.atom->args[0], *divisor = e.atom->args[1];
    /* x / d >= n exactly when x >= n d, and x / d <= n when x < (n + 1) d. */
    if (is_number(e.scale, 1))
        return prove(ex_add(x, ex_mul(e.rest, divisor)), budget);
    if (is_number(e.scale, -1))
        return prove(ex_sub(ex_mul(ex_plus(e.rest, 1), divisor), ex_plus(x, 1)), budget);
    Expr *numerator = e.rising ? ex_plus(ex_sub(x, divisor), 1) : x;
    return prove(ex_add(ex_mul(e.scale, numerator), ex_mul(e.rest, divisor)), budget);
}

static bool prove_linear(Linear e, int *budget)
{
    Expr *atom = e.atom;
    switch (atom->op) {
    case VARIABLE: return prove_with(e, e.rising ? ex_index(0) : ex_plus(atom->extent, -1), budget);
    case MOD: return prove_with(e, e.rising ? ex_index(0) : ex_plus(atom->args[1], -1), budget);
    case FLOORDIV:
        return prove_quotient(e, budget) ||
               (e.rising && atom->low >= 0 && prove_with(e, ex_index(0), budget));
    case SELECT: return prove_with(e, atom->args[1], budget) && prove_with(e, atom->args[2], budget);
    case MIN:
    case MAX:
        if (e.rising == (atom->op == MIN))
            return prove_with(e, atom->args[0], budget) && prove_with(e, atom->args[1], budget);
        return prove_with(e, atom->args[1], budget) || prove_with(e, atom->args[0], budget);
    default: return prove_with(e, ex_index(e.rising ? atom->low : atom->high), budget);
    }
}

/* Atoms that hold others go first, so that what is inside them can cancel. */
static bool goes_before(const Expr *a, const Expr *b)
{
    if (!a->variables != !b->variables)
        return a->variables;
    return a->size > b->size;
}

static Expr *choose_atom(const Sum *sum)
{
    Expr *best = NULL;
    for (int i = 0; i < sum->count; i++) {
        Factors factors = term_factors(sum->terms[i]);
        for (int k = 0; k < factors.count; k++)
            if (!best || goes_before(factors.at[k], best))
                best = factors.at[k];
    }
    return best;
}

static bool prove(Expr *e, int *budget)
{
    if (e->low >= 0)
        return true;
    if (e->high < 0 || --*budget < 0)
        return false;
    Sum sum = sum_of(e);
    Expr *atom = sum.overflowed ? NULL : choose_atom(&sum);
    /* Bounds are clamped to 64 bits, so sums of unbounded atoms would prove anything. */
    if (!atom || (atom->count < 2 && atom->op != VARIABLE && (atom->low == INT64_MIN || sum.count == 1)))
        return false;
    Split split = sum_split(&sum, (Term){1, atom});
    Linear linear = {split.quotient, atom, split.rest, prove(split.quotient, budget)};
    return (linear.rising || prove(ex_times(split.quotient, -1), budget)) && prove_linear(linear, budget);
}

bool provably_nonnegative(Expr *e)
{
    int budget = 48;
    return prove(e, &budget);
}
