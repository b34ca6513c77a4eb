#include "ir/sum.h"

#include <stdlib.h>
#include <string.h>

#include "ir/index.h"

static int compare_products(const Expr *a, const Expr *b)
{
    return a && b ? ex_compare(a, b) : !a - !b; /* the constant term goes last */
}

void sum_add_term(Sum *sum, Term term)
{
    int at = 0;
    while (at < sum->count && compare_products(sum->terms[at].product, term.product) < 0)
        at++;
    Term *slot = &sum->terms[at];
    size_t after = sizeof(Term) * (size_t)(sum->count - at);
    if (at < sum->count && slot->product == term.product) {
        sum->overflowed |= __builtin_add_overflow(slot->coefficient, term.coefficient, &slot->coefficient);
        sum->overflowed |= slot->coefficient == INT64_MIN;
        if (slot->coefficient == 0) {
            memmove(slot, slot + 1, after - sizeof(Term));
            sum->count--;
        }
    } else if (sum->count == MAX_TERMS || term.coefficient == INT64_MIN) {
        sum->overflowed = true;
    } else if (term.coefficient != 0) {
        memmove(slot + 1, slot, after);
        *slot = term;
        sum->count++;
    }
}

void sum_add(Sum *sum, Expr *e, int64_t scale)
{
    for (; e->op == ADD && !sum->overflowed; e = e->args[0])
        sum_add(sum, e->args[1], scale);
    Term term = {1, e};
    if (is_constant(e))
        term = (Term){e->constant.i, NULL};
    else if (e->op == MUL && is_constant(e->args[1]))
        term = (Term){e->args[1]->constant.i, e->args[0]};
    sum->overflowed |= __builtin_mul_overflow(term.coefficient, scale, &term.coefficient);
    if (!sum->overflowed)
        sum_add_term(sum, term);
}

Sum sum_of(Expr *e)
{
    Sum sum = {0};
    sum_add(&sum, e, 1);
    return sum;
}

static void insert_factor(Factors *factors, Expr *atom)
{
    int at = factors->count++;
    for (; at > 0 && ex_compare(factors->at[at - 1], atom) > 0; at--)
        factors->at[at] = factors->at[at - 1];
    factors->at[at] = atom;
}

static bool remove_factor(Factors *factors, const Expr *atom)
{
    for (int i = 0; i < factors->count; i++) {
        if (factors->at[i] == atom) {
            memmove(&factors->at[i], &factors->at[i + 1], sizeof(Expr *) * (size_t)(--factors->count - i));
            return true;
        }
    }
    return false;
}

Factors term_factors(Term term)
{
    Factors factors = {0};
    Expr *e = term.product;
    for (; e && e->op == MUL && factors.count < MAX_FACTORS - 1; e = e->args[0])
        insert_factor(&factors, e->args[1]);
    if (e)
        insert_factor(&factors, e);
    return factors;
}

static Expr *join(ScalarOp op, Expr *a, Expr *b)
{
    return a ? ex_raw(op, INDEX, 2, (Expr *[]){a, b}) : b;
}

static Expr *product_of(const Factors *factors)
{
    Expr *product = NULL;
    for (int i = 0; i < factors->count; i++)
        product = join(MUL, product, factors->at[i]);
    return product;
}

Sum sum_product(const Sum *a, const Sum *b)
{
    Sum sum = {.overflowed = a->overflowed || b->overflowed};
    for (int i = 0; i < a->count * b->count && !sum.overflowed; i++) {
        Term x = a->terms[i / b->count], y = b->terms[i % b->count], term;
        Factors factors = term_factors(x), more = term_factors(y);
        for (int k = 0; k < more.count; k++)
            insert_factor(&factors, more.at[k]);
        term.product = product_of(&factors);
        sum.overflowed = __builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient) ||
                         factors.count >= MAX_FACTORS;
        sum_add_term(&sum, term);
    }
    return sum;
}

Expr *term_expr(Term term)
{
    return term.product && term.coefficient == 1 ? term.product
                                                 : join(MUL, term.product, ex_index(term.coefficient));
}

Expr *sum_expr(const Sum *sum)
{
    if (sum->overflowed)
        return NULL;
    Expr *e = NULL;
    for (int i = 0; i < sum->count; i++)
        e = join(ADD, e, term_expr(sum->terms[i]));
    return e ? e : ex_index(0);
}

int64_t greatest_common_divisor(int64_t x, int64_t y)
{
    return y ? greatest_common_divisor(y, x % y) : llabs(x);
}

Term term_gcd(Term a, Term b)
{
    Factors left = term_factors(a), right = term_factors(b), common = {0};
    for (int i = 0; i < left.count; i++)
        if (remove_factor(&right, left.at[i]))
            insert_factor(&common, left.at[i]);
    return (Term){greatest_common_divisor(a.coefficient, b.coefficient), product_of(&common)};
}

static bool divide_term(Term term, Term divisor, Term *quotient)
{
    if (term.coefficient % divisor.coefficient != 0)
        return false;
    Factors factors = term_factors(term), removed = term_factors(divisor);
    for (int i = 0; i < removed.count; i++)
        if (!remove_factor(&factors, removed.at[i]))
            return false;
    *quotient = (Term){term.coefficient / divisor.coefficient, product_of(&factors)};
    return true;
}

Split sum_split(const Sum *sum, Term divisor)
{
    Sum quotient = {0}, rest = {0};
    for (int i = 0; i < sum->count; i++) {
        Term term = sum->terms[i];
        Sum *part = divide_term(term, divisor, &term) ? &quotient : &rest;
        sum_add_term(part, term);
    }
    return (Split){sum_expr(&quotient), sum_expr(&rest)};
}
