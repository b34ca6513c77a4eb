/* The kernels of a coded matmul. With one row, as in decoding, the weights come from memory once, and the
 * arithmetic must keep up. With more, each code that is unpacked serves a tile of them. */
#include "codegen/cpu/coded.h"
#include "codegen/cpu/kernels.h"

enum { MOST_VECTORS = 4, MOST_HEIGHT = 6, BLOCK_TILES = 32 };
enum { LINE_WORDS = 16, PREFETCH_WORDS = 1024 };

typedef struct {
    Kernel *k;
    const Node *node;
    const Field *fields;
    int bits, per_word;
    int64_t length; /* of a group */
    bool in_integers;
    int64_t panel_width, task_width; /* in columns */
    Rows rows;
    Columns columns;
    Value *sums;                            /* of the whole depth, in scratch */
    Expr *parts[MOST_HEIGHT][MOST_VECTORS]; /* of one group, in registers */
} CodedTile;

static Expr *within_tile(const CodedTile *t, int vector)
{
    return ex_plus(lane(t->columns.lanes), (int64_t)vector * t->columns.lanes);
}

static Expr *column_vector(const CodedTile *t, int vector)
{
    return ex_add(t->columns.first, within_tile(t, vector));
}

static Expr *sum_at(const CodedTile *t, int row, int vector)
{
    return ex_load(t->sums, TUPLE(ex_index(row), within_tile(t, vector)));
}

/* One code as a float, or it and the next as the halves of a word. */
static Expr *unpack(const CodedTile *t, Expr *word, int position)
{
    Expr *shift = ex_cast(U32, code_shift(ex_index(position), t->bits)), *low = ex_binary(SHR, word, shift);
    Expr *mask = ex_integer(U32, UINT32_MAX >> (WORD_BITS - t->bits));
    if (t->in_integers)
        return ex_bitcast(I32, ex_and(low, ex_times(mask, 0x10001)));
    Expr *code = ex_select(is_at_top(shift, t->bits), low, ex_and(word, ex_binary(SHL, mask, shift)));
    return ex_cast(F32, ex_bitcast(I32, code));
}

static void add_step(const CodedTile *t, Expr **codes, Expr *group, Expr *channel)
{
    Kernel *k = t->k;
    for (int r = 0; r < t->rows.count; r++) {
        Expr *term = field_at(t->fields[ROW_TERMS], TUPLE(t->rows.at[r], group, channel));
        term = t->in_integers ? load_words(k, term, 1) : let(k, term);
        for (int v = 0; v < t->columns.vectors; v++) {
            Expr *part = t->parts[r][v];
            set(k, part,
                t->in_integers ? dot(k, STMT_DOT_HALVES, part, codes[v], term)
                               : ex_ternary(FMA, codes[v], term, part));
        }
    }
}

/* How far ahead to prefetch, in words. Past the end of a panel, that is in the one that takes its place in
 * the next task. */
static Expr *prefetch_distance(const CodedTile *t, Expr *group)
{
    int64_t words = t->fields[CODE_WORDS].shape.at[0]->low, ahead = PREFETCH_WORDS / t->panel_width;
    ahead = ahead < words ? ahead : words;
    Expr *is_past = ex_le(ex_index(words - ahead), ex_times(group, t->length / t->per_word));
    Expr *skipped = ex_select(is_past, ex_index(words * (t->task_width - t->panel_width)), ex_index(0));
    return let(t->k, ex_plus(skipped, ahead * t->panel_width));
}

static void add_word(const CodedTile *t, Expr *group, Expr *word, Expr *ahead)
{
    Kernel *k = t->k;
    Expr *words[MOST_VECTORS] = {0}, *codes[MOST_VECTORS] = {0};
    Expr *number = ex_add(ex_times(group, t->length / t->per_word), word);
    for (int v = 0; v < t->columns.vectors; v++) {
        Expr *read = lower(k, field_at(t->fields[CODE_WORDS], TUPLE(number, column_vector(t, v))));
        Expr *position = ex_replace(read->args[0], lane(t->columns.lanes), ex_index(0));
        if (v * t->columns.lanes % LINE_WORDS == 0)
            prefetch(k, ex_read(U32, (int)read->id, ex_add(position, ahead)));
        words[v] = let(k, read);
    }
    for (int i = 0; i < t->per_word; i += t->in_integers ? 2 : 1) {
        for (int v = 0; v < t->columns.vectors; v++)
            codes[v] = let(k, unpack(t, words[v], i));
        add_step(t, codes, group, ex_plus(ex_times(word, t->per_word), i));
    }
}

static void scale_parts(const CodedTile *t, Expr *group)
{
    Kernel *k = t->k;
    for (int v = 0; v < t->columns.vectors; v++) {
        Index at = TUPLE(group, column_vector(t, v));
        Expr *zero = let(k, ex_unary(NEG, field_at(t->fields[GROUP_ZEROS], at)));
        Expr *scale = let(k, field_at(t->fields[GROUP_SCALES], at));
        for (int r = 0; r < t->rows.count; r++) {
            Index row = TUPLE(t->rows.at[r], group);
            Expr *part =
                ex_ternary(FMA, zero, field_at(t->fields[ROW_TOTALS], row), ex_cast(F32, t->parts[r][v]));
            part = t->in_integers ? ex_mul(part, field_at(t->fields[ROW_STEPS], row)) : part;
            set(k, sum_at(t, r, v), ex_ternary(FMA, part, scale, sum_at(t, r, v)));
        }
    }
}

static void add_group(CodedTile *t, Expr *group, int64_t length)
{
    for (int r = 0; r < t->rows.count; r++)
        for (int v = 0; v < t->columns.vectors; v++)
            t->parts[r][v] = let_vector(t->k, ex_number(t->in_integers ? I32 : F32, 0), t->columns.lanes);
    Expr *ahead = prefetch_distance(t, group);
    add_word(t, group, begin_for(t->k, ex_ceildiv(ex_index(length), ex_index(t->per_word))), ahead);
    end(t->k);
    scale_parts(t, group);
}

/* All values come before any store, as in the tile of floats. */
static void store_vector(const CodedTile *t, int vector)
{
    Index at[MOST_HEIGHT];
    Expr *values[MOST_HEIGHT] = {0};
    begin_mask(t->k, ex_plus(t->columns.valid, -(int64_t)vector * t->columns.lanes));
    for (int r = 0; r < t->rows.count; r++) {
        at[r] = shape_append(unflatten(t->rows.at[r], row_axes(t->node)), column_vector(t, vector));
        values[r] = result_value(t->node, at[r], sum_at(t, r, vector));
    }
    let_together(t->k, values, t->rows.count);
    for (int r = 0; r < t->rows.count; r++)
        set(t->k, result_place(t->node, at[r]), values[r]);
    end(t->k);
}

static void write_coded_tile(CodedTile *t)
{
    int64_t depth = shape_last(t->fields[LEFT].shape)->low;
    for (int r = 0; r < t->rows.count; r++)
        for (int v = 0; v < t->columns.vectors; v++)
            set(t->k, sum_at(t, r, v), ex_number(F32, 0));
    add_group(t, begin_for(t->k, ex_index(depth / t->length)), t->length);
    end(t->k);
    if (depth % t->length)
        add_group(t, ex_index(depth / t->length), depth % t->length);
    for (int v = 0; v < t->columns.vectors; v++)
        store_vector(t, v);
}

static void write_widths(CodedTile *t, int lanes, Expr *panel)
{
    Expr *columns = shape_last(t->fields[RESULT].shape);
    for (int width = 0; width < 2; width++) {
        if (begin_columns(t->k, columns, (int)t->task_width / lanes, lanes, panel, width, &t->columns)) {
            write_coded_tile(t);
            end(t->k);
        }
    }
}

/* A task is a block of tiles against the same columns. */
static Kernel *coded_kernel(const Node *node, const Cpu *cpu, TileShape shape)
{
    const Field *fields = node->fields.at;
    int bits = (int)fields[CODE_BITS].element->low;
    Expr *columns = shape_last(fields[RESULT].shape);
    CodedTile t = {kernel_new(shape.rows > 1 ? "matmul_coded" : "matmul_coded_row"),
                   node,
                   fields,
                   bits,
                   WORD_BITS / bits,
                   .length = shape_last(fields[ROW_TERMS].shape)->low,
                   .in_integers = fields[ROW_TERMS].element->dtype == I16,
                   .panel_width = (int64_t)choose_tile(cpu, columns).vectors * cpu->lanes,
                   .task_width = (int64_t)shape.vectors * cpu->lanes};
    RowSplit split = split_rows(element_count(row_axes(node)), shape.rows);
    Expr *blocks = ex_ceildiv(split.tiles, ex_index(BLOCK_TILES));
    Expr *per_block = ex_ceildiv(split.tiles, ex_max(blocks, ex_index(1)));
    Expr *cost = ex_times(ex_mul(per_block, shape_last(fields[LEFT].shape)),
                          (int64_t)(shape.rows + 1) * shape.vectors);
    Index task = kernel_tasks(t.k, TUPLE(blocks, ex_ceildiv(columns, ex_index(t.task_width))), cost);
    t.sums = new_scratch(t.k, F32, TUPLE(ex_index(shape.rows), ex_index(t.task_width)));
    Expr *first = ex_mul(task.at[0], per_block);
    Expr *tile = ex_add(first, begin_for(t.k, ex_min(per_block, ex_sub(split.tiles, first))));
    for (int height = 0; height < 2; height++) {
        if (begin_rows(t.k, split, tile, height, &t.rows)) {
            write_widths(&t, cpu->lanes, task.at[1]);
            end(t.k);
        }
    }
    end(t.k);
    return t.k;
}

Expr *add_coded_kernels(Kernels *kernels, const Node *node, const Cpu *cpu)
{
    enum { SPARE_REGISTERS = 3 }; /* beside the sums, words and codes: a term, a product and the mask */
    bool in_integers = node->fields.at[ROW_TERMS].element->dtype == I16;
    int vectors = choose_tile(cpu, shape_last(node->fields.at[RESULT].shape)).vectors;
    int height = (cpu->registers - SPARE_REGISTERS) / vectors - 2, most = in_integers ? FEW_ROWS : FLOAT_ROWS;
    Expr *rows = element_count(row_axes(node)), *many = ex_bool(true);
    if (fewest_rows(rows) <= most) {
        many = ex_lt(ex_index(most), rows);
        PUSH(*kernels, only_if(ex_le(rows, ex_index(most)),
                               coded_kernel(node, cpu, (TileShape){1, MOST_VECTORS / vectors * vectors})));
    }
    if (!in_integers)
        return many;
    if (!is_false(many))
        PUSH(*kernels,
             only_if(many, coded_kernel(node, cpu,
                                        (TileShape){height < MOST_HEIGHT ? height : MOST_HEIGHT, vectors})));
    return ex_bool(false);
}
