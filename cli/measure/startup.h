/* What it costs a process to start using an artifact whose file is in the page cache. */
#ifndef NNC_CLI_STARTUP_H
#define NNC_CLI_STARTUP_H

#include "cli/model.h"

typedef struct {
    Runner *runner;
    double load_ms;
    double first_run_ms; /* with making the threads and the context */
    /* How far the process's resident memory grew over those and a second run, with the weights that were
     * touched. NaN if the system does not tell. */
    double peak_bytes;
} Startup;

/* Loads the artifact anew, with threads of its own. */
Startup start_model(const char *label, const char *path, int device, int threads, Arrays inputs);

/* Frees all of that. */
void stop_model(const Startup *startup);

#endif
