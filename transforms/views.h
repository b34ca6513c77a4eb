/* How nodes read their operands. A view is a map that only rearranges: its element is one load, from a
 * position that does not depend on data. */
#ifndef NNC_TRANSFORMS_VIEWS_H
#define NNC_TRANSFORMS_VIEWS_H

#include "ir/graph.h"

bool is_plain_load(Expr *e); /* its index loads nothing, and is cheap */
bool is_view(const Node *node);

/* Whether the load takes rows that data chooses from a constant, as an embedding does. */
bool is_lookup(const Expr *load);

/* Whether `e` is f32 of a load of F16 or BF16, which is all that a product of those types reads. */
bool is_widened_load(const Expr *e);

/* The load that `e` only widens like that or dequantizes, by parameters that are small beside it; or NULL. */
Expr *load_behind_widening(Expr *e);

/* The same element, loaded from behind as many views as possible. A reshape is crossed only on the way to a
 * view, and only if the result is strided. The views' origins are merged into `origin`. */
Expr *see_through_views(Expr *load, const Origin **origin);

/* Whether a field of this shape meets each element of the load's tensor once, in the order of memory. */
bool reads_in_order(Expr *load, Shape shape);

/* The tensor that a value reshapes, or the value itself. */
Value *before_reshapes(Value *value);

/* Whether the node gives a result of its region. */
bool leaves_its_region(const Node *node);

/* For a load of a map, perhaps through reshapes: the map's expression for that element. */
Expr *element_behind(Expr *load);

/* The distinct loads of one tensor in `e`. */
Exprs loads_of(Expr *e, const Value *tensor);

/* Whether `e` depends only on constants and on the variables from `first` on. */
bool is_fixed(Expr *e, int first);

/* The number of elements when each symbol has its likely value; at least 1. */
double likely_count(Shape shape);

#endif
