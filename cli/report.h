/* What commands say. Results go to standard output, as JSON or as text made from that same JSON. Everything
 * else goes to standard error. */
#ifndef NNC_CLI_REPORT_H
#define NNC_CLI_REPORT_H

#include <jansson.h>

#include "support/list.h"
#include "support/text.h"

/* Like `fail`, but the command line is at fault. */
_Noreturn void usage_error(const char *pattern, ...) PRINTF_LIKE(1, 2);

/* Like `fail`, but a check that the user asked for did not hold. */
_Noreturn void check_failed(const char *pattern, ...) PRINTF_LIKE(1, 2);

/* The exit status, once something has failed. */
enum { EXIT_USAGE = 2, EXIT_CHECK = 3 };
int failure_status(void);

/* Tells the user something that is not the result, unless told to be quiet. */
void note(const char *pattern, ...) PRINTF_LIKE(1, 2);
void silence_notes(bool silent);
bool notes_are_silent(void);

/* Gives the session a reference to a value, which may be NULL. */
json_t *owned_json(json_t *value);

/* An object that the session owns, holding only `schema`. Attach each value as soon as it is made, so that a
 * failure leaks none. */
json_t *result_new(const char *command);

/* Adds members, written as for json_pack, to an object. */
void add_members(json_t *object, const char *pattern, ...);

/* Appends a new, empty object to the list `key` of `parent`. */
json_t *add_entry(json_t *parent, const char *key);

/* JSON has only UTF-8 and finite numbers: other bytes become \xNN, and other numbers null. */
const char *valid_utf8(const char *text);
json_t *number_or_null(double number);

/* Members of an object. Text is made printable, and a number that is missing or null is NaN. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* Such as "[1, 3]", "46.8 MB" and "0.0123". */
const char *shape_text(const json_t *shape);
const char *bytes_text(double bytes);
const char *significant(double number);

/* A table whose columns are as wide as their widest cell. */
typedef struct {
    const char *alignment; /* 'l' or 'r' for each column */
    Strings rows;
} Grid;

/* Tabs separate the cells. */
void grid_row(Grid *grid, const char *pattern, ...) PRINTF_LIKE(2, 3);
void grid_print(const Grid *grid);

#endif
