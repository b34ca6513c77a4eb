/* Elementwise kernels: every scalar operation and cast on awkward values, and the ways of moving data. */
#include <float.h>

#include "tests/unit/codegen/trial.h"

static const DType arithmetic_types[] = {BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64};

/* No denormals, which kernels flush. Integer types take these as casts do, and so get their own extremes. */
static const double awkward[] = {0,         -0.0,    1,
                                 -1,        2,       -2,
                                 3,         7,       8,
                                 31,        32,      63,
                                 64,        0.5,     -0.5,
                                 -0.7,      1.5,     2.5,
                                 1e-5,      127,     -129,
                                 255.5,     448,     465,
                                 65504,     65520,   0x1p31,
                                 -0x1p31,   0x1p32,  0x1p63,
                                 -0x1p63,   0x1p64,  1e30,
                                 16777217,  FLT_MAX, INFINITY,
                                 -INFINITY, NAN,     0x1p63 + 0x1p39 + 0x1p11};
enum { AWKWARD_COUNT = LENGTH(awkward), PAIRS = AWKWARD_COUNT * AWKWARD_COUNT };

/* An input of `count` awkward values, which change every `period` elements. */
static Value *awkward_input(DType dtype, int count, int period)
{
    Blob *data = blob_new((size_t)count * (size_t)dtype_bytes(dtype));
    for (int i = 0; i < count; i++)
        scalar_write(dtype, data->data, i, ex_number(dtype, awkward[i / period % AWKWARD_COUNT])->constant);
    return fixed_input(dtype, SIZES(count), data);
}

/* One kernel for several expressions of a vector's index: row k of the result is the k-th. */
static void expect_rows(const char *name, Exprs rows, int64_t length, Match match)
{
    if (!rows.count)
        return;
    Shape shape = SIZES(rows.count, length);
    Index at = index_over(shape);
    Expr *element = ex_at(rows.at[0], TUPLE(at.at[1]));
    for (int k = 1; k < rows.count; k++)
        element = ex_select(ex_eq(at.at[0], ex_index(k)), ex_at(rows.at[k], TUPLE(at.at[1])), element);
    expect(name, map(shape, element), match);
}

static Expr *apply(ScalarOp op, Expr *a, Expr *b)
{
    if (op == FMA) /* with an exact product, so that fusing makes no difference */
        return ex_ternary(FMA, a, ex_number(a->dtype, -1), b);
    if (op == GELU) /* at -infinity its formula gives NaN and its limit is -0 */
        return ex_unary(GELU, ex_max(a, ex_number(a->dtype, -FLT_MAX)));
    if (op == SELECT)
        return ex_select(ex_cast(BOOL, b), a, b);
    return scalar_ops[op].operands == 1 ? ex_unary(op, a) : ex_binary(op, a, b);
}

static void add_operations(DType dtype)
{
    Expr *a = element_of(awkward_input(dtype, PAIRS, 1));
    Expr *b = element_of(awkward_input(dtype, PAIRS, AWKWARD_COUNT));
    Exprs rows[2] = {0};
    Text names[2] = {0};
    for (ScalarOp op = SELECT; op < SCALAR_OP_COUNT; op++) {
        if (!(scalar_ops[op].kinds & 1 << dtype_info(dtype)->kind) || op == GUARD || op == FLOORDIV ||
            op == MOD)
            continue;
        Match match = is_float(dtype) && (op >= EXP || op == MIN || op == MAX) ? CLOSE : EXACT;
        PUSH(rows[match], ex_cast(dtype, apply(op, a, b)));
        text_print(&names[match], " %s", scalar_ops[op].name);
    }
    for (Match match = EXACT; match <= CLOSE; match++)
        expect_rows(format("%s:%s", dtype_name(dtype), text_string(&names[match])), rows[match], PAIRS,
                    match);
}

static void operations(void)
{
    for (int i = 0; i < LENGTH(arithmetic_types); i++)
        add_operations(arithmetic_types[i]);
}

TEST(every_operation_on_every_type)
{
    CU_ASSERT_EQUAL(run_trials(operations, NATIVE | BASELINE | DYNAMIC_PLAIN), 0);
}

/* Casts from and to a storage format go by way of its arithmetic type. */
static void add_storage_casts(DType stored_as)
{
    const DTypeInfo *info = dtype_info(stored_as);
    int count = 1 << info->bits;
    DType bits = dtype_unsigned(stored_as);
    Blob *codes = blob_new((size_t)count * (size_t)dtype_bytes(bits));
    for (int i = 0; i < count; i++)
        scalar_write(bits, codes->data, i, (Scalar){i});
    Expr *code = element_of(fixed_input(bits, SIZES(count), codes));
    expect(format("from %s", info->name),
           map(SIZES(count), ex_cast(info->arithmetic, ex_bitcast(stored_as, code))), EXACT);
    Value *stored = cast(stored_as, awkward_input(info->arithmetic, AWKWARD_COUNT, 1));
    expect(format("to %s", info->name), info->bits < 8 ? cast(info->arithmetic, stored) : stored, EXACT);
}

static void casts(void)
{
    Exprs sources = {0};
    for (int i = 0; i < LENGTH(arithmetic_types); i++)
        PUSH(sources, element_of(awkward_input(arithmetic_types[i], AWKWARD_COUNT, 1)));
    for (int i = 0; i < LENGTH(arithmetic_types); i++) {
        Exprs rows = {0};
        EACH (source, sources)
            PUSH(rows, ex_cast(arithmetic_types[i], source));
        expect_rows(format("to %s", dtype_name(arithmetic_types[i])), rows, AWKWARD_COUNT, EXACT);
    }
    for (DType dtype = F32; dtype < INDEX; dtype++)
        if (dtype_info(dtype)->kind != KIND_NONE && is_storage(dtype))
            add_storage_casts(dtype);
}

TEST(every_cast)
{
    CU_ASSERT_EQUAL(run_trials(casts, NATIVE | BASELINE | DYNAMIC_PLAIN), 0);
}

static void add_gathers(void)
{
    Value *table = weights(F32, SIZES(50, 27)), *ids = input_between(I64, TUPLE(extent(33)), 0, 26);
    Shape shape = TUPLE(ids->shape.at[0], ex_index(27));
    Index at = index_over(shape);
    Expr *id = ex_cast(INDEX, ex_load(ids, TUPLE(at.at[0])));
    expect("gathered rows", map(shape, ex_load(table, TUPLE(id, at.at[1]))), EXACT);
    expect("gathered elements", map(ids->shape, ex_load(table, TUPLE(ex_index(3), id))), EXACT);

    Value *wild = input_between(I32, ids->shape, -1000000, 1000000), *x = input(F32, TUPLE(extent(500000)));
    Expr *position = ex_cast(INDEX, element_of(wild));
    Expr *guarded =
        ex_guard(ex_within(position, x->shape.at[0]), ex_load(x, TUPLE(position)), ex_number(F32, 7));
    expect("guarded gather", map(wild->shape, guarded), EXACT);
}

static void add_index_arithmetic(Shape shape)
{
    Index at = index_over(shape);
    Expr *offset = ex_sub(ex_times(at.at[2], 3), ex_times(at.at[1], 5));
    Expr *mixed = ex_add(ex_floordiv(offset, ex_index(7)), ex_mod(offset, ex_plus(shape.at[0], 1)));
    expect("index arithmetic", map(shape, ex_cast(I64, mixed)), EXACT);
}

static void movements(void)
{
    Expr *a = extent(5), *b = extent(19), *c = extent(37);
    Value *x = input(F32, TUPLE(a, b, c)), *bytes = input(U8, x->shape);
    expect("the input itself", x, EXACT);
    expect("broadcast", sub(x, input(F32, TUPLE(b, ex_index(1)))), EXACT);
    expect("transposed", transpose(x, (int[]){2, 0, 1}), EXACT);
    expect("transposed bytes", transpose(bytes, (int[]){0, 2, 1}), EXACT);
    expect("transposed and flattened", reshape(move_axis(x, 0, 2), TUPLE(element_count(x->shape))), EXACT);
    expect("reversed", slice(x, 2, ex_plus(c, -1), c, ex_index(-1)), EXACT);
    expect("every other", slice(x, 2, ex_index(0), ex_ceildiv(c, ex_index(2)), ex_index(2)), EXACT);
    expect("padded", pad(x, SIZES(0, 2, 3), SIZES(1, 0, 9), ex_number(F32, 5)), EXACT);
    expect("mixed widths", where(input(BOOL, x->shape), cast(F64, bytes), cast(F64, x)), EXACT);
    for (int axis = 0; axis < 3; axis++) {
        Value *other = input(F32, shape_with(x->shape, axis, extent(3)));
        Value *joined = concat(VALUES_OF(unary(NEG, x), other, x), axis);
        expect(format("concat on axis %d", axis), axis == 1 ? unary(ABS, joined) : joined, EXACT);
    }
    add_gathers();
    add_index_arithmetic(x->shape);
}

TEST(moving_data)
{
    CU_ASSERT_EQUAL(run_trials(movements, EVERY_SETTING | FOREIGN_TILES), 0);
}

static Value *shuffle_channels(Value *x, int64_t groups)
{
    Expr *width = ex_floordiv(shape_last(x->shape), ex_index(groups));
    Value *grouped =
        reshape(x, shape_append(shape_with(x->shape, x->shape.rank - 1, ex_index(groups)), width));
    return reshape(move_axis(grouped, x->shape.rank - 1, x->shape.rank), x->shape);
}

static void add_patterns(Expr *rows)
{
    static const int64_t patterns[][3] = {{1, 2, 0}, {1, 4, 0},  {2, 1, 0}, {3, 1, 0},
                                          {9, 1, 0}, {1, 2, 29}, {1, 3, 20}};
    Shape shape = TUPLE(rows, ex_index(58));
    Index at = index_over(shape);
    for (int i = 0; i < LENGTH(patterns); i++) {
        Expr *divisor = ex_index(patterns[i][1]);
        Expr *position = ex_add(ex_times(ex_floordiv(at.at[1], divisor), patterns[i][0]),
                                ex_times(ex_mod(at.at[1], divisor), patterns[i][2]));
        Value *x = input(i % 2 ? F32 : U8, TUPLE(rows, ex_index(position->high + 1)));
        expect("pattern", map(shape, ex_load(x, TUPLE(at.at[0], position))), EXACT);
    }
}

static void transpositions(void)
{
    Expr *a = extent(70), *b = extent(133), *batch = extent(2);
    Value *x = input(F32, TUPLE(batch, a, b)), *y = input(F32, TUPLE(batch, b, a)),
          *across = move_axis(x, 1, 2);
    expect("in blocks", across, EXACT);
    expect("with an operand along each axis", add(unary(ABS, across), y), EXACT);
    expect("padded", pad(across, SIZES(0, 1, 2), SIZES(0, 3, 1), ex_number(F32, 7)), EXACT);
    expect("narrow", move_axis(input(F64, TUPLE(a, ex_index(5))), 0, 1), EXACT);
    expect("of bools", move_axis(input(BOOL, TUPLE(a, b)), 0, 1), EXACT);
    expect("outer axis", move_axis(x, 2, 0), EXACT);
    expect("shuffled", shuffle_channels(input(F32, TUPLE(a, ex_index(116))), 2), EXACT);
    add_patterns(a);
}

TEST(transposing_and_shuffling)
{
    CU_ASSERT_EQUAL(run_trials(transpositions, EVERY_SETTING), 0);
}
