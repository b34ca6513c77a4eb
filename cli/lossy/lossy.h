/* A compile that changes numbers: the lossy passes with their samples, the budget and the report. */
#ifndef NNC_CLI_LOSSY_LOSSY_H
#define NNC_CLI_LOSSY_LOSSY_H

#include "cli/compile/driver.h"

/* compile_model, from a graph that has just been imported. */
Compilation compile_lossy(Graph *graph, const PipelineOptions *watched, const char *model, const char *output,
                          const CompileOptions *options);

#endif
