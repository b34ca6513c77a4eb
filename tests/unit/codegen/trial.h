/* Holds generated code to the evaluator. A trial is one graph with many cases, each an output, since every
 * compilation costs a link. It is built anew for each setting, compiled, and run on several sizes with one
 * thread and with three. Inputs and outputs end at an inaccessible page, so overruns crash. */
#ifndef NNC_TESTS_CODEGEN_TRIAL_H
#define NNC_TESTS_CODEGEN_TRIAL_H

#include <math.h>

#include "ir/build.h"
#include "support/text.h"
#include "tests/unit/unit.h"

#define SIZES(...) static_shape(LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Without DYNAMIC all sizes are constants. PLAIN has no passes, tuned kernels or reuse of memory. */
enum { NATIVE = 1, BASELINE = 2, DYNAMIC_NATIVE = 4, DYNAMIC_BASELINE = 8, DYNAMIC_PLAIN = 16 };
enum { EVERY_SETTING = 31 };

/* This machine's instructions, at the vector width and with the tiles of each instruction set. With
 * NNC_TEST_FULL in the environment, at dynamic sizes too. */
enum { FOREIGN_TILES = 63 << 5 };

/* Likewise for those that differ from them only in how they multiply bytes. */
enum { BYTE_TILES = 7 << 11 };

/* The better path, if this machine can run it, of two that share their weights. */
enum { SHARED_WEIGHTS = 3 << 14 };

typedef enum {
    EXACT,  /* the same numbers and signs of zero, but for flushed denormals */
    CLOSE,  /* each within a few ulp of itself or of 1 */
    SUMMED, /* within rounding errors of the largest element */
} Match;

/* Whether NNC_TEST_TARGET makes the trials compile for CUDA. The baseline is then the oldest architecture. */
bool on_cuda(void);

/* Calls `add_cases`, which uses the functions below, for each of the settings. Returns the number of runs
 * that the evaluator and the code both refused, in the same words. */
int run_trials(void (*add_cases)(void), int settings);

/* The same with a candidate of -O3 wherever it applies. Returns a fingerprint of the last setting's
 * kernels. */
uint64_t run_candidate_trials(void (*add_cases)(void), int settings, int candidate);

/* The same with `may_round_rows`, for which SUMMED then allows. */
int run_rounding_trials(void (*add_cases)(void), int settings);

/* At how many places the last setting's code may launch a kernel of this name. */
int launches_of(const char *kernel);

/* The same for CUDA kernels whose struct has this text. */
int kernels_with(const char *text);

/* The same sequence for each setting. */
int64_t pick(int64_t low, int64_t high);

/* This size; or in a dynamic setting a symbol that takes it and smaller values, down to `least`. It must
 * stand alone on an axis of some input. */
Expr *extent_from(int64_t least, int64_t size);
Expr *extent(int64_t size);

/* Random inputs, new for each run: floats from -1 to 1 and integers from -9 to 9, or as given. */
Value *input(DType dtype, Shape shape);
Value *input_between(DType dtype, Shape shape, int64_t low, int64_t high);

/* An input that always has these contents, and a random constant. */
Value *fixed_input(DType dtype, Shape shape, Blob *data);
Value *weights(DType dtype, Shape shape);

void expect(const char *name, Value *result, Match match);

/* The element of x at its own index. */
Expr *element_of(Value *x);

#endif
