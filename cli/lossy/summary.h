/* The report that ends a lossy compile. It holds only what was measured, and says why the rest was not. */
#ifndef NNC_CLI_LOSSY_SUMMARY_H
#define NNC_CLI_LOSSY_SUMMARY_H

#include "cli/lossy/job.h"

/* Races the artifact against the job's reference. `model` is NULL if the job has an obstacle. */
json_t *summarise_loss(const Job *job, const nnc_model *model, int64_t artifact_bytes);

void print_loss(const json_t *summary);

#endif
