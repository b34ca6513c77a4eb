/* The text of the options that name things in a model. */
#ifndef NNC_FRONTEND_OPTIONS_H
#define NNC_FRONTEND_OPTIONS_H

#include "frontend/frontend.h"
#include "support/table.h"

/* Things that options can name. */
typedef struct {
    const char *noun;
    Strings names;
    Table things;
} Directory;

void directory_add(Directory *directory, const char *name, void *thing);

/* For a message: the first few, quoted. */
const char *list_names(Strings names);

/* Splits NAME=VALUE at the last '=' whose left side is in the directory. Returns that thing and sets
 * `value`. */
void *split_option(const Directory *directory, const char *option, const char **value);

/* The parts between commas. Empty text has none. */
Strings split_commas(const char *text);

/* Whether all of the text is a decimal integer of 64 bits. */
bool parse_integer(const char *text, int64_t *value);

/* A vector of the numbers in the text. */
Value *parse_values(DType dtype, const char *text);

/* The tensor as a constant of this type. Converts float64 to float32, and integers where they fit. */
Value *converted_constant(DType dtype, Tensor tensor);

#endif
