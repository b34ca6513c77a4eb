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
json_t *count_or_null(double count); /* as an integer */

/* Reads a file that should hold `what`. All its numbers become reals, however they are spelled. */
json_t *read_json(const char *path, const char *what);

/* On one line, in ASCII. */
const char *compact_json(const json_t *value);

/* Loops with `entry` as each element of the list `key` of an object. */
#define EACH_ENTRY(entry, object, key)                                                                       \
    for (size_t entry##_at = 0, entry##_go = 1; entry##_go && entry##_at < count_at(object, key);            \
         entry##_at++)                                                                                       \
        for (json_t *entry = (entry##_go = 0, json_array_get(json_object_get(object, key), entry##_at));     \
             !entry##_go; entry##_go = 1)

size_t count_at(const json_t *object, const char *key);

/* Members of an object. Text is made printable, and a number that is missing or null is NaN. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* Such as "[1, 3]", "3.64 GFLOP", "46.8 MB" and "0.0123". */
const char *shape_text(const json_t *shape);
const char *quantity_text(double amount, const char *unit);
const char *bytes_text(double bytes);
const char *significant(double number);

/* An error, which is NaN if a shape differs or a NaN or an infinity is new. */
const char *error_text(double error);

/* The strings of the list `key`, with commas between them. */
const char *list_text(const json_t *object, const char *key);

/* Such as "1 thread" and "2 threads". */
const char *counted(double count, const char *noun);

/* A table whose columns are as wide as their widest cell. */
typedef struct {
    const char *alignment; /* 'l' or 'r' for each column */
    Strings rows;
} Grid;

/* Tabs separate the cells. */
void grid_row(Grid *grid, const char *pattern, ...) PRINTF_LIKE(2, 3);
void grid_print(const Grid *grid);

#endif
