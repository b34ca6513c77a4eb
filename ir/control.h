/* Builders for control flow. Build the regions first, between region_open and region_close. */
#ifndef NNC_IR_CONTROL_H
#define NNC_IR_CONTROL_H

#include "ir/graph.h"

/* The regions' results agree in number, type and rank. A size on which they differ, or that is known only
 * inside them, becomes a symbol of the node. */
Values build_if(Expr *condition, Region *then, Region *otherwise);

/* Appends the nodes of an open region to the one around it. Those that float stay behind, unless needed. */
void inline_region(Region *region, Values needed);

typedef struct {
    Expr *limit;      /* an INDEX, which may load: the most iterations */
    Expr *iteration;  /* a symbol that counts them from 0; afterwards it is their number */
    bool conditional; /* the first carried value is a scalar bool, and the loop ends once it is false */
    Values initial;   /* of the carried values */
    /* Its params are the carried values. Its results are their next values, then any values to stack. */
    Region *body;
    /* Symbols made for the params' sizes that change. Each stands alone on one axis of one param, and follows
     * the size of the value that arrives there. All other sizes must stay provably the same. */
    Exprs varying;
} Loop;

/* Returns the last carried values, then the stacked ones, which have the iteration as a new first axis.
 * The node's symbols are the iteration, the varying ones, and one for each size of a stacked value that is
 * known only inside the body: that must be the same in every iteration, and is 0 if there was none. */
Values build_loop(Loop loop);

#endif
