#include "ir/text/syntax.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/text.h"

const Infix infixes[SCALAR_OP_COUNT] = {
    [OR] = {"|", DISJUNCTION}, [AND] = {"&", CONJUNCTION},   [EQ] = {"==", COMPARISON},
    [LT] = {"<", COMPARISON},  [LE] = {"<=", COMPARISON},    [ADD] = {"+", SUM},
    [SUB] = {"-", SUM},        [MUL] = {"*", PRODUCT},       [DIV] = {"/", PRODUCT},
    [MOD] = {"%", PRODUCT},    [FLOORDIV] = {"//", PRODUCT},
};

const AttributeInfo attribute_infos[] = {
    {"combine", AS_OPERATION, offsetof(Attributes, combine)},
    {"axis", AS_INTEGER, offsetof(Attributes, axis)},
    {"groups", AS_INTEGER, offsetof(Attributes, groups)},
    {"strides", AS_WINDOW, offsetof(Attributes, strides)},
    {"dilations", AS_WINDOW, offsetof(Attributes, dilations)},
    {"descending", AS_FLAG, offsetof(Attributes, descending)},
    {"centred", AS_FLAG, offsetof(Attributes, centred)},
    {"conditional", AS_FLAG, offsetof(Attributes, conditional)},
    {"epsilon", AS_REAL, offsetof(Attributes, epsilon)},
    {"message", AS_STRING, offsetof(Attributes, message)},
    {NULL},
};

static const char digits[] = "0123456789";

bool starts_word(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool continues_word(char c)
{
    return starts_word(c) || (c >= '0' && c <= '9') || c == '.';
}

int variable_number(const char *word)
{
    size_t length = word[0] == 'i' ? strspn(word + 1, digits) : 0;
    return length > 0 && length < 9 && !word[1 + length] ? (int)strtol(word + 1, NULL, 10) : -1;
}

static bool is_truth(const char *word)
{
    return strcmp(word, "true") == 0 || strcmp(word, "false") == 0;
}

bool is_literal_word(const char *word)
{
    return is_truth(word) || strcmp(word, "inf") == 0 || strcmp(word, "nan") == 0;
}

const char *spell_name(const char *name)
{
    bool plain = starts_word(name[0]) && variable_number(name) < 0 && !is_literal_word(name);
    for (const char *c = name; plain && *c; c++)
        plain = continues_word(*c);
    return plain && strcmp(name, "acc") != 0 ? name : quote(name);
}

const char *quote(const char *string)
{
    Text escaped = {0};
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_append(&escaped, "\\", 1);
        text_append(&escaped, c, 1);
    }
    return format("\"%s\"", printable(text_string(&escaped)));
}

static bool is_hexadecimal(const char *literal)
{
    return strncmp(literal, "0x", 2) == 0;
}

DType literal_type(const char *literal)
{
    if (is_truth(literal))
        return BOOL;
    const char *magnitude = literal + (literal[0] == '-');
    return is_hexadecimal(literal) || !magnitude[strspn(magnitude, digits)] ? INDEX : F32;
}

static bool read_bits(DType dtype, const char *literal, Scalar *value)
{
    char *end;
    errno = 0;
    uint64_t bits = strtoull(literal, &end, 16);
    *value = scalar_read(dtype, &bits, 0);
    return !*end && !errno && bits <= (uint64_t)dtype_max(dtype_unsigned(dtype));
}

static bool read_float(DType dtype, const char *literal, Scalar *value)
{
    char *end;
    value->f = dtype == F64 ? strtod(literal, &end) : strtof(literal, &end);
    return !*end;
}

static bool read_integer(DType dtype, const char *literal, Scalar *value)
{
    char *end;
    errno = 0;
    value->i = is_signed(dtype) ? strtoll(literal, &end, 10) : (int64_t)strtoull(literal, &end, 10);
    return !*end && !errno && (is_signed(dtype) || literal[0] != '-') &&
           scalar_wrap(dtype, value->i) == value->i;
}

bool read_literal(DType dtype, const char *literal, Scalar *value)
{
    if (is_hexadecimal(literal))
        return read_bits(dtype, literal, value);
    if (dtype == BOOL && is_truth(literal)) {
        value->i = strcmp(literal, "true") == 0;
        return true;
    }
    if (!(is_float(dtype) ? read_float : read_integer)(dtype, literal, value))
        return false;
    if (is_storage(dtype))
        *value = ex_cast(dtype, ex_constant(dtype_info(dtype)->arithmetic, *value))->constant;
    return true;
}

static bool reads_as(DType dtype, const char *literal, Scalar value)
{
    Scalar read;
    return read_literal(dtype, literal, &read) && read.i == value.i;
}

static const char *spell_float(DType dtype, Scalar value)
{
    char literal[32];
    bool whole = fabs(value.f) < 1e7 && value.f == floor(value.f); /* so that 100 is not 1e+02 */
    for (int precision = whole ? DBL_DECIMAL_DIG : 1; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(literal, sizeof literal, "%.*g", precision, value.f);
        if (reads_as(dtype, literal, value))
            break;
    }
    return format("%s", literal);
}

static const char *spell_number(DType dtype, Scalar value)
{
    if (dtype == BOOL)
        return value.i ? "true" : "false";
    if (is_float(dtype))
        return spell_float(dtype, value);
    return is_signed(dtype) ? format("%" PRId64, value.i) : format("%" PRIu64, (uint64_t)value.i);
}

const char *spell_literal(DType dtype, Scalar value)
{
    DType arithmetic = dtype_info(dtype)->arithmetic;
    Scalar number = is_storage(dtype) ? ex_cast(arithmetic, ex_constant(dtype, value))->constant : value;
    const char *literal = spell_number(arithmetic, number);
    if (reads_as(dtype, literal, value))
        return literal;
    uint64_t bits = 0; /* such as a NaN with a payload */
    scalar_write(dtype, &bits, 0, value);
    return format("0x%" PRIx64, bits);
}
