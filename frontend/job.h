/* One import of a file, for those who take its steps themselves. */
#ifndef NNC_FRONTEND_JOB_H
#define NNC_FRONTEND_JOB_H

#include "frontend/counts.h"
#include "frontend/frontend.h"
#include "frontend/scope.h"
#include "frontend/states.h"

typedef struct {
    Model *model;
    const ImportOptions *options;
    StateNames states;
    Scope scope; /* of the main graph */
    Counts unsupported;
} ImportJob;

/* The cheap steps, which decode no weight. They leave the file as the context of failures. */
ImportJob *begin_import(const char *path, const ImportOptions *options);

/* Starts the model's graph afresh, with its body open. */
void restart_graph(ImportJob *job);

Graph *finish_import(ImportJob *job);

#endif
