/* Traversals of expressions. Each stamps what it has seen with a number of its own. One that runs inside
 * another overwrites stamps, which makes the outer one repeat a little work but never go wrong. */
#include <assert.h>

#include "ir/shape.h"

static uint64_t new_stamp(void)
{
    static _Thread_local uint64_t stamps;
    return ++stamps;
}

Expr *ex_rebuild(Expr *e, Expr **args)
{
    bool changed = false;
    for (int i = 0; i < e->count; i++)
        changed |= args[i] != e->args[i];
    if (!changed)
        return e;
    Expr pattern = *e;
    pattern.args = args;
    switch (e->op) {
    case LOAD: return ex_load(e->tensor, load_index(&pattern));
    case READ: return ex_intern(pattern);
    case CAST: return ex_cast(e->dtype, args[0]);
    case BITCAST: return ex_bitcast(e->dtype, args[0]);
    default: break;
    }
    if (e->count == 1)
        return ex_unary(e->op, args[0]);
    return e->count == 2 ? ex_binary(e->op, args[0], args[1]) : ex_ternary(e->op, args[0], args[1], args[2]);
}

typedef struct {
    uint64_t stamp, ops;
    ExprRule *before; /* returns a replacement, or NULL to go on */
    ExprRule *after;
    void *context;
} Rewrite;

static Expr *rewrite(const Rewrite *how, Expr *e)
{
    if (!(e->uses & how->ops))
        return e;
    if (e->visit == how->stamp)
        return e->memo;
    Expr *result = how->before ? how->before(e, how->context) : NULL;
    if (!result) {
        Expr *args[MAX_RANK];
        for (int i = 0; i < e->count; i++)
            args[i] = rewrite(how, e->args[i]);
        result = ex_rebuild(e, args);
        /* Where simplifying chose one of the operands, the rule has seen it already. */
        bool seen = false;
        for (int i = 0; i < e->count; i++)
            seen |= result == args[i];
        if (how->after && !seen)
            result = how->after(result, how->context);
    }
    e->visit = how->stamp;
    e->memo = result;
    return result;
}

Expr *ex_rewrite(Expr *e, uint64_t ops, ExprRule *rule, void *context)
{
    return rewrite(&(Rewrite){.stamp = new_stamp(), .ops = ops, .after = rule, .context = context}, e);
}

static Expr *replace_from_top(Expr *e, uint64_t ops, ExprRule *rule, void *context)
{
    return rewrite(&(Rewrite){.stamp = new_stamp(), .ops = ops, .before = rule, .context = context}, e);
}

typedef struct {
    int count;
    Expr *const *from, *const *to;
} Substitution;

static Expr *substitute_listed(Expr *e, void *context)
{
    const Substitution *substitution = context;
    if (is_constant(e))
        return e; /* a variable of extent 1 is the constant 0, but not every 0 is that variable */
    for (int i = 0; i < substitution->count; i++)
        if (substitution->from[i] == e)
            return substitution->to[i];
    return NULL;
}

Expr *ex_substitute(Expr *e, int count, Expr *const *from, Expr *const *to)
{
    uint64_t ops = 0;
    for (int i = 0; i < count; i++)
        ops |= OP_BIT(from[i]->op);
    Substitution substitution = {count, from, to};
    return replace_from_top(e, ops, substitute_listed, &substitution);
}

Expr *ex_replace(Expr *e, Expr *from, Expr *to)
{
    return ex_substitute(e, 1, &from, &to);
}

static Expr *substitute_axis(Expr *e, void *context)
{
    const Index *index = context;
    return e->op == VARIABLE && e->id >= 0 && e->id < index->rank ? index->at[e->id] : NULL;
}

Expr *ex_at(Expr *e, Index index)
{
    return replace_from_top(e, OP_BIT(VARIABLE), substitute_axis, &index);
}

static Expr *substitute_likely(Expr *e, void *unused)
{
    (void)unused;
    if (is_constant(e))
        return e;
    if (e->op == SYMBOL)
        return ex_index(e->symbol->likely);
    return e->count == 0 || e->op == LOAD || e->op == READ ? ex_integer(e->dtype, 0) : NULL;
}

int64_t likely_value(Expr *e)
{
    Expr *value = replace_from_top(e, ALL_OPS, substitute_likely, NULL);
    assert(is_constant(value));
    return value->constant.i;
}

/* Whether this is the first time that a traversal meets `e`. */
static bool first_visit(Expr *e, uint64_t stamp)
{
    bool first = e->visit != stamp;
    e->visit = stamp;
    return first;
}

static void collect(Expr *e, ScalarOp op, Exprs *found, uint64_t stamp)
{
    if (!ex_uses(e, op) || !first_visit(e, stamp))
        return;
    for (int i = 0; i < e->count; i++)
        collect(e->args[i], op, found, stamp);
    if (e->op == op)
        PUSH(*found, e);
}

void ex_collect(Expr *e, ScalarOp op, Exprs *found)
{
    uint64_t stamp = new_stamp();
    EACH (known, *found)
        known->visit = stamp;
    collect(e, op, found, stamp);
}

Exprs ex_find(Expr *e, ScalarOp op)
{
    Exprs found = {0};
    collect(e, op, &found, new_stamp());
    return found;
}

static bool reaches(Expr *e, const Expr *target, uint64_t stamp)
{
    if (e == target)
        return true;
    if ((target->variables & ~e->variables) || (target->uses & ~e->uses) || !first_visit(e, stamp))
        return false;
    for (int i = 0; i < e->count; i++)
        if (reaches(e->args[i], target, stamp))
            return true;
    return false;
}

bool depends_on(Expr *e, const Expr *variable)
{
    return !is_constant(variable) && reaches(e, variable, new_stamp());
}

static int cost(Expr *e, uint64_t stamp)
{
    if (!first_visit(e, stamp))
        return 0;
    bool on_data = e->dtype != INDEX && e->count > 0 && e->args[0]->dtype != INDEX;
    int total = on_data || e->op == LOAD ? scalar_ops[e->op].cost : 0;
    for (int i = 0; i < e->count; i++)
        total += cost(e->args[i], stamp);
    return total;
}

int ex_cost(Expr *e)
{
    return cost(e, new_stamp());
}
