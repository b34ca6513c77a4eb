/* Writes expressions and types, and names the values and symbols in them as it first meets each. */
#ifndef NNC_IR_TEXT_WRITER_H
#define NNC_IR_TEXT_WRITER_H

#include "ir/graph.h"
#include "support/table.h"
#include "support/text.h"

/* A zeroed Writer is ready. */
typedef struct {
    Text text;
    bool plain_names; /* symbols are neither made unique nor quoted */
    Exprs symbols;    /* those met so far */
    Table value_names, symbol_names;
    Table name_uses; /* for each symbol's name that is taken, how many wanted it */
} Writer;

void write_text(Writer *w, const char *text);
const char *value_name(Writer *w, const Value *value);
const char *symbol_name(Writer *w, Expr *symbol);

/* `implied` is the type that a reader would give a lone literal here, or NO_TYPE. */
void write_expr(Writer *w, Expr *e, DType implied);
void write_shape(Writer *w, Shape shape);
void write_type(Writer *w, DType dtype, Shape shape);

#endif
