/* nnc run. */
#ifndef NNC_CLI_RUN_RUN_H
#define NNC_CLI_RUN_RUN_H

#include "cli/model.h"
#include "cli/report.h"

enum { SHOWN_VALUES = 6 };

/* outputs.c: adds `outputs`, a summary of each, and saves them unless `path` is NULL. */
void deliver_outputs(json_t *result, Arrays outputs, const char *path);
bool names_npy(const char *path);

/* folder.c: adds `samples`, `batches` and `seconds`. */
void run_folder(const Options *options, const nnc_model *model, json_t *result);

#endif
