#include "codegen/transpose.h"

#include "codegen/primitives.h"
#include "ir/index.h"

/* A task covers this many elements of the axis that is read along and of the one that is written along. Both
 * are whole cache lines, and the lines in use fit the first-level cache. */
enum { READ_CHUNK = 32, WRITE_CHUNK = 64 };

typedef struct {
    Kernel *k;
    Index axes; /* the two variables: the one that is read along, and the last */
    Expr *place, *value;
    Exprs crossing; /* the parts of the value that are read along the first */
    int lanes;
} Transposition;

static bool crosses(Expr *e, Index axes)
{
    return !contiguous_reads(e, axes.at[1]) && contiguous_reads(e, axes.at[0]) && depends_on(e, axes.at[1]);
}

/* Finds the largest such parts. Those under a guard must stay there. */
static void find_crossing(Expr *e, Index axes, Table *seen, Exprs *found)
{
    if (!ex_uses(e, READ) || table_get(seen, e))
        return;
    table_put(seen, e, e);
    if (crosses(e, axes) && e->dtype != INDEX)
        PUSH(*found, e);
    else
        for (int i = 0; e->op != GUARD && e->op != READ && i < e->count; i++)
            find_crossing(e->args[i], axes, seen, found);
}

/* Each round swaps the off-diagonal blocks of one size. */
void transpose_vectors(Kernel *k, Expr **vectors, int lanes)
{
    for (int size = 1; size < lanes; size *= 2) {
        Expr *is_second = ex_mod(ex_floordiv(lane(lanes), ex_index(size)), ex_index(2));
        Expr *source = ex_add(lane(lanes), ex_times(is_second, lanes - size));
        for (int i = 0; i < lanes; i++) {
            if (i & size)
                continue;
            Expr *low = vectors[i], *high = vectors[i + size];
            vectors[i] = shuffle_lanes(k, low, high, source);
            vectors[i + size] = shuffle_lanes(k, low, high, ex_plus(source, size));
        }
    }
}

static void write_block(const Transposition *t, Expr *row, Expr *column)
{
    int lanes = t->lanes;
    Expr *values[MAX_LANES] = {0}, *vectors[MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++)
        values[i] = t->value;
    EACH (part, t->crossing) {
        for (int i = 0; i < lanes; i++) {
            Index at = TUPLE(ex_add(row, lane(lanes)), ex_plus(column, i));
            vectors[i] = let_vector(t->k, instantiate(part, t->axes, at), lanes);
        }
        transpose_vectors(t->k, vectors, lanes);
        for (int i = 0; i < lanes; i++)
            values[i] = ex_replace(values[i], part, vectors[i]);
    }
    for (int i = 0; i < lanes; i++) {
        Index at = TUPLE(ex_plus(row, i), ex_add(column, lane(lanes)));
        set(t->k, instantiate(t->place, t->axes, at), instantiate(values[i], t->axes, at));
    }
}

/* What the blocks leave, one element at a time. */
static void write_edge(const Transposition *t, Index first, Shape size)
{
    if (is_number(element_count(size), 0))
        return;
    Index at = begin_nest(t->k, size);
    at = TUPLE(ex_add(first.at[0], at.at[0]), ex_add(first.at[1], at.at[1]));
    set(t->k, instantiate(t->place, t->axes, at), instantiate(t->value, t->axes, at));
    end_nest(t->k, size);
}

static void write_chunk(const Transposition *t, Index first, Shape size)
{
    Expr *lanes = ex_index(t->lanes);
    Shape blocks = TUPLE(ex_floordiv(size.at[0], lanes), ex_floordiv(size.at[1], lanes));
    Index block = begin_nest(t->k, blocks);
    write_block(t, ex_add(first.at[0], ex_mul(block.at[0], lanes)),
                ex_add(first.at[1], ex_mul(block.at[1], lanes)));
    end_nest(t->k, blocks);
    Expr *rows = ex_mul(blocks.at[0], lanes), *columns = ex_mul(blocks.at[1], lanes);
    write_edge(t, TUPLE(first.at[0], ex_add(first.at[1], columns)), TUPLE(rows, ex_mod(size.at[1], lanes)));
    write_edge(t, TUPLE(ex_add(first.at[0], rows), first.at[1]),
               TUPLE(ex_mod(size.at[0], lanes), size.at[1]));
}

static void write_tasks(Transposition t, Index others)
{
    Shape size = extents_of(t.axes), chunk = TUPLE(ex_index(READ_CHUNK), ex_index(WRITE_CHUNK));
    Shape chunks = TUPLE(ex_ceildiv(size.at[0], chunk.at[0]), ex_ceildiv(size.at[1], chunk.at[1]));
    Expr *work = ex_mul(ex_min(size.at[0], chunk.at[0]), ex_min(size.at[1], chunk.at[1]));
    Index task =
        kernel_tasks(t.k, shape_join(extents_of(others), chunks), cost_of(t.value, work, t.lanes / 2));
    Index outer = shape_range(task, 0, others.rank), first = shape_range(task, others.rank, task.rank);
    for (int i = 0; i < 2; i++) {
        first.at[i] = ex_mul(first.at[i], chunk.at[i]);
        size.at[i] = ex_min(ex_sub(size.at[i], first.at[i]), chunk.at[i]);
    }
    t.place = instantiate(t.place, others, outer);
    t.value = instantiate(t.value, others, outer);
    t.crossing.count = 0;
    find_crossing(t.value, t.axes, &(Table){0}, &t.crossing);
    write_chunk(&t, first, size);
}

bool write_transposition(Kernel *k, Index axes, Expr *place, Expr *value, int lanes)
{
    enum { LEAST_LANES = 4 };
    int last = axes.rank - 1;
    for (int axis = last - 1; axis >= 0; axis--) {
        Transposition t = {k, TUPLE(axes.at[axis], axes.at[last]), place, value, .lanes = lanes};
        while (t.lanes > 1 && (t.axes.at[0]->extent->high < t.lanes || t.axes.at[1]->extent->high < t.lanes))
            t.lanes /= 2;
        find_crossing(value, t.axes, &(Table){0}, &t.crossing);
        if (t.crossing.count && t.lanes >= LEAST_LANES) {
            write_tasks(t, shape_remove(shape_range(axes, 0, last), axis));
            return true;
        }
    }
    return false;
}
