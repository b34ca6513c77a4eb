/* nnc advise: the profile suggests ideas, each is built and raced against the model as it was given, and only
 * what was measured is advised. */
#ifndef NNC_CLI_ADVISE_ADVISE_H
#define NNC_CLI_ADVISE_ADVISE_H

#include "cli/data/dataset.h"
#include "cli/measure/timing.h"

/* Ideas of one kind exclude each other, and those of different kinds combine. */
typedef enum { LEVEL, SHAPES, STATE, NUMBERS, ALGORITHM, STORAGE, THREADS, BATCH, KINDS } IdeaKind;

typedef struct {
    IdeaKind kind;
    const char *title;
    const char *flags; /* to add to the user's; never NULL */
    int threads;       /* or 0 to keep them */
    int64_t batch;     /* likewise */
    bool is_lossy;
    double promise; /* the share of the time that it bears on. It only decides what is tried first */
} Idea;

typedef LIST(Idea) Ideas;

typedef enum { HELPS, NO_GAIN, TOO_INEXACT, FAILED } Outcome;

typedef struct {
    Idea idea;
    const char *failure; /* why it could not be measured, or NULL */
    Estimate speedup;    /* for each sample */
    Samples times;
    double error, artifact_bytes, memory_bytes, compile_seconds;
    double gain; /* towards the goal, as a factor */
    Outcome outcome;
} Trial;

typedef LIST(Trial) Trials;

typedef struct {
    const Options *options;
    const char *flags;   /* the user's, for the base */
    const char *samples; /* and those that a lossy trial adds */
    Build base;
    int threads;
    nnc_pool *pool;
    Arrays inputs;
    Table varying; /* the base's dimensions on which the samples differ from those */
    Dataset validation;
    double most_error;
    json_t *profile; /* of the base */
} Study;

/* study.c */
Study open_study(const Options *options);

/* ideas.c: the most promising first. Those that the profile rules out go to `untried` in the result. */
Ideas gather_ideas(const Study *study, json_t *result);
void say_untried(json_t *result, const char *title, const char *reason);

/* states.c: --state for the inputs and outputs that look like a cache, or "". */
const char *state_flags(const nnc_model *model);

/* trial.c */
Trial run_trial(const Study *study, Idea idea);

/* The command that builds the idea, or if it needs threads or a batch, that measures it. */
const char *command_of(const Study *study, Idea idea);

double memory_of(const Runner *runner);

/* text.c */
void print_advice(const json_t *result);

#endif
