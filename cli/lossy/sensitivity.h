/* How much each layer's rounding alone changes the model's outputs. */
#ifndef NNC_CLI_LOSSY_SENSITIVITY_H
#define NNC_CLI_LOSSY_SENSITIVITY_H

#include "cli/lossy/job.h"

/* The metric that layers are ranked by: l2, unless the budget is for channels. */
Metric ranking_metric(const Job *job);

/* Sets the job's sensitivities, of the layers that make any difference. It takes one compile, and about
 * `runs` runs but at least one for each layer. */
void rank_layers(Job *job, int runs);

void sort_worst_first(Sensitivities layers);

#endif
