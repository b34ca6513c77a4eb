/* One row times quantized weights, as in decoding, where the weights come from memory once and the arithmetic
 * must keep up. A weight takes three instructions: a mask, a conversion and a multiply-add. Its code is left
 * where it lies in its word, and the row is scaled down to make up for that. Zero points and scales are
 * applied to each group's sum. */
#include "codegen/cpu/kernels.h"

enum { WORD_BITS = 32, LINE_WORDS = 16, PREFETCH_WORDS = 256, VECTORS = 4 };

typedef struct {
    Kernel *k;
    const Field *fields;
    int bits, per_word;
    int64_t length; /* of a group */
    Value *row;     /* scaled, and padded to whole groups */
    Value *totals;  /* of the true row, for each group */
    Columns columns;
    Expr *sums[VECTORS];
} Stream;

/* The last code of a word reaches the sign bit, so it is shifted down instead. */
static Expr *code_in(const Stream *s, Expr *word, int position)
{
    int shift = position * s->bits;
    Expr *mask = ex_integer(U32, ((INT64_C(1) << s->bits) - 1) << shift);
    word = position == s->per_word - 1 ? ex_binary(SHR, word, ex_integer(U32, shift)) : ex_and(word, mask);
    return ex_cast(F32, ex_bitcast(I32, word));
}

static Expr *row_factor(const Stream *s, Expr *channel)
{
    enum { EXPONENT_BIAS = 127, MANTISSA_BITS = 23 };
    Expr *position = ex_cast(I32, ex_mod(channel, ex_index(s->per_word)));
    Expr *shift = ex_select(ex_eq(position, ex_integer(I32, s->per_word - 1)), ex_integer(I32, 0),
                            ex_times(position, s->bits));
    Expr *exponent = ex_sub(ex_integer(I32, EXPONENT_BIAS), shift);
    return ex_bitcast(F32, ex_binary(SHL, exponent, ex_integer(I32, MANTISSA_BITS)));
}

static void copy_group(const Stream *s, Index row, Expr *group, int64_t length, int lanes)
{
    Kernel *k = s->k;
    Expr *first = ex_times(group, s->length), *total = let_vector(k, ex_number(F32, 0), lanes);
    for (Strip at = strip(ex_index(length), lanes); next_strip(k, &at);) {
        Expr *channel = ex_add(first, at.position);
        Expr *x = let_vector(k, field_at(s->fields[LEFT], shape_append(row, channel)), lanes);
        set(k, total, ex_add(total, x));
        set(k, ex_load(s->row, TUPLE(channel)), ex_mul(x, row_factor(s, channel)));
    }
    for (int64_t spare = length; spare % s->per_word; spare++)
        set(k, ex_load(s->row, TUPLE(ex_plus(first, spare))), ex_number(F32, 0));
    set(k, ex_load(s->totals, TUPLE(group)), across(k, ADD, total));
}

static Expr *column_vector(const Stream *s, int vector)
{
    return ex_add(ex_plus(s->columns.first, (int64_t)vector * s->columns.lanes), lane(s->columns.lanes));
}

static void add_word(const Stream *s, Expr *word, Expr **parts)
{
    Kernel *k = s->k;
    Expr *words[VECTORS] = {0};
    for (int v = 0; v < s->columns.vectors; v++)
        words[v] = let(k, field_at(s->fields[CODE_WORDS], TUPLE(word, column_vector(s, v))));
    for (int v = 0; v < s->columns.vectors; v += LINE_WORDS / s->columns.lanes) {
        Expr *first = ex_replace(column_vector(s, v), lane(s->columns.lanes), ex_index(0));
        Expr *read = lower(k, field_at(s->fields[CODE_WORDS], TUPLE(word, first)));
        prefetch(k, ex_read(U32, (int)read->id, ex_plus(read->args[0], PREFETCH_WORDS)));
    }
    for (int i = 0; i < s->per_word; i++) {
        Expr *x = let(k, ex_load(s->row, TUPLE(ex_plus(ex_times(word, s->per_word), i))));
        for (int v = 0; v < s->columns.vectors; v++)
            set(k, parts[v], ex_ternary(FMA, code_in(s, words[v], i), x, parts[v]));
    }
}

static void add_group(const Stream *s, Expr *group, int64_t length)
{
    Kernel *k = s->k;
    Expr *parts[VECTORS] = {0};
    for (int v = 0; v < s->columns.vectors; v++)
        parts[v] = let_vector(k, ex_number(F32, 0), s->columns.lanes);
    Expr *word = begin_for(k, ex_ceildiv(ex_index(length), ex_index(s->per_word)));
    add_word(s, ex_add(ex_times(group, s->length / s->per_word), word), parts);
    end(k);
    Expr *total = let(k, ex_unary(NEG, ex_load(s->totals, TUPLE(group))));
    for (int v = 0; v < s->columns.vectors; v++) {
        Index at = TUPLE(group, column_vector(s, v));
        Expr *centred = ex_ternary(FMA, field_at(s->fields[GROUP_ZEROS], at), total, parts[v]);
        set(k, s->sums[v], ex_ternary(FMA, centred, field_at(s->fields[GROUP_SCALES], at), s->sums[v]));
    }
}

static void write_columns(Stream *s, const Node *node, Index row, int64_t depth)
{
    Kernel *k = s->k;
    for (int v = 0; v < s->columns.vectors; v++)
        s->sums[v] = let_vector(k, ex_number(F32, 0), s->columns.lanes);
    add_group(s, begin_for(k, ex_index(depth / s->length)), s->length);
    end(k);
    if (depth % s->length)
        add_group(s, ex_index(depth / s->length), depth % s->length);
    for (int v = 0; v < s->columns.vectors; v++) {
        begin_mask(k, ex_plus(s->columns.valid, -(int64_t)v * s->columns.lanes));
        store_result(k, node, shape_append(row, column_vector(s, v)), s->sums[v]);
        end(k);
    }
}

Kernel *stream_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("matmul_stream");
    const Field *fields = node->fields.at;
    int bits = (int)fields[CODE_BITS].element->low;
    Stream s = {k, fields, bits, WORD_BITS / bits, fields[GROUP_LENGTH].element->low};
    Expr *columns = shape_last(fields[RESULT].shape), *groups = fields[GROUP_SCALES].shape.at[0];
    int64_t depth = shape_last(fields[LEFT].shape)->low;
    int in_panel = choose_tile(cpu, columns).vectors, vectors = VECTORS / in_panel * in_panel;
    Expr *across = ex_ceildiv(columns, ex_index((int64_t)vectors * cpu->lanes));
    Index task = kernel_tasks(k, shape_insert(row_axes(node), 0, across), ex_index(3 * depth * VECTORS));
    Index row = shape_remove(task, 0);
    s.row = new_scratch(k, F32, TUPLE(ex_times(groups, s.length)));
    s.totals = new_scratch(k, F32, TUPLE(groups));
    copy_group(&s, row, begin_for(k, ex_index(depth / s.length)), s.length, cpu->lanes);
    end(k);
    if (depth % s.length)
        copy_group(&s, row, ex_index(depth / s.length), depth % s.length, cpu->lanes);
    for (int width = 0; width < 2; width++) {
        if (begin_columns(k, columns, vectors, cpu->lanes, task.at[0], width, &s.columns)) {
            write_columns(&s, node, row, depth);
            end(k);
        }
    }
    return k;
}
