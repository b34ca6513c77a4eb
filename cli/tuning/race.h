/* Racing two builds of one model. Weights are cold at batch 1, so a kernel is only ever timed in its place in
 * a whole run. */
#ifndef NNC_CLI_TUNING_RACE_H
#define NNC_CLI_TUNING_RACE_H

#include "cli/model.h"
#include "cli/tuning/record.h"

/* The model. Its tunable nodes fall into kinds, each of one key. */
typedef struct {
    const char *path;
    const Graph *graph; /* after the passes; each build is of a copy */
    const CompileOptions *options;
    Integers kind_of; /* for each node that find_tunables gives */
    int kinds;
} Course;

typedef struct {
    const Course *course;
    nnc_model *model;
    Integers kind_at;       /* for each launch site: the kind that is charged with it, or -1 */
    uint64_t *fingerprints; /* for each kind: of its kernels */
    Runner *runner;         /* for the caller to set */
} Entrant;

/* Compiles and loads the model, with choices[k] as the candidate of kind k. */
Entrant build_entrant(const Course *course, const int *choices);

/* Sets a trial for each kind. Returns false instead if the deadline, a `seconds_now`, comes first. */
bool race_kinds(const Entrant *standard, const Entrant *challenger, double deadline, Trial *trials);

/* Times whole runs. */
Trial race_whole(const Entrant *standard, const Entrant *challenger);

#endif
