/* Showing the lossy passes what their graph computes on the calibration samples. */
#ifndef NNC_CLI_LOSSY_PROBE_H
#define NNC_CLI_LOSSY_PROBE_H

#include "cli/data/dataset.h"
#include "transforms/lossy/options.h"

const Probe *probe_new(const Dataset *samples, nnc_pool *pool);

#endif
