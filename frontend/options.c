/* Real names hold '=', ',' and ':', so nothing here splits a name by its characters alone. */
#include "frontend/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/tensor.h"
#include "ir/build.h"
#include "support/spelling.h"
#include "support/text.h"

enum { MOST_NAMES_LISTED = 12 };

void directory_add(Directory *directory, const char *name, void *thing)
{
    PUSH(directory->names, name);
    table_put_name(&directory->things, name, thing);
}

const char *list_names(Strings names)
{
    Text list = {0};
    for (int i = 0; i < names.count && i < MOST_NAMES_LISTED; i++)
        text_print(&list, "%s'%s'", i ? ", " : "", printable(names.at[i]));
    if (names.count > MOST_NAMES_LISTED)
        text_print(&list, " and %d more", names.count - MOST_NAMES_LISTED);
    return names.count ? text_string(&list) : "none";
}

void *split_option(const Directory *directory, const char *option, const char **value)
{
    if (!strchr(option, '='))
        fail("expected NAME=VALUE");
    char *name = format("%s", option);
    for (char *equals = strrchr(name, '='); equals; equals = strrchr(name, '=')) {
        *equals = '\0';
        *value = option + (equals - name) + 1;
        void *thing = table_get_name(&directory->things, name);
        if (thing)
            return thing;
    }
    fail("the model has no %s '%s'%s; it has %s", directory->noun, printable(name),
         suggestion(name, directory->names), list_names(directory->names));
}

Strings split_commas(const char *text)
{
    Strings parts = {0};
    for (char *rest = *text ? format("%s", text) : NULL; rest;)
        PUSH(parts, strsep(&rest, ","));
    return parts;
}

bool parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return !errno && end != text && !*end;
}

/* `value` is extended by the sign of `from`, so a negative one from U64 is really a large one. */
static bool fits(DType to, DType from, int64_t value)
{
    if (value < 0 && !is_signed(from))
        return to == U64;
    return value >= dtype_min(to) && (to == U64 || value <= dtype_max(to));
}

static Expr *parse_value(DType dtype, const char *text)
{
    char *end = NULL;
    errno = 0;
    if (dtype == BOOL && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0))
        return ex_bool(text[0] == 't');
    if (is_float(dtype)) {
        double real = strtod(text, &end);
        if (end != text && !*end)
            return ex_number(dtype, real);
    } else {
        DType from = isdigit((unsigned char)text[0]) ? U64 : I64;
        int64_t integer = from == U64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
        if (!errno && end != text && !*end && fits(dtype, from, integer))
            return ex_integer(dtype, integer);
    }
    fail("'%s' is not a value of type %s", printable(text), dtype_name(dtype));
}

Value *parse_values(DType dtype, const char *text)
{
    Strings parts = split_commas(text);
    Blob *data = blob_new((size_t)parts.count * (size_t)dtype_bytes(dtype));
    for (int i = 0; i < parts.count; i++)
        scalar_write(dtype, data->data, i, parse_value(dtype, parts.at[i])->constant);
    return constant(dtype, TUPLE(ex_index(parts.count)), data);
}

Value *converted_constant(DType dtype, Tensor tensor)
{
    if (tensor.dtype == dtype)
        return constant_of(tensor);
    bool integers = is_integer(dtype) && is_integer(tensor.dtype) && !is_storage(tensor.dtype);
    if (!integers && (dtype != F32 || tensor.dtype != F64))
        fail("the file holds %s, but the input is %s", dtype_name(tensor.dtype), dtype_name(dtype));
    for (int64_t i = 0, count = static_count(tensor.shape); integers && i < count; i++)
        if (!fits(dtype, tensor.dtype, scalar_read(tensor.dtype, tensor.data->data, i).i))
            fail("element %" PRId64 " of the file does not fit the input's type, %s", i, dtype_name(dtype));
    Value *converted = cast(dtype, constant_of(tensor));
    return can_evaluate(converted->node) ? evaluate_node(converted->node) : converted;
}
