/* What the printer and the parser must agree on: operators, attributes, names and literals. */
#ifndef NNC_IR_TEXT_SYNTAX_H
#define NNC_IR_TEXT_SYNTAX_H

#include "ir/graph.h"

/* How tightly an operator binds. All associate to the left. */
typedef enum { LOOSEST, DISJUNCTION, CONJUNCTION, COMPARISON, SUM, PRODUCT, PREFIX } Precedence;

typedef struct {
    const char *sign; /* NULL for an operation that is written as a call */
    Precedence precedence;
} Infix;

extern const Infix infixes[SCALAR_OP_COUNT];

typedef struct {
    const char *name;
    enum { AS_FLAG, AS_INTEGER, AS_WINDOW, AS_REAL, AS_OPERATION, AS_STRING } form;
    size_t offset; /* in Attributes */
} AttributeInfo;

/* Ends with a NULL name. */
extern const AttributeInfo attribute_infos[];

bool starts_word(char c);
bool continues_word(char c);

/* The k of a word "ik", or -1. */
int variable_number(const char *word);

/* Whether the word is true, false, inf or nan. */
bool is_literal_word(const char *word);

/* A name as it is if it can be taken for nothing else; otherwise quoted. */
const char *spell_name(const char *name);
const char *quote(const char *string);

/* The type of a literal that has nothing beside it. */
DType literal_type(const char *literal);

/* Returns false if the literal is no value of the type. */
bool read_literal(DType dtype, const char *literal, Scalar *value);

/* The shortest literal that reads back as the same bits. A whole float has no ".0". */
const char *spell_literal(DType dtype, Scalar value);

#endif
