/* Compiling a graph that is still needed. Each build is of a copy, in a session apart, so that its memory is
 * given back. The passes after the lossy ones are run on the copy. */
#ifndef NNC_CLI_LOSSY_COPIES_H
#define NNC_CLI_LOSSY_COPIES_H

#include "cli/compile/driver.h"
#include "runtime/nnc.h"

/* Returns the path of a temporary artifact. */
const char *compile_copy(const Graph *graph, const CompileOptions *options);

/* Loads one, and removes the file. `clean_up_now` frees the model early. */
nnc_model *load_copy(const char *path, const CompileOptions *options);

/* Both, for this machine's processor whatever the target. */
nnc_model *build_for_host(const Graph *graph);

#endif
