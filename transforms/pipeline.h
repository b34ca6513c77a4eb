/* The graph passes, in the order they run. */
#ifndef NNC_TRANSFORMS_PIPELINE_H
#define NNC_TRANSFORMS_PIPELINE_H

#include "transforms/lossy/options.h"

enum { ON_REQUEST = 4 }; /* above every level: only --enable runs such a pass */

typedef struct {
    const char *name;
    int level; /* the lowest that runs it */
    const char *summary;
    void (*run)(Graph *graph); /* NULL for a choice that code generation makes */
    /* In place of `run`, for a pass that changes numbers. Returns whether `how` asks for it. */
    bool (*change)(Graph *graph, const Lossy *how);
} Pass;

extern const Pass passes[];
extern const int pass_count;

/* Or NULL. */
const Pass *pass_named(const char *name);

typedef struct {
    int level;
    Strings disabled, enabled;
    Strings print_after; /* passes, or "import"; the graph goes to standard error */
    Lossy lossy;
    /* Optional: sees the graph after "import" and after each pass. */
    void (*watch)(void *watcher, const char *stage, const Graph *graph);
    void *watcher;
} PipelineOptions;

bool pass_is_on(const PipelineOptions *options, const char *name);
void turn_off_by_default(PipelineOptions *options, const char *name); /* unless it was enabled by name */
void run_pipeline(Graph *graph, const PipelineOptions *options);

/* Its three parts: the passes before those that change numbers, those, and the rest. */
void run_early_passes(Graph *graph, const PipelineOptions *options);
void run_lossy_passes(Graph *graph, const PipelineOptions *options);
void run_late_passes(Graph *graph, const PipelineOptions *options);

#endif
