/* One row times coded weights, as in decoding, where the weights come from memory once and the arithmetic
 * must keep up. The bare codes are summed a group at a time, and zero points and scales are applied to those
 * sums.
 *
 * With a row of floats, a code takes a mask, a conversion and a multiply-add: it is left where it lies in its
 * word, and the row is scaled down to make up for that. With each group of the row rounded to 16 bits, two
 * codes take little more. */
#include "codegen/cpu/kernels.h"
#include "ir/build.h"
#include "ir/index.h"

/* Further fields of the matmul. */
enum {
    CODE_WORDS = RIGHT + 1,
    CODE_BITS,
    GROUP_ZEROS, /* [groups, columns], as are the scales */
    GROUP_SCALES,
    ROW_TERMS,  /* F32 or I16 [rows, groups, length], padded with zeros */
    ROW_TOTALS, /* [rows, groups]: what a zero point is multiplied by */
    ROW_STEPS,  /* [rows, groups]: the unit of both, if the terms are I16 */
};

/* 256 codes of 8 bits, times terms of 16, fit a sum of 32. */
enum { LONGEST_GROUP = 256 };

enum { VECTORS = 4, LINE_WORDS = 16, PREFETCH_WORDS = 1024 };

/* The code at the top of a word reaches the sign bit, so it is shifted down instead. */
static Expr *is_at_top(Expr *shift, int bits)
{
    return ex_eq(shift, ex_integer(shift->dtype, WORD_BITS - bits));
}

/* Preparing. */

static void add_values(Node *matmul, Value *values)
{
    node_add_field(matmul, values->shape, field_of(values).element);
}

static Expr *sum_of_group(ScalarOp combine, Shape shape, Expr *term)
{
    Shape groups = shape_range(shape, 0, 2);
    return ex_load(reduce_terms(combine, groups, TUPLE(shape.at[2]), term), index_over(groups));
}

static void add_scaled_rows(Node *matmul, Field x, int bits)
{
    enum { EXPONENT_BIAS = 127, MANTISSA_BITS = 23 };
    Expr *shift = ex_cast(I32, code_shift(shape_last(index_over(x.shape)), bits));
    Expr *exponent =
        ex_sub(ex_integer(I32, EXPONENT_BIAS), ex_select(is_at_top(shift, bits), ex_integer(I32, 0), shift));
    Expr *factor = ex_bitcast(F32, ex_binary(SHL, exponent, ex_integer(I32, MANTISSA_BITS)));
    add_values(matmul, map(x.shape, ex_mul(x.element, factor)));
    node_add_field(matmul, shape_range(x.shape, 0, 2), sum_of_group(ADD, x.shape, x.element));
}

/* A step that is infinite or NaN passes that on to the results. */
static void add_rounded_rows(Node *matmul, Field x)
{
    Shape groups = shape_range(x.shape, 0, 2);
    Expr *largest = ex_max(sum_of_group(MAX, x.shape, ex_unary(ABS, x.element)), ex_number(F32, 1e-30));
    Expr *steps = ex_mul(x.element, ex_div(ex_number(F32, INT16_MAX), largest));
    Value *terms = map(x.shape, ex_quantize(rounding_to(I16, steps, ex_number(F32, 0))));
    add_values(matmul, terms);
    node_add_field(matmul, groups, sum_of_group(ADD, x.shape, ex_cast(F32, field_of(terms).element)));
    node_add_field(matmul, groups, ex_mul(largest, ex_number(F32, 1.0 / INT16_MAX)));
}

/* [rows, groups, length], with no rows if there are too many. */
static Field rows_in_groups(const Node *matmul, Expr *groups, int64_t length)
{
    Field left = matmul->fields.at[LEFT];
    Expr *rows = element_count(row_axes(matmul));
    Shape shape =
        TUPLE(ex_select(ex_le(rows, ex_index(STREAMED_ROWS)), rows, ex_index(0)), groups, ex_index(length));
    Index at = index_over(shape);
    Expr *channel = ex_add(ex_times(at.at[1], length), at.at[2]);
    Expr *x = field_at(left, shape_append(unflatten(at.at[0], row_axes(matmul)), channel));
    return (Field){shape, ex_guard(ex_lt(channel, shape_last(left.shape)), x, ex_number(F32, 0))};
}

void prepare_to_stream(Node *matmul, CodedWeights weights, bool may_round)
{
    int64_t length = weights.group && weights.group <= LONGEST_GROUP
                         ? weights.group
                         : greatest_common_divisor(weights.group, LONGEST_GROUP);
    if (!weights.bits || length % (WORD_BITS / weights.bits) ||
        fewest_rows(element_count(row_axes(matmul))) > STREAMED_ROWS)
        return;
    Expr *groups = ex_ceildiv(shape_last(matmul->fields.at[LEFT].shape), ex_index(length));
    Shape shape = TUPLE(groups, weights.words.shape.at[1]);
    Index first = shape_with(index_over(shape), 0, ex_times(index_over(shape).at[0], length));
    node_add_field(matmul, weights.words.shape, weights.words.element);
    node_add_field(matmul, NO_AXES, ex_index(weights.bits));
    node_add_field(matmul, shape, ex_at(weights.zero, first));
    node_add_field(matmul, shape, ex_at(weights.scale, first));
    if (may_round)
        add_rounded_rows(matmul, rows_in_groups(matmul, groups, length));
    else
        add_scaled_rows(matmul, rows_in_groups(matmul, groups, length), weights.bits);
}

bool is_streamed(const Node *prepared)
{
    return prepared->op == OP_MATMUL && !multiplies_bytes(prepared) && prepared->fields.count > ROW_TERMS;
}

/* The kernel. */

typedef struct {
    Kernel *k;
    const Field *fields;
    int bits, per_word;
    int64_t length; /* of a group */
    bool rounded;
    int64_t panel_width, task_width; /* in columns */
    Expr *row;
    Columns columns;
    Expr *sums[VECTORS], *parts[VECTORS]; /* of the whole depth, and of one group */
} Stream;

static Expr *column_vector(const Stream *s, int vector)
{
    return ex_add(ex_plus(s->columns.first, (int64_t)vector * s->columns.lanes), lane(s->columns.lanes));
}

static void add_one_code(const Stream *s, Expr **words, int position, Expr *term)
{
    Expr *shift = ex_cast(U32, code_shift(ex_index(position), s->bits)), *x = let(s->k, term);
    Expr *mask = ex_binary(SHL, ex_integer(U32, (1 << s->bits) - 1), shift);
    for (int v = 0; v < s->columns.vectors; v++) {
        Expr *code =
            ex_select(is_at_top(shift, s->bits), ex_binary(SHR, words[v], shift), ex_and(words[v], mask));
        set(s->k, s->parts[v], ex_ternary(FMA, ex_cast(F32, ex_bitcast(I32, code)), x, s->parts[v]));
    }
}

static void add_two_codes(const Stream *s, Expr **words, int position, Expr *term)
{
    Expr *shift = ex_cast(U32, code_shift(ex_index(position), s->bits)), *pair = load_words(s->k, term, 1);
    Expr *mask = ex_integer(U32, ((1 << s->bits) - 1) * INT64_C(0x10001));
    for (int v = 0; v < s->columns.vectors; v++) {
        Expr *codes = ex_bitcast(I32, ex_and(ex_binary(SHR, words[v], shift), mask));
        set(s->k, s->parts[v], dot(s->k, STMT_DOT_HALVES, s->parts[v], codes, pair));
    }
}

/* How far ahead to prefetch, in words. Past the end of a panel, that is in the one that takes its place in
 * the next task. */
static Expr *prefetch_distance(const Stream *s, Expr *group)
{
    int64_t words = s->fields[CODE_WORDS].shape.at[0]->low,
            skipped = words * (s->task_width - s->panel_width);
    int64_t ahead = PREFETCH_WORDS / s->panel_width < words ? PREFETCH_WORDS / s->panel_width : words;
    Expr *is_past = ex_le(ex_index(words - ahead), ex_times(group, s->length / s->per_word));
    return let(s->k, ex_plus(ex_select(is_past, ex_index(skipped), ex_index(0)), ahead * s->panel_width));
}

static void add_word(const Stream *s, Expr *group, Expr *word, Expr *ahead)
{
    Kernel *k = s->k;
    Expr *words[VECTORS] = {0}, *number = ex_add(ex_times(group, s->length / s->per_word), word);
    for (int v = 0; v < s->columns.vectors; v++) {
        Expr *read = lower(k, field_at(s->fields[CODE_WORDS], TUPLE(number, column_vector(s, v))));
        Expr *position = ex_replace(read->args[0], lane(s->columns.lanes), ex_index(0));
        if (v * s->columns.lanes % LINE_WORDS == 0)
            prefetch(k, ex_read(U32, (int)read->id, ex_add(position, ahead)));
        words[v] = let(k, read);
    }
    for (int i = 0; i < s->per_word; i += s->rounded ? 2 : 1) {
        Expr *term =
            field_at(s->fields[ROW_TERMS], TUPLE(s->row, group, ex_plus(ex_times(word, s->per_word), i)));
        (s->rounded ? add_two_codes : add_one_code)(s, words, i, term);
    }
}

static void add_group(Stream *s, Expr *group, int64_t length)
{
    Kernel *k = s->k;
    for (int v = 0; v < s->columns.vectors; v++)
        s->parts[v] = let_vector(k, ex_number(s->rounded ? I32 : F32, 0), s->columns.lanes);
    Expr *ahead = prefetch_distance(s, group);
    add_word(s, group, begin_for(k, ex_ceildiv(ex_index(length), ex_index(s->per_word))), ahead);
    end(k);
    Expr *total = let(k, ex_unary(NEG, field_at(s->fields[ROW_TOTALS], TUPLE(s->row, group))));
    Expr *step =
        s->rounded ? let(k, field_at(s->fields[ROW_STEPS], TUPLE(s->row, group))) : ex_number(F32, 1);
    for (int v = 0; v < s->columns.vectors; v++) {
        Index at = TUPLE(group, column_vector(s, v));
        Expr *centred =
            ex_ternary(FMA, field_at(s->fields[GROUP_ZEROS], at), total, ex_cast(F32, s->parts[v]));
        set(k, s->sums[v],
            ex_ternary(FMA, ex_mul(centred, step), field_at(s->fields[GROUP_SCALES], at), s->sums[v]));
    }
}

static void write_columns(Stream *s, const Node *node)
{
    Kernel *k = s->k;
    int64_t depth = shape_last(s->fields[LEFT].shape)->low;
    for (int v = 0; v < s->columns.vectors; v++)
        s->sums[v] = let_vector(k, ex_number(F32, 0), s->columns.lanes);
    add_group(s, begin_for(k, ex_index(depth / s->length)), s->length);
    end(k);
    if (depth % s->length)
        add_group(s, ex_index(depth / s->length), depth % s->length);
    for (int v = 0; v < s->columns.vectors; v++) {
        begin_mask(k, ex_plus(s->columns.valid, -(int64_t)v * s->columns.lanes));
        store_result(k, node, shape_append(unflatten(s->row, row_axes(node)), column_vector(s, v)),
                     s->sums[v]);
        end(k);
    }
}

Kernel *stream_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("matmul_stream");
    const Field *fields = node->fields.at;
    int bits = (int)fields[CODE_BITS].element->low;
    Stream s = {k,
                fields,
                bits,
                WORD_BITS / bits,
                shape_last(fields[ROW_TERMS].shape)->low,
                node->fields.count > ROW_STEPS};
    Expr *columns = shape_last(fields[RESULT].shape);
    int in_panel = panel_width(cpu, columns) / cpu->lanes, vectors = VECTORS / in_panel * in_panel;
    s.panel_width = (int64_t)in_panel * cpu->lanes;
    s.task_width = (int64_t)vectors * cpu->lanes;
    Shape grid = TUPLE(ex_ceildiv(columns, ex_index(s.task_width)), element_count(row_axes(node)));
    Index task = kernel_tasks(k, grid, ex_times(shape_last(fields[LEFT].shape), INT64_C(2) * VECTORS));
    s.row = task.at[1];
    for (int width = 0; width < 2; width++) {
        if (begin_columns(k, columns, vectors, cpu->lanes, task.at[0], width, &s.columns)) {
            write_columns(&s, node);
            end(k);
        }
    }
    return k;
}
