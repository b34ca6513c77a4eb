/* Reads expressions and types, through the builders, and looks up the values and symbols in them. */
#ifndef NNC_IR_TEXT_READER_H
#define NNC_IR_TEXT_READER_H

#include "ir/graph.h"
#include "ir/text/lexer.h"
#include "support/table.h"

typedef struct {
    Lexer lexer;
    Table values, symbols; /* by name */
    int nesting;
} Reader;

/* What an expression may mention, besides values and symbols. */
typedef struct {
    Shape shape;   /* gives the variables */
    DType acc;     /* or NO_TYPE */
    DType implied; /* of a lone literal, or NO_TYPE */
} Setting;

/* Bound the recursion that a text can cause. */
void enter_nested(Reader *r);
void leave_nested(Reader *r);

const char *read_name(Reader *r); /* a word or a string */
Value *read_value(Reader *r);
Expr *find_symbol(const Reader *r, const char *name);
ScalarOp find_scalar_op(const char *name);

Scalar read_scalar(Reader *r, DType dtype);
Expr *read_expr(Reader *r, Setting setting);
Shape read_shape(Reader *r);
DType read_dtype(Reader *r);

/* For loops over a list that has been opened: takes the comma before item `count`, or else the closing
 * sign. */
bool list_continues(Reader *r, int count, const char *close);

#endif
