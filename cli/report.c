#include "cli/report.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/blob.h"

/* Raised when a key of a result is dropped or changes its meaning. */
enum { SCHEMA = 1 };

static int status = EXIT_FAILURE;
static bool quiet;

PRINTF_LIKE(1, 0) static const char *format_arguments(const char *pattern, va_list arguments)
{
    char *text;
    int size = vasprintf(&text, pattern, arguments);
    if (size < 0)
        fail("out of memory");
    return blob_adopt(text, (size_t)size)->data;
}

void usage_error(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = format_arguments(pattern, arguments);
    va_end(arguments);
    status = EXIT_USAGE;
    fail("%s", message);
}

void check_failed(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *message = format_arguments(pattern, arguments);
    va_end(arguments);
    status = EXIT_CHECK;
    fail("%s", message);
}

int failure_status(void)
{
    return status;
}

void note(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    if (!quiet)
        fprintf(stderr, "nnc: %s\n", format_arguments(pattern, arguments));
    va_end(arguments);
}

void silence_notes(bool silent)
{
    quiet = silent;
}

bool notes_are_silent(void)
{
    return quiet;
}

static void release(void *value)
{
    json_decref(value);
}

json_t *owned_json(json_t *value)
{
    defer(release, value);
    return value;
}

json_t *result_new(const char *command)
{
    json_t *result = owned_json(json_object());
    add_members(result, "{s:i, s:s}", "schema", SCHEMA, "command", command);
    return result;
}

void add_members(json_t *object, const char *pattern, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, pattern);
    json_t *members = json_vpack_ex(&error, 0, pattern, arguments);
    va_end(arguments);
    if (json_object_update_new(object, members) != 0)
        fail("cannot build the report: %s", members ? "out of memory" : error.text);
}

json_t *add_entry(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        add_members(parent, "{s:[]}", key);
    json_t *entry = json_object();
    if (json_array_append_new(json_object_get(parent, key), entry) != 0)
        fail("out of memory");
    return entry;
}

const char *valid_utf8(const char *text)
{
    json_t *accepted = json_string(text);
    bool valid = accepted != NULL;
    json_decref(accepted);
    return valid ? text : printable(text);
}

json_t *number_or_null(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *count_or_null(double count)
{
    return isnan(count) ? json_null() : json_integer((json_int_t)fmin(count, 0x1p62));
}

json_t *read_json(const char *path, const char *what)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    Blob *file = blob_map(path);
    size_t mark = sizeof byte_order_mark - 1;
    size_t skipped = file->size >= mark && memcmp(file->data, byte_order_mark, mark) == 0 ? mark : 0;
    if (!file->size)
        fail("%s is empty, where %s was expected", printable(path), what);
    json_error_t error;
    json_t *root = owned_json(json_loadb((const char *)file->data + skipped, file->size - skipped,
                                         JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error));
    blob_release(file);
    if (!root)
        fail("%s is damaged, or is not %s, which is JSON in UTF-8: line %d, column %d: %s", printable(path),
             what, error.line, error.column, printable(error.text));
    return root;
}

const char *compact_json(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (!text)
        fail("out of memory");
    return blob_adopt(text, strlen(text) + 1)->data;
}

size_t count_at(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? printable(text) : "";
}

double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *shape_text(const json_t *shape)
{
    Text text = {0};
    for (size_t i = 0; i < json_array_size(shape); i++) {
        const json_t *size = json_array_get(shape, i);
        text_print(&text, "%s%s", i ? ", " : "",
                   json_is_string(size) ? printable(json_string_value(size))
                                        : format("%.0f", json_number_value(size)));
    }
    return format("[%s]", text_string(&text));
}

const char *quantity_text(double amount, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    if (isnan(amount))
        return "-";
    int prefix = 0;
    for (; amount >= 999.5 && prefix + 1 < LENGTH(prefixes); prefix++)
        amount /= 1000;
    return format("%s%s%s%s", prefix ? significant(amount) : format("%.0f", amount),
                  prefix || *unit ? " " : "", prefixes[prefix], unit);
}

const char *bytes_text(double bytes)
{
    return quantity_text(bytes, "B");
}

const char *significant(double number)
{
    int decimals = isnormal(number) ? 2 - (int)floor(log10(fabs(number))) : 0;
    return format("%.*f", decimals > 0 ? decimals : 0, number);
}

const char *error_text(double error)
{
    return isfinite(error) ? format("%.2g", error) : "differs";
}

const char *list_text(const json_t *object, const char *key)
{
    Text text = {0};
    EACH_ENTRY (item, object, key)
        text_print(&text, "%s%s", item_at ? ", " : "",
                   json_is_string(item) ? printable(json_string_value(item)) : "");
    return text_string(&text);
}

const char *counted(double count, const char *noun)
{
    return format("%.0f %s%s", count, noun, count == 1 ? "" : "s");
}

void grid_row(Grid *grid, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    const char *row = format_arguments(pattern, arguments);
    va_end(arguments);
    PUSH(grid->rows, row);
}

/* In characters. */
static int width_of(const char *cell)
{
    int width = 0;
    for (const char *c = cell; *c; c++)
        width += (*c & 0xc0) != 0x80;
    return width;
}

static void print_row(const char *row, const char *alignment, const int *widths)
{
    char *rest = format("%s", row);
    for (int column = 0; rest && alignment[column]; column++) {
        const char *cell = strsep(&rest, "\t");
        int padding = widths[column] - width_of(cell);
        bool left = alignment[column] == 'l';
        printf("%*s%s%*s", left ? 0 : padding, "", cell, rest ? 2 + (left ? padding : 0) : 0, "");
    }
    putchar('\n');
}

void grid_print(const Grid *grid)
{
    int *widths = NEW_ARRAY(int, strlen(grid->alignment));
    EACH (row, grid->rows) {
        char *rest = format("%s", row);
        for (int column = 0; rest && grid->alignment[column]; column++) {
            int width = width_of(strsep(&rest, "\t"));
            if (width > widths[column])
                widths[column] = width;
        }
    }
    EACH (row, grid->rows)
        print_row(row, grid->alignment, widths);
}
