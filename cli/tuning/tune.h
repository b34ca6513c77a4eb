/* -O3: choosing kernels by their times on this machine. */
#ifndef NNC_CLI_TUNING_TUNE_H
#define NNC_CLI_TUNING_TUNE_H

#include <jansson.h>

#include "cli/compile/driver.h"

/* Gives the nodes of `graph`, which has been through the passes, the candidates that have won. If the
 * model cannot be timed, says why and leaves it as it is. Returns a report, which the session owns. */
json_t *tune_graph(Graph *graph, const char *model, const CompileOptions *options);

/* The report in a line. */
const char *tuning_text(const json_t *report);

#endif
