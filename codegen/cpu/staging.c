#include "codegen/cpu/staging.h"

#include "ir/quantized.h"

/* A look-up in a codebook is a load too, but of codes that are loaded first. */
static bool needs_decoding(Expr *weight)
{
    return weight->op != LOAD || (largest_load(weight) && largest_load(weight) != weight);
}

bool needs_staging(const Product *product)
{
    return product->bytes.word ? product->bytes.excess.mask != NULL : needs_decoding(product->b);
}

Stage new_stage(Kernel *k, Product *product, int vectors, const Cpu *cpu)
{
    Index terms = all_terms(product);
    Expr *width = ex_index((int64_t)vectors * cpu->lanes);
    Value *panel =
        new_scratch(k, product->bytes.word ? I32 : F32, TUPLE(element_count(extents_of(terms)), width));
    Stage stage = {panel, *product, vectors};
    product->b = ex_load(panel, TUPLE(flatten(terms, extents_of(terms)), ex_mod(product->column, width)));
    return stage;
}

Product without_stage(Product product)
{
    if (product.bytes.excess.mask)
        product.bytes = (Bytes){STMT_DOT_UNSIGNED, product.bytes.word, product.bytes.flips};
    return product;
}

/* Of one vector of a panel. Shared panels may end before the tile does. */
static Expr *first_column(const Stage *stage, Expr *panel, int v, const Cpu *cpu)
{
    Expr *vector = ex_plus(ex_times(panel, stage->vectors), v);
    Expr *columns = extents_of(TUPLE(stage->stored.column)).at[0];
    if (cpu->leader)
        vector = ex_min(vector, ex_plus(ex_ceildiv(columns, ex_index(cpu->lanes)), -1));
    return ex_times(vector, cpu->lanes);
}

static Expr *staged_vector(const Stage *stage, Expr *term, int v, int lanes)
{
    return ex_load(stage->panel, TUPLE(term, ex_plus(lane(lanes), (int64_t)v * lanes)));
}

static void stage_term(Kernel *k, const Stage *stage, Expr *panel, Index term, const Cpu *cpu)
{
    const Product *stored = &stage->stored;
    Index variables = shape_append(all_terms(stored), stored->column);
    Expr *position = flatten(term, extents_of(all_terms(stored)));
    for (int v = 0; v < stage->vectors; v++) {
        Expr *first = first_column(stage, panel, v, cpu);
        Expr *column = stored->bytes.word ? first : ex_add(first, lane(cpu->lanes));
        Expr *b = instantiate(stored->b, variables, shape_append(term, column));
        set(k, staged_vector(stage, position, v, cpu->lanes),
            stored->bytes.word ? load_words(k, b, cpu->lanes) : b);
    }
}

static void take_out_excess(Kernel *k, const Stage *stage, Expr *panel, const Cpu *cpu)
{
    const Bytes *bytes = &stage->stored.bytes;
    for (int v = 0; v < stage->vectors; v++) {
        Expr *entry = begin_excess(k, &stage->stored, first_column(stage, panel, v, cpu));
        Expr *word = let(k, ex_replace(bytes->excess.word, bytes->excess.entry, entry));
        Expr *mask = ex_replace(bytes->excess.mask, bytes->excess.entry, entry);
        Expr *place = staged_vector(stage, word, v, cpu->lanes);
        set(k, place, ex_and(place, ex_not(mask)));
        end(k);
    }
}

/* The last axis is written out eight at a time, so that the shifts that unpack narrow weights are
 * constants. */
void fill_stage(Kernel *k, const Stage *stage, Expr *panel, const Cpu *cpu)
{
    enum { UNROLL = 8 };
    Shape terms = extents_of(all_terms(&stage->stored));
    Index outer = begin_nest(k, shape_range(terms, 0, terms.rank - 1));
    int64_t count = shape_last(terms)->low, whole = count - count % UNROLL;
    if (whole) {
        Expr *round = begin_for(k, ex_index(whole / UNROLL));
        for (int i = 0; i < UNROLL; i++)
            stage_term(k, stage, panel, shape_append(outer, ex_plus(ex_times(round, UNROLL), i)), cpu);
        end(k);
    }
    for (int64_t i = whole; i < count; i++)
        stage_term(k, stage, panel, shape_append(outer, ex_index(i)), cpu);
    end_nest(k, outer);
    if (stage->stored.bytes.word)
        take_out_excess(k, stage, panel, cpu);
}
