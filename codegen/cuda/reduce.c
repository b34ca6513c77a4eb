/* Reductions: which way the threads run, and how many share a result. */
#include "codegen/cuda/kernels.h"

enum { TERM, PLACE, VALUE };

/* About as many threads as keep the memory busy. */
enum { ENOUGH_THREADS = MULTIPROCESSORS * 512 };

/* A thread's float sum of more terms than this is kept in double. */
enum { MAX_SINGLE_PRECISION_TERMS = 1024 };

static bool runs_along_terms(Index kept, Index reduced, Expr *term)
{
    enum { SHORTEST = 8 };
    if (kept.rank == 0 || reduced.rank == 0)
        return reduced.rank > 0;
    return likely_value(extent_of(shape_last(reduced))) >= SHORTEST &&
           contiguous_reads(term, shape_last(reduced)) > contiguous_reads(term, shape_last(kept));
}

static int team_size(bool along_terms, int64_t results, int64_t terms)
{
    int team = along_terms ? power_of_two(terms, 1, WARP) : 1;
    while (team < (along_terms ? 512 : WARP) && results < ENOUGH_THREADS / team &&
           terms >= (int64_t)team * (along_terms ? 3 : 10))
        team *= 2;
    return team;
}

/* A small window is written out, so that its positions become constants. */
static int64_t terms_at_once(Expr *own_terms)
{
    enum { WINDOW = 9, USUAL = 4 };
    return own_terms->high > WINDOW ? USUAL : own_terms->high > 1 ? own_terms->high : 1;
}

Kernel *cuda_reduce(const char *name, const Node *reduction, const Node *node, int64_t likely_results,
                    const CudaTarget *target)
{
    Instance *in = new_instance(name);
    Field result = node->fields.at[RESULT], terms = reduction->fields.at[SOURCE];
    Index all = index_over(terms.shape), kept = index_over(result.shape);
    Exprs parts = lower_all(in, EXPRS_OF(terms.element, result_place(node, kept), result.element));
    Index reduced = merge_axes(in->k, shape_range(all, kept.rank, all.rank), parts);
    kept = merge_axes(in->k, kept, parts);

    DType acc = terms.element->dtype;
    bool along = runs_along_terms(kept, reduced, parts.at[TERM]);
    int lanes = target->tuned ? lanes_along(along ? reduced : kept, lanes_of_reads(parts.at[TERM])) : 1;
    Expr *i = count_vectors(in, "i", reduced, along ? lanes : 1, parts);
    Expr *own = count_vectors(in, "result_number", kept, along ? 1 : lanes, parts);
    int team = team_size(along, likely_results / (along ? 1 : lanes), likely_value(extent_of(i)));
    int threads = along ? power_of_two(team, BLOCK, 1024) : team > 1 ? 2 * BLOCK : BLOCK;
    Expr *own_terms = ex_ceildiv(extent_of(i), ex_index(team));
    ScalarOp combine = reduction->attributes.combine;
    DType total = combine == ADD && acc == F32 && own_terms->high > MAX_SINGLE_PRECISION_TERMS ? F64 : acc;

    define_flag(in, "along_terms", along);
    define_constant(in, "team", team);
    define_constant(in, "lanes", lanes);
    define_constant(in, "unroll", terms_at_once(own_terms));
    define_type(in, "Total", total);
    define_size(in, "results", extent_of(own));
    define_size(in, "terms", extent_of(i));
    define_combining(in, combine, acc);
    if (total != acc)
        define_combine(in, combine, total);
    define_vector(in, "term", TUPLE(own, i), parts.at[TERM], lanes);
    define_result(in, TUPLE(own), acc, parts.at[PLACE], parts.at[VALUE], along ? 1 : lanes);
    int shared_totals = along ? threads / WARP : team > 1 ? threads * lanes : 0;
    return finish_instance(in, "reduce", "reduce", ex_ceildiv(extent_of(own), ex_index(threads / team)),
                           threads, shared_totals * dtype_bytes(total));
}

/* Takes a factor that is the same for all lanes out of the vector. */
static Expr *take_scale(Expr **vector)
{
    Expr *e = *vector;
    if (e->op != MUL || e->args[1]->lanes > 1)
        return ex_number(F32, 1);
    *vector = e->args[0];
    return e->args[1];
}

Kernel *cuda_dots(const char *name, const Node *sum, const Node *node, int64_t likely_results)
{
    enum { WEIGHTS = VALUE + 1, TEAMS = 8, SMALLEST_TEAM = 8, LARGEST_TEAM = 64, MOST_IN_FLIGHT = 64 };
    Instance *in = new_instance(name);
    Field result = node->fields.at[RESULT], terms = sum->fields.at[SOURCE];
    Index all = index_over(terms.shape), kept = index_over(result.shape);
    Expr **factors = terms.element->args;
    Exprs parts = lower_all(in, EXPRS_OF(factors[0], result_place(node, kept), result.element, factors[1]));
    Index reduced = merge_axes(in->k, shape_range(all, kept.rank, all.rank), parts);
    int codes = lanes_along(reduced, node->attributes.algorithm);
    Expr *i = count_vectors(in, "i", reduced, codes, parts);
    Expr *own = count_elements(in, "result_number", kept, parts);
    int team = power_of_two(ENOUGH_THREADS / (likely_results + 1), SMALLEST_TEAM,
                            power_of_two(likely_value(extent_of(i)), SMALLEST_TEAM, LARGEST_TEAM));
    int64_t unroll = terms_at_once(ex_ceildiv(extent_of(i), ex_index(team)));

    define_constant(in, "team", team);
    define_constant(in, "lanes", 1);
    define_constant(in, "codes", codes);
    define_constant(in, "unroll", unroll * codes > MOST_IN_FLIGHT ? MOST_IN_FLIGHT / codes : unroll);
    define_type(in, "Total", F32);
    define_size(in, "results", extent_of(own));
    define_size(in, "terms", extent_of(i));
    define_combining(in, ADD, F32);
    define_scalar(in, "scale", TUPLE(own, i), take_scale(&parts.at[WEIGHTS]));
    define_vector(in, "inputs", TUPLE(own, i), parts.at[TERM], codes);
    define_vector(in, "weights", TUPLE(own, i), parts.at[WEIGHTS], codes);
    define_result(in, TUPLE(own), F32, parts.at[PLACE], parts.at[VALUE], 1);
    return finish_instance(in, "reduce dots", "dots", ex_ceildiv(extent_of(own), ex_index(TEAMS)),
                           TEAMS * team, TEAMS * team * (int)sizeof(float));
}
