/* An expression is a DAG, which as a tree can be exponentially larger. So the parts that are shared, unless
 * they are short, are written first under a name. */
#include "ir/text/writer.h"

#include <inttypes.h>
#include <string.h>

#include "ir/text.h"
#include "ir/text/syntax.h"

void write_text(Writer *w, const char *text)
{
    text_append(&w->text, text, strlen(text));
}

const char *value_name(Writer *w, const Value *value)
{
    char *name = table_get(&w->value_names, value);
    if (!name) {
        name = format("%%%zu", w->value_names.count);
        table_put(&w->value_names, value, name);
    }
    return name;
}

static const char *unique_name(Writer *w, const char *wanted)
{
    int *uses = table_get_name(&w->name_uses, wanted);
    const char *name = wanted;
    while (table_get_name(&w->name_uses, name))
        name = format("%s.%d", wanted, ++*uses);
    table_put_name(&w->name_uses, name, NEW(int));
    return name;
}

const char *symbol_name(Writer *w, Expr *symbol)
{
    if (w->plain_names)
        return printable(symbol->symbol->name);
    const char *name = table_get(&w->symbol_names, symbol);
    if (!name) {
        name = spell_name(unique_name(w, symbol->symbol->name));
        table_put(&w->symbol_names, symbol, (void *)name);
        PUSH(w->symbols, symbol);
    }
    return name;
}

typedef struct {
    int uses;
    const char *name; /* once it has been written */
} Part;

/* The writing of one expression. */
typedef struct {
    Writer *writer;
    Table parts;
    Exprs long_parts; /* operands first */
} Formula;

static void write_part(Formula *f, Expr *e, Precedence context, DType implied);

static bool is_short(const Expr *e)
{
    for (int i = 0; i < e->count; i++)
        if (e->args[i]->count > 0)
            return false;
    return true;
}

static void count_uses(Formula *f, Expr *e)
{
    if (is_short(e))
        return;
    Part *part = table_get(&f->parts, e);
    if (!part) {
        part = NEW(Part);
        table_put(&f->parts, e, part);
        for (int i = 0; i < e->count; i++)
            count_uses(f, e->args[i]);
        PUSH(f->long_parts, e);
    }
    part->uses++;
}

static const char *part_name(const Formula *f, const Expr *e)
{
    const Part *part = table_get(&f->parts, e);
    return part ? part->name : NULL;
}

static void write_constant(Writer *w, const Expr *e, DType implied)
{
    const char *literal = spell_literal(e->dtype, e->constant);
    if (is_float(e->dtype) && !literal[strspn(literal, "-0123456789")])
        literal = format("%s.0", literal);
    if (e->dtype == (implied ? implied : literal_type(literal)))
        write_text(w, literal);
    else
        text_print(&w->text, "%s(%s)", dtype_name(e->dtype), literal);
}

/* The type that operand `k` would have as a bare literal: that of a neighbour which shows its own. */
static DType implied_type(const Expr *e, int k)
{
    int first = e->op == SELECT || e->op == GUARD;
    for (int i = first; i < e->count && k >= first; i++)
        if (i < k || !is_constant(e->args[i]))
            return e->args[i]->dtype;
    return NO_TYPE;
}

static void write_operands(Formula *f, const Expr *e, const char *open, const char *close)
{
    write_text(f->writer, open);
    for (int i = 0; i < e->count; i++) {
        write_text(f->writer, i ? ", " : "");
        write_part(f, e->args[i], LOOSEST, implied_type(e, i));
    }
    write_text(f->writer, close);
}

/* What to subtract instead of adding `term`, as canonical indices do; or NULL. */
static Expr *subtrahend(const Formula *f, Expr *term)
{
    const Expr *factor = term->op == MUL ? term->args[term->count - 1] : term;
    if (term->dtype != INDEX || !is_constant(factor) || part_name(f, term))
        return NULL;
    return factor->constant.i < 0 && factor->constant.i > INT64_MIN ? ex_times(term, -1) : NULL;
}

static void write_infix(Formula *f, const Expr *e, Precedence context)
{
    Infix infix = infixes[e->op];
    bool bracketed = infix.precedence < context;
    write_text(f->writer, bracketed ? "(" : "");
    write_part(f, e->args[0], infix.precedence + (infix.precedence == COMPARISON), implied_type(e, 0));
    for (int i = 1; i < e->count; i++) {
        Expr *negated = e->op == ADD ? subtrahend(f, e->args[i]) : NULL;
        text_print(&f->writer->text, " %s ", negated ? infixes[SUB].sign : infix.sign);
        write_part(f, negated ? negated : e->args[i], infix.precedence + 1, implied_type(e, i));
    }
    write_text(f->writer, bracketed ? ")" : "");
}

static void write_part(Formula *f, Expr *e, Precedence context, DType implied)
{
    Writer *w = f->writer;
    if (part_name(f, e)) {
        write_text(w, part_name(f, e));
        return;
    }
    switch (e->op) {
    case CONSTANT: write_constant(w, e, implied); break;
    case SYMBOL: write_text(w, symbol_name(w, e)); break;
    case VARIABLE: write_text(w, e->id == LANE ? "lane" : format("i%" PRId64, e->id)); break;
    case ACC: write_text(w, "acc"); break;
    case LOCAL: text_print(&w->text, "local%" PRId64, e->id); break;
    case READ: write_operands(f, e, format("buffer%" PRId64 "[", e->id), "]"); break;
    case LOAD: write_operands(f, e, format("%s[", value_name(w, e->tensor)), "]"); break;
    case CAST: write_operands(f, e, format("%s(", dtype_name(e->dtype)), ")"); break;
    case BITCAST: write_operands(f, e, format("bitcast(%s, ", dtype_name(e->dtype)), ")"); break;
    case NEG:
        write_text(w, "-");
        write_part(f, e->args[0], PREFIX, NO_TYPE);
        break;
    default:
        if (infixes[e->op].sign)
            write_infix(f, e, context);
        else
            write_operands(f, e, format("%s(", scalar_ops[e->op].name), ")");
    }
}

void write_expr(Writer *w, Expr *e, DType implied)
{
    Formula f = {.writer = w};
    count_uses(&f, e);
    int named = 0;
    EACH (shared, f.long_parts) {
        Part *part = table_get(&f.parts, shared);
        if (part->uses < 2)
            continue;
        const char *name = format("$%d", named++);
        text_print(&w->text, "%s = ", name);
        write_part(&f, shared, LOOSEST, NO_TYPE);
        write_text(w, "; ");
        part->name = name;
    }
    write_part(&f, e, LOOSEST, implied);
}

void write_shape(Writer *w, Shape shape)
{
    write_text(w, "[");
    for (int axis = 0; axis < shape.rank; axis++) {
        write_text(w, axis ? ", " : "");
        write_expr(w, shape.at[axis], INDEX);
    }
    write_text(w, "]");
}

void write_type(Writer *w, DType dtype, Shape shape)
{
    write_text(w, dtype_name(dtype));
    write_shape(w, shape);
}

const char *show_expr(Expr *e)
{
    Writer w = {.plain_names = true};
    write_expr(&w, e, e->dtype);
    return text_string(&w.text);
}

const char *show_shape(Shape shape)
{
    Writer w = {.plain_names = true};
    write_shape(&w, shape);
    return text_string(&w.text);
}
