/* Showing the lossy passes what their graph computes on the calibration samples. */
#ifndef NNC_CLI_LOSSY_PROBE_H
#define NNC_CLI_LOSSY_PROBE_H

#include "cli/dataset.h"
#include "cli/driver.h"

/* Compiles and loads a copy of the graph whose outputs are these values, for this machine's processor
 * whatever the target. */
nnc_model *build_for_host(const Graph *graph, Values outputs);

const Probe *probe_new(const Dataset *samples, nnc_pool *pool);

#endif
