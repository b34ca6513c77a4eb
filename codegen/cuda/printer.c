#include "codegen/cuda/printer.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ir/quantized.h"
#include "ir/storage.h"

enum { LONGEST_INLINE = 72, NARROW_LIMIT = 1 << 30 };

typedef enum { CHOICE, EITHER, BOTH, COMPARISON, SUM, PRODUCT, ATOM } Binding;

typedef struct {
    const char *text;
    Binding binding;
} Code;

void print_line(Printer *p, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *line = format_list(pattern, arguments);
    va_end(arguments);
    text_print(p->out, "%*s%s\n", 4 * p->indent, "", line);
}

const char *as_comment(const char *text)
{
    char *safe = format("%s", text);
    for (char *c = safe; *c; c++)
        if ((unsigned char)*c > '~' || !isprint((unsigned char)*c) || *c == '\\' || *c == '?')
            *c = '_';
    return safe;
}

/* Types. */

const char *type_name(DType dtype)
{
    switch (dtype) {
    case F32: return "float";
    case F64: return "double";
    case I32: return "int";
    case INDEX: return "i64";
    default: return is_storage(dtype) && dtype_bytes(dtype) == 1 ? "u8" : dtype_name(dtype);
    }
}

static bool is_narrow(const Expr *e)
{
    return e->dtype == INDEX && e->low > -NARROW_LIMIT && e->high < NARROW_LIMIT;
}

const char *type_of_expr(const Expr *e)
{
    return is_narrow(e) ? "int" : type_name(e->dtype);
}

static Expr *expand_rare_cast(Expr *e, void *unused)
{
    (void)unused;
    if (e->op != CAST || is_half(e->dtype) || is_half(e->args[0]->dtype))
        return e;
    if (is_storage(e->dtype))
        return storage_encode(e->dtype, e->args[0]);
    return is_storage(e->args[0]->dtype) ? storage_decode(e->args[0]) : e;
}

Expr *expand_rare_casts(Expr *e)
{
    return ex_rewrite(e, OP_BIT(CAST), expand_rare_cast, NULL);
}

/* Leaves. */

const char *buffer_name(const Kernel *k, int buffer)
{
    return format("%c%d", k->buffers.at[buffer]->node->op == OP_CONST ? 'w' : 'x', buffer);
}

/* Arithmetic on sizes alone is done once, by the host, which passes the result. */
static bool is_argument(const Expr *e)
{
    uint64_t varying = OP_BIT(VARIABLE) | OP_BIT(READ) | OP_BIT(ACC) | OP_BIT(LOCAL);
    return e->dtype == INDEX && !is_constant(e) && !(e->uses & varying);
}

static Code atom(const char *text)
{
    return (Code){text, ATOM};
}

static Code print_argument(Printer *p, Expr *e)
{
    Exprs *symbols = &p->in->k->symbols;
    if (exprs_position(*symbols, e) < 0)
        PUSH(*symbols, e);
    return atom(format("n%d", exprs_position(*symbols, e)));
}

static Code print_float(DType dtype, double value)
{
    if (isnan(value))
        return atom(format("%s(bit_cast<float>(0x7fc00000u))", type_name(dtype)));
    if (isinf(value))
        return (Code){format("%sinfinity<%s>()", value < 0 ? "-" : "", type_name(dtype)), PRODUCT};
    const char *digits = format("%.*g", dtype == F32 ? 9 : 17, value);
    return atom(format("%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", dtype == F32 ? "f" : ""));
}

static Code print_constant(const Expr *e)
{
    int64_t bits = e->constant.i;
    if (e->dtype == F32 || e->dtype == F64)
        return print_float(e->dtype, e->constant.f);
    if (e->dtype == BOOL)
        return atom(bits ? "true" : "false");
    if (is_half(e->dtype))
        return atom(format("%s{0x%04x}", type_name(e->dtype), (unsigned)bits & 0xffff));
    if (is_narrow(e))
        return atom(format("%" PRId64, bits));
    return atom(bits == INT64_MIN ? format("%s(1ull << 63)", type_name(e->dtype))
                                  : format("%s(%" PRId64 ")", type_name(e->dtype), bits));
}

/* Operations. */

static Code print_code(Printer *p, Expr *e);

static const char *operand(Printer *p, Expr *e, Binding least)
{
    Code code = print_code(p, e);
    return code.binding < least ? format("(%s)", code.text) : code.text;
}

const char *print_expr(Printer *p, Expr *e)
{
    return print_code(p, e).text;
}

/* A distant start is an argument, so that slices which differ only in that share their kernel. Leaves the
 * rest in `position`. */
static const char *print_start(Printer *p, const Expr *read, Expr **position)
{
    enum { DISTANT = 64, MOST_ARGUMENTS = 32 };
    const char *buffer = buffer_name(p->in->k, (int)read->id);
    Expr *start = (*position)->op == ADD ? (*position)->args[1] : *position;
    if (!is_constant(start) || start->low < DISTANT || p->in->k->symbols.count >= MOST_ARGUMENTS)
        return buffer;
    *position = ex_sub(*position, start);
    return format("(%s + %s)", buffer, print_argument(p, start).text);
}

const char *print_address(Printer *p, const Expr *read, Expr *position)
{
    const char *buffer = print_start(p, read, &position);
    return is_number(position, 0) ? buffer : format("%s + %s", buffer, operand(p, position, PRODUCT));
}

static Code call(Printer *p, const char *function, const Expr *e)
{
    Text text = {0};
    for (int i = 0; i < e->count; i++)
        text_print(&text, "%s%s", i ? ", " : "", print_expr(p, e->args[i]));
    return atom(format("%s(%s)", function, text_string(&text)));
}

static Code converted(const char *type, Code code)
{
    return atom(format("%s(%s)", type, code.text));
}

static Code prefix(Printer *p, const Expr *e, const char *sign)
{
    return atom(format("%s%s", sign, operand(p, e->args[0], ATOM)));
}

static Code infix(Printer *p, const Expr *e, const char *sign, Binding binding)
{
    bool widens = e->dtype == INDEX && !is_narrow(e) && is_narrow(e->args[0]) && is_narrow(e->args[1]);
    const char *left = widens ? format("i64(%s)", print_expr(p, e->args[0]))
                              : operand(p, e->args[0], binding == COMPARISON ? SUM : binding);
    const char *right = operand(p, e->args[1], binding + 1);
    if (e->op == ADD && is_constant(e->args[1]) && *right == '-')
        return (Code){format("%s - %s", left, right + 1), binding};
    return (Code){format("%s %s %s", left, sign, right), binding};
}

static Code print_quantization(Printer *p, Rounding how)
{
    const char *steps = print_expr(p, how.steps), *zero = print_expr(p, how.zero);
    return atom(format("quantize<%s>(%s, %s, %s, %s)", type_name(how.dtype), steps, zero,
                       print_float(F32, how.low).text, print_float(F32, how.high).text));
}

static Code print_cast(Printer *p, Expr *e)
{
    DType from = e->args[0]->dtype, to = e->dtype;
    Rounding how;
    if (is_quantization(e, &how))
        return print_quantization(p, how);
    if (is_half(from) || is_half(to))
        return call(p, is_half(from) ? "widen" : format("narrow<%s>", type_name(to)), e);
    if (to == BOOL)
        return (Code){format("%s != 0", operand(p, e->args[0], SUM)), COMPARISON};
    return call(p, is_float(from) && !is_float(to) ? format("saturate<%s>", type_name(to)) : type_of_expr(e),
                e);
}

static Code print_float_operation(Printer *p, const Expr *e)
{
    const char *suffix = e->dtype == F32 ? "f" : "";
    switch (e->op) {
    case ADD: return infix(p, e, "+", SUM);
    case SUB: return infix(p, e, "-", SUM);
    case MUL: return infix(p, e, "*", PRODUCT);
    case DIV: return infix(p, e, "/", PRODUCT);
    case NEG: return (Code){format("-%s", operand(p, e->args[0], ATOM)), PRODUCT};
    case MIN: return call(p, "minimum", e);
    case MAX: return call(p, "maximum", e);
    case GELU: return call(p, "gelu", e);
    case ABS: return call(p, format("fabs%s", suffix), e);
    case REM: return call(p, format("fmod%s", suffix), e);
    case ROUND: return call(p, format("rint%s", suffix), e);
    default: return call(p, format("%s%s", scalar_ops[e->op].name, suffix), e);
    }
}

static Code print_division(Printer *p, const Expr *e, const char *type)
{
    Expr *dividend = e->args[0], *divisor = e->args[1];
    if (e->dtype != INDEX || divisor->low < 1)
        divisor = ex_max(divisor, ex_integer(e->dtype, 1));
    const char *first = print_expr(p, dividend);
    return atom(format("%s%s<%s>(%s, %s)", e->dtype == INDEX && dividend->low >= 0 ? "" : "floor_",
                       e->op == MOD ? "residue" : "quotient", type, first, print_expr(p, divisor)));
}

/* In `type`, which for indices may be wider than the result's. */
static Code print_integer_operation(Printer *p, const Expr *e, const char *type)
{
    if (e->dtype == INDEX && (e->op == ADD || e->op == MUL))
        return e->op == ADD ? infix(p, e, "+", SUM) : infix(p, e, "*", PRODUCT);
    bool logical = e->dtype == BOOL;
    switch (e->op) {
    case AND: return logical ? infix(p, e, "&&", BOTH) : converted(type, infix(p, e, "&", COMPARISON));
    case OR: return logical ? infix(p, e, "||", EITHER) : converted(type, infix(p, e, "|", COMPARISON));
    case XOR: return logical ? infix(p, e, "!=", COMPARISON) : converted(type, infix(p, e, "^", COMPARISON));
    case NOT: return logical ? prefix(p, e, "!") : converted(type, prefix(p, e, "~"));
    case MIN: return call(p, format("minimum<%s>", type), e);
    case MAX: return call(p, format("maximum<%s>", type), e);
    case SHL: return call(p, format("shift_left<%s>", type), e);
    case SHR: return call(p, format("shift_right<%s>", type), e);
    case FLOORDIV:
    case MOD: return print_division(p, e, type);
    default: return call(p, format("wrapping_%s<%s>", scalar_ops[e->op].name, type), e);
    }
}

/* Prints one side of a choice into a block of its own. */
static const char *print_side(Printer *p, Expr *side, Text *lines)
{
    Text *outer = p->out;
    int in_scope = p->scope.count;
    p->out = lines;
    p->indent++;
    const char *text = operand(p, side, EITHER);
    p->indent--;
    p->out = outer;
    while (p->scope.count > in_scope)
        table_put(&p->named, p->scope.at[--p->scope.count], NULL);
    return text;
}

static const char *remember(Printer *p, Expr *e)
{
    char *name = format("t%d", p->temporaries++);
    table_put(&p->named, e, name);
    PUSH(p->scope, e);
    return name;
}

static Code print_choice(Printer *p, Expr *e)
{
    const char *condition = operand(p, e->args[0], EITHER), *sides[2] = {0};
    Text lines[2] = {{0}};
    for (int i = 0; i < 2; i++)
        sides[i] =
            e->op == GUARD ? print_side(p, e->args[i + 1], &lines[i]) : operand(p, e->args[i + 1], EITHER);
    if (!lines[0].size && !lines[1].size)
        return (Code){format("%s ? %s : %s", condition, sides[0], sides[1]), CHOICE};
    const char *name = remember(p, e);
    print_line(p, "%s %s;", type_of_expr(e), name);
    for (int i = 0; i < 2; i++) {
        print_line(p, "%s", i ? "} else {" : format("if (%s) {", condition));
        text_print(p->out, "%s", text_string(&lines[i]));
        print_line(p, "    %s = %s;", name, sides[i]);
    }
    print_line(p, "}");
    return atom(name);
}

/* An operation on indices is done in 32 bits only if its operands and its result all fit. */
static bool has_wide_operand(const Expr *e)
{
    for (int i = 0; i < e->count; i++)
        if (e->args[i]->dtype == INDEX && !is_narrow(e->args[i]))
            return true;
    return false;
}

static Code print_operation(Printer *p, Expr *e)
{
    switch (e->op) {
    case READ: {
        Expr *position = e->args[0];
        const char *start = print_start(p, e, &position);
        Code element = atom(format("%s[%s]", start, print_expr(p, position)));
        return e->dtype == BOOL ? converted("bool", element) : element;
    }
    case CAST: return print_cast(p, e);
    case BITCAST: return call(p, format("bit_cast<%s>", type_name(e->dtype)), e);
    case EQ: return infix(p, e, "==", COMPARISON);
    case LT: return infix(p, e, "<", COMPARISON);
    case LE: return infix(p, e, "<=", COMPARISON);
    default: break;
    }
    bool narrows = is_narrow(e) && has_wide_operand(e);
    Code code = e->op == SELECT || e->op == GUARD ? print_choice(p, e)
                : is_float(e->dtype)              ? print_float_operation(p, e)
                                     : print_integer_operation(p, e, narrows ? "i64" : type_of_expr(e));
    return narrows ? converted("int", code) : code;
}

static Code print_leaf(Printer *p, Expr *e)
{
    if (is_constant(e))
        return print_constant(e);
    if (e->op == ACC)
        return atom(format("acc[%s]", p->lane));
    if (e->op == VARIABLE && e->id == LANE)
        return atom(p->lane);
    const char *name = table_get(&p->in->names, e);
    assert(name);
    if (e->lanes == 1)
        return atom(name);
    return atom(format(e->dtype == BOOL ? "bool(%s[%s])" : "%s[%s]", name, p->lane));
}

static Code print_code(Printer *p, Expr *e)
{
    if (is_argument(e))
        return print_argument(p, e);
    if (e->count == 0)
        return print_leaf(p, e);
    if (table_get(&p->named, e))
        return atom(table_get(&p->named, e));
    Code code = print_operation(p, e);
    const int *uses = table_get(&p->uses, e);
    if (table_get(&p->named, e) || ((!uses || *uses < 2) && strlen(code.text) <= LONGEST_INLINE))
        return code;
    const char *name = remember(p, e);
    print_line(p, "const %s %s = %s;", type_of_expr(e), name, code.text);
    return atom(name);
}

void will_print(Printer *p, Expr *e)
{
    int *uses = table_get(&p->uses, e);
    if (uses) {
        ++*uses;
        return;
    }
    table_put(&p->uses, e, duplicate(&(int){1}, 1, sizeof(int)));
    p->in->follows_data |= (e->op == READ || e->op == GUARD) && ex_uses(e->args[0], READ);
    for (int i = 0; i < e->count; i++)
        will_print(p, e->args[i]);
}
