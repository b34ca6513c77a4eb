/* Precedence climbing. A literal stays text until an operation puts it beside an operand that has a type. */
#include "ir/text/reader.h"

#include <string.h>

#include "ir/text/syntax.h"
#include "support/text.h"

enum { MAX_NESTING = 2000, MAX_OPERANDS = 3 };

/* The reading of one expression. */
typedef struct {
    Reader *reader;
    const Setting *setting;
    Table parts; /* by $name */
} Formula;

/* One of the two. */
typedef struct {
    Expr *expr;
    const char *literal;
} Operand;

static Operand read_infix(Formula *f, Precedence loosest);

void enter_nested(Reader *r)
{
    if (++r->nesting > MAX_NESTING)
        fail("nested more than %d deep", MAX_NESTING);
}

void leave_nested(Reader *r)
{
    r->nesting--;
}

const char *read_name(Reader *r)
{
    if (r->lexer.kind != TOKEN_WORD && r->lexer.kind != TOKEN_STRING)
        lexer_expected(&r->lexer, "a name");
    return lexer_next(&r->lexer);
}

static void *find(const Table *table, const char *name)
{
    void *found = table_get_name(table, name);
    if (!found)
        fail("%s is not defined here", printable(name));
    return found;
}

Value *read_value(Reader *r)
{
    return find(&r->values, lexer_take(&r->lexer, TOKEN_VALUE));
}

Expr *find_symbol(const Reader *r, const char *name)
{
    return find(&r->symbols, name);
}

ScalarOp find_scalar_op(const char *name)
{
    for (ScalarOp op = SELECT; op < SCALAR_OP_COUNT; op++)
        if (strcmp(scalar_ops[op].name, name) == 0)
            return op;
    fail("there is no scalar operation '%s'", name);
}

DType read_dtype(Reader *r)
{
    DType dtype = r->lexer.kind == TOKEN_WORD ? dtype_named(r->lexer.text) : NO_TYPE;
    if (!dtype)
        lexer_expected(&r->lexer, "a type");
    lexer_next(&r->lexer);
    return dtype;
}

bool list_continues(Reader *r, int count, const char *close)
{
    if (lexer_accept(&r->lexer, close))
        return false;
    if (count > 0 && !lexer_accept(&r->lexer, ","))
        lexer_expected(&r->lexer, format("',' or '%s'", close));
    return true;
}

static bool at_literal(const Lexer *lexer)
{
    return lexer->kind == TOKEN_NUMBER || (lexer->kind == TOKEN_WORD && is_literal_word(lexer->text));
}

static Scalar literal_value(DType dtype, const char *literal)
{
    Scalar value;
    if (!read_literal(dtype, literal, &value))
        fail("%s is not a value of type %s", literal, dtype_name(dtype));
    return value;
}

Scalar read_scalar(Reader *r, DType dtype)
{
    bool negative = lexer_accept(&r->lexer, "-");
    if (!at_literal(&r->lexer))
        lexer_expected(&r->lexer, "a number");
    const char *magnitude = lexer_next(&r->lexer);
    return literal_value(dtype, negative ? format("-%s", magnitude) : magnitude);
}

static Expr *typed(Operand x, DType implied)
{
    if (x.expr)
        return x.expr;
    DType dtype = implied ? implied : literal_type(x.literal);
    return ex_constant(dtype, literal_value(dtype, x.literal));
}

static Expr *apply(ScalarOp op, const Operand *x)
{
    int count = scalar_ops[op].operands, first = op == SELECT || op == GUARD;
    DType dtype = NO_TYPE;
    for (int i = first; i < count && !dtype; i++)
        dtype = x[i].expr ? x[i].expr->dtype : NO_TYPE;
    Expr *a = typed(x[0], first ? BOOL : dtype);
    if (count == 1)
        return ex_unary(op, a);
    Expr *b = typed(x[1], dtype);
    return count == 2 ? ex_binary(op, a, b) : ex_ternary(op, a, b, typed(x[2], dtype));
}

static Expr *read_call(Formula *f, const char *name)
{
    Reader *r = f->reader;
    Expr *e;
    if (dtype_named(name)) {
        e = ex_cast(dtype_named(name), typed(read_infix(f, LOOSEST), dtype_named(name)));
    } else if (strcmp(name, scalar_ops[BITCAST].name) == 0) {
        DType dtype = read_dtype(r);
        lexer_expect(&r->lexer, ",");
        e = typed(read_infix(f, LOOSEST), NO_TYPE);
        if (dtype_bytes(dtype) != dtype_bytes(e->dtype) || dtype == BOOL || e->dtype == BOOL)
            fail("%s cannot be bitcast to %s", dtype_name(e->dtype), dtype_name(dtype));
        e = ex_bitcast(dtype, e);
    } else {
        ScalarOp op = find_scalar_op(name);
        Operand operands[MAX_OPERANDS] = {read_infix(f, LOOSEST)};
        for (int i = 1; i < scalar_ops[op].operands; i++) {
            lexer_expect(&r->lexer, ",");
            operands[i] = read_infix(f, LOOSEST);
        }
        e = apply(op, operands);
    }
    lexer_expect(&r->lexer, ")");
    return e;
}

static Expr *read_load(Formula *f)
{
    Value *tensor = read_value(f->reader);
    Index index = {0};
    lexer_expect(&f->reader->lexer, "[");
    while (list_continues(f->reader, index.rank, "]")) {
        Expr *position = typed(read_infix(f, LOOSEST), INDEX);
        if (position->dtype != INDEX)
            fail("a position has type %s, not index", dtype_name(position->dtype));
        index = shape_append(index, position);
    }
    if (index.rank != tensor->shape.rank)
        fail("a load has %d positions for %d axes", index.rank, tensor->shape.rank);
    return ex_load(tensor, index);
}

static Expr *read_word(Formula *f)
{
    const char *word = lexer_next(&f->reader->lexer);
    if (lexer_accept(&f->reader->lexer, "("))
        return read_call(f, word);
    if (strcmp(word, "acc") == 0) {
        if (!f->setting->acc)
            fail("acc has no meaning here");
        return ex_acc(f->setting->acc);
    }
    int axis = variable_number(word);
    if (axis >= f->setting->shape.rank)
        fail("there is no axis for %s", word);
    return axis >= 0 ? ex_variable(axis, f->setting->shape.at[axis]) : find_symbol(f->reader, word);
}

static Operand read_operand(Formula *f)
{
    Lexer *lexer = &f->reader->lexer;
    if (at_literal(lexer))
        return (Operand){.literal = lexer_next(lexer)};
    if (lexer_accept(lexer, "-")) {
        if (at_literal(lexer))
            return (Operand){.literal = format("-%s", lexer_next(lexer))};
        return (Operand){ex_unary(NEG, typed(read_infix(f, PREFIX), NO_TYPE))};
    }
    if (lexer_accept(lexer, "(")) {
        Operand inner = read_infix(f, LOOSEST);
        lexer_expect(lexer, ")");
        return inner;
    }
    switch (lexer->kind) {
    case TOKEN_WORD: return (Operand){read_word(f)};
    case TOKEN_VALUE: return (Operand){read_load(f)};
    case TOKEN_STRING: return (Operand){find_symbol(f->reader, lexer_next(lexer))};
    case TOKEN_PART: return (Operand){find(&f->parts, lexer_next(lexer))};
    default: lexer_expected(lexer, "an expression");
    }
}

/* Takes an operator that binds at least this tightly. Returns CONSTANT if there is none. */
static ScalarOp accept_infix(Lexer *lexer, Precedence loosest)
{
    for (ScalarOp op = CONSTANT; op < SCALAR_OP_COUNT; op++)
        if (infixes[op].sign && infixes[op].precedence >= loosest && lexer_accept(lexer, infixes[op].sign))
            return op;
    return CONSTANT;
}

static Operand read_infix(Formula *f, Precedence loosest)
{
    enter_nested(f->reader);
    Operand left = read_operand(f);
    for (ScalarOp op; (op = accept_infix(&f->reader->lexer, loosest));)
        left = (Operand){apply(op, (Operand[MAX_OPERANDS]){left, read_infix(f, infixes[op].precedence + 1)})};
    leave_nested(f->reader);
    return left;
}

static bool at_naming(const Lexer *lexer)
{
    if (lexer->kind != TOKEN_PART)
        return false;
    Lexer ahead = lexer_peek(lexer);
    return looking_at(&ahead, "=");
}

Expr *read_expr(Reader *r, Setting setting)
{
    Formula f = {r, &setting};
    while (at_naming(&r->lexer)) {
        const char *name = lexer_next(&r->lexer);
        lexer_expect(&r->lexer, "=");
        table_put_name(&f.parts, name, typed(read_infix(&f, LOOSEST), NO_TYPE));
        lexer_expect(&r->lexer, ";");
    }
    return typed(read_infix(&f, LOOSEST), setting.implied);
}

Shape read_shape(Reader *r)
{
    Shape shape = {0};
    lexer_expect(&r->lexer, "[");
    while (list_continues(r, shape.rank, "]")) {
        Expr *extent = read_expr(r, (Setting){.implied = INDEX});
        if (extent->dtype != INDEX || extent->high < 0)
            fail("axis %d of a shape is not a size", shape.rank);
        shape = shape_append(shape, extent);
    }
    return shape;
}
