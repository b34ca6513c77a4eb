/* The kernel of a reduction. Its vectors run along whichever axis is contiguous in memory: the last of the
 * result, as in pooling with channels last, or else the last of those reduced. */
#include "codegen/primitives.h"

/* Vectors are this many registers wide where they can be, so that the additions overlap. */
enum { CHAINS = 4 };

/* A float sum of more terms than this in one chain is done in double. */
enum { MAX_SINGLE_PRECISION_TERMS = 1024 };

typedef struct {
    Kernel *k;
    ScalarOp combine;
    Index kept, reduced;
    Expr *term, *place, *value; /* lowered; `value` is the epilogue */
} Reduction;

static DType accumulator_type(const Reduction *r, int chains)
{
    bool is_long = element_count(extents_of(r->reduced))->high / chains > MAX_SINGLE_PRECISION_TERMS;
    return r->combine == ADD && r->term->dtype == F32 && is_long ? F64 : r->term->dtype;
}

static int widest_vector(Expr *extent, int lanes)
{
    int64_t likely = likely_value(extent);
    int width = lanes > 1 ? lanes * CHAINS : 1;
    while (width > lanes && likely < 8 * (int64_t)width && (likely % width != 0 || likely == 0))
        width /= 2;
    return width;
}

static void accumulate(const Reduction *r, Expr *total, Index kept, Index reduced)
{
    Expr *term = instantiate(r->term, shape_join(r->kept, r->reduced), shape_join(kept, reduced));
    set_padded(r->k, total, ex_binary(r->combine, total, ex_cast(total->dtype, term)));
}

static void store(const Reduction *r, Index kept, Expr *total)
{
    Expr *value = instantiate(r->value, r->kept, kept);
    set(r->k, instantiate(r->place, r->kept, kept),
        ex_replace(value, ex_acc(r->term->dtype), ex_cast(r->term->dtype, total)));
}

static void vectors_of_results(const Reduction *r, int lanes)
{
    Kernel *k = r->k;
    Shape shape = extents_of(r->kept), terms = extents_of(r->reduced);
    Expr *length = shape_last(shape);
    int width = widest_vector(length, lanes), chunk = 8 * width;
    Expr *work = ex_mul(element_count(terms), ex_min(length, ex_index(chunk)));
    Index task = kernel_tasks(k, shape_with(shape, shape.rank - 1, ex_ceildiv(length, ex_index(chunk))),
                              cost_of(r->term, work, lanes));
    Expr *first = ex_times(shape_last(task), chunk);
    for (Strip s = strip(ex_min(ex_sub(length, first), ex_index(chunk)), width); next_strip(k, &s);) {
        Index kept = shape_with(task, task.rank - 1, ex_add(first, s.position));
        Expr *total = let_vector(k, ex_identity(r->combine, accumulator_type(r, 1)), width);
        accumulate(r, total, kept, begin_nest(k, terms));
        end_nest(k, terms);
        store(r, kept, total);
    }
}

static void vectors_of_terms(const Reduction *r, int lanes)
{
    Kernel *k = r->k;
    Shape terms = extents_of(r->reduced), rows = shape_range(terms, 0, terms.rank - 1);
    int width = widest_vector(shape_last(terms), lanes);
    Index kept = kernel_tasks(k, extents_of(r->kept), cost_of(r->term, element_count(terms), lanes));
    Expr *total = let_vector(k, ex_identity(r->combine, accumulator_type(r, width)), width);
    Index row = begin_nest(k, rows);
    for (Strip s = strip(shape_last(terms), width); next_strip(k, &s);)
        accumulate(r, total, kept, shape_append(row, s.position));
    end_nest(k, rows);
    store(r, kept, across(k, r->combine, total));
}

static bool prefers_results(const Reduction *r, int lanes)
{
    if (r->kept.rank == 0 || lanes == 1)
        return false;
    Expr *result = shape_last(r->kept), *term = shape_last(r->reduced);
    if (is_constant(term) || likely_value(term->extent) < lanes)
        return true;
    return contiguous_reads(r->term, result) > contiguous_reads(r->term, term);
}

Kernel *reduce_kernel(const Node *node, int lanes)
{
    Kernel *k = kernel_new("reduce");
    Field result = node->fields.at[RESULT], term = node->fields.at[SOURCE];
    Index all = index_over(term.shape), kept = index_over(result.shape);
    Exprs exprs = EXPRS_OF(term.element, result_place(node, kept), result.element);
    for (int i = 0; i < exprs.count; i++)
        exprs.at[i] = lower(k, exprs.at[i]);
    Reduction r = {k, node->attributes.combine};
    r.reduced = merge_axes(k, shape_range(all, kept.rank, all.rank), exprs);
    r.kept = merge_axes(k, kept, exprs);
    if (r.reduced.rank == 0)
        r.reduced = TUPLE(ex_index(0));
    r.term = exprs.at[0];
    r.place = exprs.at[1];
    r.value = exprs.at[2];
    if (prefers_results(&r, lanes))
        vectors_of_results(&r, lanes);
    else
        vectors_of_terms(&r, lanes);
    return k;
}
