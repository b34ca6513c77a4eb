/* --max-error: giving up as little of what was asked as it takes for the error to be within its limits. */
#ifndef NNC_CLI_LOSSY_BUDGET_H
#define NNC_CLI_LOSSY_BUDGET_H

#include "cli/lossy/job.h"

/* Returns a copy of the graph after the lossy passes, and leaves its errors and what was given up in the job.
 * Fails the check if nothing that is still lossy holds. */
Graph *meet_budget(Job *job, const Graph *graph);

/* Fails the check if the job's errors are beyond a limit. `circumstances` is for the message. */
void enforce_budget(const Job *job, const char *circumstances);

#endif
