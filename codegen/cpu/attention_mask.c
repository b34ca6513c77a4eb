/* Skipping the keys that a mask hides: the later ones under a causal mask, and the padding of a short sample.
 *
 * No pattern is needed. The score is evaluated for a product of 0, at run time, and a key is hidden where
 * that is so low that its weight must be exactly 0. */
#include "codegen/cpu/attention.h"

/* Masks are minus infinity or the lowest float, and no product makes up for either. */
#define HIDDEN_SCORE (-1e38)

static Expr *without_product(Expr *e)
{
    return ex_replace(e, ex_acc(F32), ex_number(F32, 0));
}

/* Whether the product is only scaled, bounded, shifted or dropped, so that it cannot lift a mask. */
static bool cannot_unmask(const Expr *e)
{
    if (!ex_uses(e, ACC) || e->op == ACC)
        return true;
    switch (e->op) {
    case TANH: return true;
    case MUL:
    case DIV: return is_constant(e->args[1]) && cannot_unmask(e->args[0]);
    case ADD:
    case SUB:
    case MIN:
    case MAX: return cannot_unmask(e->args[0]) && cannot_unmask(e->args[1]);
    case SELECT: return !ex_uses(e->args[0], ACC) && cannot_unmask(e->args[1]) && cannot_unmask(e->args[2]);
    default: return false;
    }
}

bool may_mask_keys(const Node *node)
{
    Field score = node->fields.at[SCORE];
    return depends_on(score.element, shape_last(index_over(score.shape))) && cannot_unmask(score.element) &&
           is_number(without_product(node->fields.at[WEIGHT].element), 0);
}

/* Goes back over the vectors of hidden keys. A query that sees none has weights for all. */
static Expr *end_of_sight(const Attention *a, Expr *query)
{
    Kernel *k = a->k;
    int lanes = a->cpu->lanes;
    Expr *sight = let(k, a->keys), *hidden = let(k, ex_le(ex_index(lanes), a->keys));
    begin_while(k, ex_and(hidden, ex_lt(ex_index(0), sight)));
    Expr *first = let(k, ex_max(ex_plus(sight, -lanes), ex_index(0)));
    Expr *score = without_product(head_element(a, SCORE, query, ex_add(first, lane(lanes))));
    set(k, hidden, across(k, AND, let_vector(k, ex_le(score, ex_number(F32, HIDDEN_SCORE)), lanes)));
    set(k, sight, ex_select(hidden, first, sight));
    end(k);
    return ex_select(hidden, a->keys, sight);
}

/* Adds 0 to `zeros` for a finite vector, and NaN otherwise. */
static void test_finite(Kernel *k, Expr *zeros, Expr *vector)
{
    set(k, zeros, ex_ternary(FMA, vector, ex_number(F32, 0), zeros));
}

/* Even with a weight of 0, an infinite key or value would make the result NaN. */
static Expr *are_finite_from(const Attention *a, Expr *first)
{
    enum { CHAINS = 4 };
    Kernel *k = a->k;
    int lanes = a->cpu->lanes;
    Expr *zeros[CHAINS] = {0}, *depth = shape_last(a->node->fields.at[QUERY].shape);
    for (int i = 0; i < CHAINS; i++)
        zeros[i] = let_vector(k, ex_number(F32, 0), lanes);
    Expr *skipped = ex_floordiv(first, ex_index(lanes)), *last_key = ex_plus(a->keys, -1);
    Expr *vector = ex_add(skipped, begin_for(k, ex_sub(ex_ceildiv(a->keys, ex_index(lanes)), skipped)));
    Expr *round = begin_for(k, ex_ceildiv(depth, ex_index(CHAINS)));
    for (int i = 0; i < CHAINS; i++) {
        Expr *row = ex_min(ex_plus(ex_times(round, CHAINS), i), ex_plus(depth, -1));
        test_finite(k, zeros[i],
                    head_element(a, TILED_KEY, row, ex_add(ex_times(vector, lanes), lane(lanes))));
    }
    end(k);
    Expr *column = begin_for(k, ex_ceildiv(shape_last(a->node->fields.at[VALUES].shape), ex_index(lanes)));
    for (int i = 0; i < lanes; i++) {
        Expr *key = ex_min(ex_plus(ex_times(vector, lanes), i), last_key);
        test_finite(k, zeros[i % CHAINS],
                    head_element(a, TILED_VALUES, key, ex_add(ex_times(column, lanes), lane(lanes))));
    }
    end(k);
    end(k);
    Expr *total = let(k, ex_add(ex_add(zeros[0], zeros[1]), ex_add(zeros[2], zeros[3])));
    return ex_eq(across(k, ADD, total), ex_number(F32, 0));
}

Expr *keys_in_sight(const Attention *a)
{
    Kernel *k = a->k;
    Expr *sight = let(k, ex_index(0)), *query = ex_add(a->first_query, begin_for(k, a->queries));
    set(k, sight, ex_max(sight, end_of_sight(a, query)));
    end(k);
    if (begin_if(k, ex_lt(sight, a->keys))) {
        set(k, sight, ex_select(are_finite_from(a, sight), sight, a->keys));
        end(k);
    }
    return sight;
}
