/* Shapes, and the indices that run over them. Tensors are dense and row-major. */
#ifndef NNC_IR_SHAPE_H
#define NNC_IR_SHAPE_H

#include "ir/expr.h"

/* From expressions, which may be indices as well: TUPLE(rows, ex_index(3)). */
#define TUPLE(...) ((Shape){(int)(sizeof((Expr *[]){__VA_ARGS__}) / sizeof(Expr *)), {__VA_ARGS__}})
#define NO_AXES ((Shape){0})

Shape static_shape(int rank, const int64_t *sizes);

/* These serve indices too. Past MAX_RANK they `fail`. */
Shape shape_append(Shape shape, Expr *extent);
Shape shape_insert(Shape shape, int axis, Expr *extent);
Shape shape_remove(Shape shape, int axis);
Shape shape_with(Shape shape, int axis, Expr *extent);
Shape shape_range(Shape shape, int begin, int end);
Shape shape_join(Shape front, Shape back);
Shape shape_permute(Shape shape, const int *order); /* axis k is the old order[k] */
Expr *shape_last(Shape shape);
bool same_shape(Shape a, Shape b); /* provably */

Expr *element_count(Shape shape);
int64_t static_count(Shape shape); /* or -1 if it is not a constant */

/* The variables of a field of this shape. */
Index index_over(Shape shape);

/* The row-major position of an index, and back. */
Expr *flatten(Index index, Shape shape);
Index unflatten(Expr *position, Shape shape);

/* The index into `from` of the element that a reshape to `to` has at `index`. */
Index reshape_index(Index index, Shape to, Shape from);

/* The index of a LOAD. */
Index load_index(const Expr *load);

#endif
