/* Builders: each computes and checks the type of what it makes, so there is no separate shape inference.
 *
 * Axes are from 0 and in range. Sizes that provably do not fit `fail`; where it is unknown, the builder adds
 * a check. Sums over storage formats are computed in their arithmetic type and rounded once. */
#ifndef NNC_IR_BUILD_H
#define NNC_IR_BUILD_H

#include "ir/graph.h"

/* Leaves and the general map. */
Value *constant(DType dtype, Shape shape, Blob *data);
Value *blank_constant(DType dtype, Shape shape); /* of zeros, to be filled in */
Value *view_of_constant(const Value *value);     /* another, whose release leaves the bytes alone */
Value *map(Shape shape, Expr *element);          /* of index_over(shape); its loads must be in range */
Value *scalar(Expr *element);                    /* rank 0 */
Value *scalar_like(Value *x, double value);
Value *vector_of(DType dtype, Exprs elements); /* of constants and symbols, cast to `dtype` */

/* Checks. These are statements: call them one at a time, before building what relies on them. The message's
 * first two "{}" stand for the details, which are indices or NULL; the node's name is put before it. */

/* Requires one condition, which may load. Fails at once if it is provably false. */
void require(Expr *condition, const char *message, Expr *first, Expr *second);

/* Requires a condition, which may load, at every index_over(shape). */
void require_all(Shape shape, Expr *condition, const char *message, Expr *first, Expr *second);

/* Fails with the message of a check. */
_Noreturn void fail_check(const char *message, Expr *first, Expr *second);

/* Requires two sizes to be equal, and returns the simpler. `what` is a plural, such as "the inner sizes". */
Expr *require_equal(Expr *a, Expr *b, const char *what);

/* An integer that may be loaded from tensors, as an index free of loads, which shapes can use. If it is not
 * known from constants and symbols it becomes a new symbol, and the caller vouches for its range. */
Expr *bind_index(Expr *integer, int64_t low, int64_t high);

/* Elementwise, with NumPy's broadcasting. */
Shape broadcast_shapes(Shape a, Shape b);
Expr *load_broadcast(Value *x, Shape shape); /* the element of x at index_over(shape) */
Value *unary(ScalarOp op, Value *x);
Value *binary(ScalarOp op, Value *a, Value *b);
Value *where(Value *condition, Value *then, Value *otherwise);
Value *cast(DType dtype, Value *x);
Value *add(Value *a, Value *b);
Value *sub(Value *a, Value *b);
Value *mul(Value *a, Value *b);
Value *divide(Value *a, Value *b);
Value *minimum(Value *a, Value *b);
Value *maximum(Value *a, Value *b);
Value *clamp(Value *x, Value *low, Value *high);

/* Rearranging. */
Value *reshape(Value *x, Shape shape);
Value *transpose(Value *x, const int *order); /* axis k is x's order[k] */
Value *move_axis(Value *x, int from, int to);
Value *broadcast_to(Value *x, Shape shape);
Value *slice(Value *x, int axis, Expr *start, Expr *count, Expr *step); /* which must stay in range */
Value *pad(Value *x, Shape before, Shape after, Expr *fill);            /* a negative amount crops */
Value *concat(Values parts, int axis);

/* Reductions. */
typedef uint32_t Axes; /* bit k for axis k */
Value *reduce(ScalarOp combine, Value *x, Axes axes, bool keep_axes);
Value *mean(Value *x, Axes axes, bool keep_axes); /* a sum, then a division by the count */

/* The general form: `term` is an expression of index_over(shape_join(shape, reduced)). */
Value *reduce_terms(ScalarOp combine, Shape shape, Shape reduced, Expr *term);

Value *scan(ScalarOp combine, Value *x, int axis); /* inclusive */
Value *sort_order(Value *keys, int axis, bool descending);
Value *first_in_order(Value *keys, int axis, bool descending, Expr *count); /* at most the axis's size */

/* `position` is an index of index_over(updates->shape): a flat position in `base`, or negative for none. */
Value *scatter(ScalarOp combine, Value *base, Value *updates, Expr *position);

/* Named operations. */

/* Operands have rank 2 or more, and their batch axes broadcast. */
Value *matmul(Value *a, Value *b);

typedef struct {
    int groups;
    int strides[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
} Convolution;

/* Channels last and without padding: x is [N, space..., C] and w is [window..., C / groups, M]. */
Value *conv(Value *x, Value *w, Convolution how);

Value *softmax(Value *x, int axis);
Value *normalize(Value *x, int first_axis, bool centred, double epsilon); /* over all axes from that one */

#endif
