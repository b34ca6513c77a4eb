/* Loops over items, for every operator that iterates. */
#ifndef NNC_FRONTEND_REPEAT_H
#define NNC_FRONTEND_REPEAT_H

#include "frontend/import.h"

/* The state of a loop between iterations. */
typedef struct {
    Items carried;
    Expr *goes_on;  /* a bool that may load, or NULL for true */
    Values stacked; /* what an iteration adds; in the end, all of that along a new first axis */
} Progress;

/* Builds one iteration at the cursor. It is called again if what it carries turns out to change its shape. */
typedef Progress Step(const Import *in, void *context, Expr *iteration, Items carried);

/* `limit` is the most iterations: an index that may load. */
Progress repeat(const Import *in, Expr *limit, Progress start, Step *step, void *context);

#endif
