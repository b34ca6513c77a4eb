/* What the tests of the IR share. */
#ifndef NNC_TESTS_IR_HELPERS_H
#define NNC_TESTS_IR_HELPERS_H

#include <math.h>
#include <string.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "support/text.h"
#include "tests/unit/unit.h"

#define SIZES(...) static_shape(LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
#define TENSOR(dtype, shape, ...) tensor_of(dtype, shape, (double[]){__VA_ARGS__})
#define INPUTS(...) ((Tensors){(Tensor[]){__VA_ARGS__}, LENGTH(((Tensor[]){__VA_ARGS__}))})

/* These print what they got when they fail. */
#define EXPECT_TEXT(actual, wanted) expect_text(actual, wanted, true, __FILE__, __LINE__)
#define EXPECT_MESSAGE(actual, part) expect_text(actual, part, false, __FILE__, __LINE__)
#define EXPECT_TENSOR(tensor, wanted) EXPECT_TEXT(show_tensor(tensor), wanted)
void expect_text(const char *actual, const char *wanted, bool whole, const char *file, unsigned line);

Tensor tensor_of(DType dtype, Shape shape, const double *elements);
Tensor random_tensor(uint64_t *state, Shape shape); /* F32, in [-1, 1] */
double element(Tensor tensor, int64_t position);
const char *show_tensor(Tensor tensor); /* such as "f32[2] 1 2.5" */

/* Building a graph: open it, add inputs and nodes, and close it, which verifies it. */
Graph *graph_open(void);
Value *graph_input(Graph *graph, DType dtype, Shape shape);
Graph *graph_close(Graph *graph, Values results);
Value *constant_of(Tensor tensor);

/* The message with which the call fails, or NULL. */
const char *evaluation_failure(const Graph *graph, Tensors inputs);
const char *parse_failure(const char *text);

bool round_trips(const Graph *graph);

/* Values that are likely to show a difference: zeros, extremes, NaN, and some of no note. */
Scalar awkward_scalar(uint64_t *state, DType dtype);
bool same_scalar(DType dtype, Scalar a, Scalar b); /* any two NaNs are the same; the two zeros are not */

/* Evaluates by plain recursion, with each of the leaves (symbols, variables, loads) at its value. */
Scalar evaluate_directly(Expr *e, Exprs leaves, const Scalar *values);

#endif
