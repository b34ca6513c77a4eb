/* A progress bar on standard error. Only a terminal gets one, and only if notes are wanted. */
#ifndef NNC_CLI_PROGRESS_H
#define NNC_CLI_PROGRESS_H

#include <stdbool.h>

typedef struct {
    bool visible;
    const char *title;
} Progress;

Progress progress_begin(const char *title);

/* `done` runs from 0 to 1. */
void progress_show(Progress progress, double done, const char *activity);

/* Leaves the line empty. */
void progress_end(Progress progress);

#endif
