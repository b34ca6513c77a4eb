/* Small real artifacts for the runtime's tests. All that is returned is freed with the session. */
#ifndef NNC_TESTS_RUNTIME_FIXTURE_H
#define NNC_TESTS_RUNTIME_FIXTURE_H

#include <string.h>

#include "runtime/nnc.h"
#include "tests/unit/unit.h"

enum { WIDTH = 48, TABLE_ROWS = 10 };

/* Inputs x and z, [rows, WIDTH], with rows from 0 to `most_rows` (0 for no bound). Outputs y = x W W + z,
 * where W is `scale` times a rotation of the columns by one, and sums [rows], of y's rows. Returns the
 * path. */
const char *compile_layers(int64_t most_rows, float scale);

/* Input ids [count], int64. Output found [count] = 10 * ids, looked up in a table of TABLE_ROWS. */
const char *compile_lookup(void);

/* Input x [2, count], int32. State LOG_STATE [2, length] has each x appended, with `length` and `count` up to
 * `most` (0 for no bound). State TOTAL_STATE [2] adds up x's rows. Output sums [2], of the log's rows. A run
 * with a negative element fails after it has written both states. */
enum { LOG_STATE, TOTAL_STATE };
const char *compile_recorder(int64_t most);

/* Runs on the numbers from `first` on, and their doubles. */
nnc_status record(nnc_context *context, int64_t first, int64_t count);

/* Whether both states are those of the numbers below `length`. */
bool has_recorded(nnc_context *context, int64_t length);

nnc_model *load_model(const char *path);
nnc_context *open_context(const nnc_model *model, nnc_context_options options);

/* The arguments of one run of the layers, with seeded inputs and outputs that the context owns. */
typedef struct {
    nnc_tensor inputs[2], outputs[2];
} Call;

Call layers_call(int64_t rows, uint64_t seed);
nnc_status run_layers(nnc_context *context, Call *call);
bool layers_are_right(const Call *call, float scale);

/* Asserts the status, and that the message contains the text. */
#define ASSERT_FAILS(call, status, text) CU_ASSERT(failed_with(call, status, text))
bool failed_with(nnc_status actual, nnc_status expected, const char *text);

#endif
