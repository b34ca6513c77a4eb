/* Interning: every expression exists once, and carries a summary of itself. */
#include <assert.h>
#include <string.h>

#include "ir/graph.h"
#include "ir/index.h"
#include "support/table.h"

enum { SIZE_CAP = 1 << 20 };

/* Traversals recurse, so a deeper expression could overflow the stack. */
enum { MAX_DEPTH = 4096 };

_Static_assert(SCALAR_OP_COUNT <= 64, "Expr.uses has a bit for each operation");

typedef struct {
    Table table;
    int symbols;
} Pool;

static _Thread_local Pool *session_pool;

static void forget_pool(void *unused)
{
    (void)unused;
    session_pool = NULL;
}

static Pool *pool(void)
{
    if (!session_pool) {
        defer(forget_pool, NULL);
        session_pool = NEW(Pool);
    }
    return session_pool;
}

/* What tells apart leaves of one kind, free of addresses. */
static int64_t payload(const Expr *e)
{
    switch (e->op) {
    case SYMBOL: return e->symbol->number;
    case LOAD: return e->tensor->number;
    default: return e->id;
    }
}

static uint64_t hash_of(const Expr *e)
{
    uint64_t words[MAX_RANK + 3] = {(uint64_t)e->op << 8 | e->dtype, (uint64_t)payload(e),
                                    e->extent ? e->extent->hash : 0};
    for (int i = 0; i < e->count; i++)
        words[3 + i] = e->args[i]->hash;
    return hash_bytes(words, sizeof(uint64_t) * (size_t)(3 + e->count));
}

static bool same_expr(const void *first, const void *second)
{
    const Expr *a = first, *b = second;
    return a->op == b->op && a->dtype == b->dtype && payload(a) == payload(b) && a->extent == b->extent &&
           a->count == b->count && (a->op != LOCAL || a->lanes == b->lanes) &&
           (!a->count || memcmp(a->args, b->args, sizeof(Expr *) * (size_t)a->count) == 0);
}

static void summarise(Expr *e)
{
    if (e->op == VARIABLE && e->id == LANE)
        e->lanes = (int)e->extent->constant.i;
    else if (e->op != LOCAL)
        e->lanes = 1;
    e->size = e->depth = 1;
    e->uses = OP_BIT(e->op);
    e->variables = e->op == VARIABLE ? UINT64_C(1) << ((uint64_t)e->id % 64) : 0;
    for (int i = 0; i < e->count; i++) {
        const Expr *arg = e->args[i];
        assert(arg->lanes == 1 || e->lanes == 1 || arg->lanes == e->lanes);
        e->lanes = arg->lanes > e->lanes ? arg->lanes : e->lanes;
        e->size = e->size + arg->size < SIZE_CAP ? e->size + arg->size : SIZE_CAP;
        e->depth = arg->depth < e->depth ? e->depth : arg->depth + 1;
        e->uses |= arg->uses;
        e->variables |= arg->variables;
    }
    if (e->depth > MAX_DEPTH)
        fail("it needs an expression that is nested more than %d deep", MAX_DEPTH);
    if (e->dtype == INDEX)
        index_set_bounds(e);
}

Expr *ex_intern(Expr pattern)
{
    pattern.hash = hash_of(&pattern);
    Expr *e = table_find(&pool()->table, pattern.hash, &pattern, same_expr);
    if (e)
        return e;
    e = duplicate(&pattern, 1, sizeof pattern);
    e->args = e->count ? duplicate(e->args, (size_t)e->count, sizeof(Expr *)) : NULL;
    e->visit = 0;
    summarise(e);
    table_store(&pool()->table, e->hash, e, same_expr, e);
    return e;
}

Expr *ex_raw(ScalarOp op, DType dtype, int count, Expr **args)
{
    return ex_intern((Expr){.op = op, .dtype = dtype, .count = count, .args = args});
}

Expr *ex_symbol(const char *name, int64_t low, int64_t high, int64_t likely)
{
    Symbol *symbol = NEW(Symbol);
    *symbol = (Symbol){name, pool()->symbols++, likely < low ? low : likely > high ? high : likely};
    return ex_intern((Expr){.op = SYMBOL, .dtype = INDEX, .symbol = symbol, .low = low, .high = high});
}

#define RETURN_IF_ORDERED(a, b)                                                                              \
    do {                                                                                                     \
        if ((a) != (b))                                                                                      \
            return (a) < (b) ? -1 : 1;                                                                       \
    } while (0)

int ex_compare(const Expr *a, const Expr *b)
{
    if (a == b)
        return 0;
    /* Outer variables first, so that a sum's invariant part is a subexpression of it. */
    RETURN_IF_ORDERED(a->variables, b->variables);
    RETURN_IF_ORDERED(a->op, b->op);
    RETURN_IF_ORDERED(a->dtype, b->dtype);
    RETURN_IF_ORDERED(payload(a), payload(b));
    RETURN_IF_ORDERED(a->lanes, b->lanes);
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i])
            return ex_compare(a->args[i], b->args[i]);
    return ex_compare(a->extent, b->extent);
}
