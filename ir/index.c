/* The canonical form of each operation on indices. */
#include "ir/index.h"

#include "ir/sum.h"

static bool below(Expr *x, Expr *limit)
{
    return provably_nonnegative(x) && is_true(ex_lt(x, limit));
}

static int64_t constant_term(const Sum *sum)
{
    return sum->count && !sum->terms[sum->count - 1].product ? sum->terms[sum->count - 1].coefficient : 0;
}

/* Long division by a sum such as n + 1: returns whether it leaves a rest below the divisor. */
static bool divide_by_sum(Expr *x, Expr *divisor, Split *result)
{
    Sum terms = sum_of(divisor);
    Term leading = terms.terms[0];
    for (int i = 1; i < terms.count; i++)
        if (term_factors(terms.terms[i]).count > term_factors(leading).count)
            leading = terms.terms[i];
    *result = (Split){ex_index(0), x};
    for (int round = 0; round < 4 && !below(result->rest, divisor); round++) {
        Sum rest = sum_of(result->rest);
        if (rest.overflowed)
            return false;
        Expr *digit = sum_split(&rest, leading).quotient;
        *result = (Split){ex_add(result->quotient, digit), ex_sub(result->rest, ex_mul(digit, divisor))};
    }
    return is_number(result->rest, 0) || below(result->rest, divisor);
}

/* (g x + y) / (g d) is x / d if y is below g. */
static Expr *cancel_common_factor(ScalarOp op, const Sum *x, const Sum *divisor)
{
    for (int i = 0; i < x->count; i++) {
        Term common = term_gcd(x->terms[i], divisor->terms[0]);
        Expr *g = term_expr(common);
        if (is_number(g, 1) || g->low < 0)
            continue;
        Split split = sum_split(x, common);
        if (!is_number(split.rest, 0) && !below(split.rest, g))
            continue;
        Expr *reduced = ex_binary(op, split.quotient, sum_split(divisor, common).quotient);
        return op == FLOORDIV ? reduced : ex_add(ex_mul(reduced, g), split.rest);
    }
    return NULL;
}

/* Merges a division with one inside it. */
static Expr *merge_divisions(ScalarOp op, Expr *x, int64_t offset, Expr *divisor)
{
    Expr *inner = ex_plus(x, -offset);
    if (op == FLOORDIV && inner->op == FLOORDIV && inner->args[1]->low >= 0)
        return ex_floordiv(ex_add(inner->args[0], ex_times(inner->args[1], offset)),
                           ex_mul(inner->args[1], divisor));
    if (x->op != MOD || !is_number(ex_mod(x->args[1], divisor), 0))
        return NULL;
    Expr *result = ex_binary(op, x->args[0], divisor);
    return op == MOD ? result : ex_mod(result, ex_floordiv(x->args[1], divisor));
}

/* For a divisor of one term, which divides no term of x. */
static Expr *divide_rest(ScalarOp op, Expr *x, Expr *divisor)
{
    if (is_number(x, 0) || below(x, divisor))
        return op == FLOORDIV ? ex_index(0) : x;
    Sum terms = sum_of(x), divisor_terms = sum_of(divisor);
    Expr *simpler = cancel_common_factor(op, &terms, &divisor_terms);
    if (!simpler)
        simpler = merge_divisions(op, x, constant_term(&terms), divisor);
    return simpler ? simpler : ex_raw(op, INDEX, 2, (Expr *[]){x, divisor});
}

/* Moves whole multiples of a constant divisor from the rest to the quotient. */
static Split carry_constant(Split split, Expr *divisor)
{
    Expr *carry = ex_floordiv(ex_index(split.rest->low), divisor);
    if (carry != ex_floordiv(ex_index(split.rest->high), divisor)) {
        Sum rest = sum_of(split.rest);
        carry = ex_floordiv(ex_index(constant_term(&rest)), divisor);
    }
    return (Split){ex_add(split.quotient, carry), ex_sub(split.rest, ex_mul(carry, divisor))};
}

static Expr *divide(ScalarOp op, Expr *x, Expr *divisor)
{
    Sum terms = sum_of(x), divisor_terms = sum_of(divisor);
    if (terms.overflowed || divisor_terms.overflowed || divisor->high < 1)
        return NULL;
    Split split;
    if (divisor_terms.count > 1)
        return !divide_by_sum(x, divisor, &split) ? NULL : op == FLOORDIV ? split.quotient : split.rest;
    split = sum_split(&terms, divisor_terms.terms[0]);
    if (is_constant(divisor))
        split = carry_constant(split, divisor);
    Expr *rest = divide_rest(op, split.rest, divisor);
    return op == FLOORDIV ? ex_add(split.quotient, rest) : rest;
}

static bool provably_at_most(Expr *a, Expr *b, int64_t gap)
{
    if (a->high <= INT64_MAX - gap && a->high + gap <= b->low)
        return true;
    Sum difference = sum_of(b);
    sum_add(&difference, a, -1);
    sum_add_term(&difference, (Term){-gap, NULL});
    return !difference.overflowed && provably_nonnegative(sum_expr(&difference));
}

static Expr *extremum(ScalarOp op, Expr *a, Expr *b)
{
    if (provably_at_most(a, b, 0))
        return op == MIN ? a : b;
    if (provably_at_most(b, a, 0))
        return op == MIN ? b : a;
    if (a->op == op && is_constant(a->args[1]) && is_constant(b))
        return ex_binary(op, a->args[0], ex_binary(op, a->args[1], b));
    bool in_order = is_constant(b) || ex_compare(a, b) < 0;
    return ex_raw(op, INDEX, 2, (Expr *[]){in_order ? a : b, in_order ? b : a});
}

static Expr *compare(ScalarOp op, Expr *a, Expr *b)
{
    if (op == EQ) {
        if (provably_at_most(a, b, 1) || provably_at_most(b, a, 1))
            return ex_bool(false);
        return provably_at_most(a, b, 0) && provably_at_most(b, a, 0) ? ex_bool(true) : NULL;
    }
    if (provably_at_most(a, b, op == LT))
        return ex_bool(true);
    return provably_at_most(b, a, op == LE) ? ex_bool(false) : NULL;
}

Expr *index_binary(ScalarOp op, Expr *a, Expr *b)
{
    switch (op) {
    case ADD:
    case SUB: {
        Sum sum = sum_of(a);
        sum_add(&sum, b, op == ADD ? 1 : -1);
        return sum_expr(&sum);
    }
    case MUL: {
        Sum left = sum_of(a), right = sum_of(b), product = sum_product(&left, &right);
        return sum_expr(&product);
    }
    case FLOORDIV:
    case MOD: return divide(op, a, b);
    case MIN:
    case MAX: return extremum(op, a, b);
    case EQ:
    case LT:
    case LE: return compare(op, a, b);
    default: return NULL;
    }
}

Expr *index_stride(Expr *e, Expr *variable)
{
    if (!depends_on(e, variable))
        return ex_index(0);
    Sum sum = sum_of(e);
    if (sum.overflowed)
        return NULL;
    Split split = sum_split(&sum, (Term){1, variable});
    return depends_on(split.quotient, variable) || depends_on(split.rest, variable) ? NULL : split.quotient;
}

/* Writes one x % d as x - d (x / d), if that cancels against another term. */
static Expr *recombine_once(Expr *e)
{
    Sum sum = sum_of(e);
    for (int i = 0; i < sum.count && !sum.overflowed; i++) {
        Factors factors = term_factors(sum.terms[i]);
        for (int k = 0; k < factors.count; k++) {
            Expr *digit = factors.at[k];
            if (digit->op != MOD)
                continue;
            Expr *x = digit->args[0], *divisor = digit->args[1];
            Split split = sum_split(&sum, (Term){1, digit});
            Expr *expanded = ex_sub(x, ex_mul(divisor, ex_floordiv(x, divisor)));
            Expr *candidate = ex_add(ex_mul(split.quotient, expanded), split.rest);
            if (candidate->size < e->size)
                return candidate;
        }
    }
    return NULL;
}

Expr *index_recombine(Expr *e)
{
    for (Expr *shorter; ex_uses(e, MOD) && (shorter = recombine_once(e));)
        e = shorter;
    return e;
}
