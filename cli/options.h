/* Parsing the command line. */
#ifndef NNC_CLI_OPTIONS_H
#define NNC_CLI_OPTIONS_H

#include "cli/compile/driver.h"

/* The commands, as bits, so that an option can list those that take it. */
enum {
    COMPILE = 1,
    RUN = 2,
    BENCH = 4,
    COMPARE = 8,
    CACHE = 16,
    INSPECT = 32,
    PROFILE = 64,
    VERIFY = 128,
    ADVISE = 256
};

/* The groups of compile options, which every command with a model takes, and so does a variant. */
enum {
    READING = 512,  /* what the model's inputs and outputs are */
    METHOD = 1024,  /* how to compile it */
    SAMPLES = 2048, /* data, and the limits that are measured on them */
    BUILD = READING | METHOD | SAMPLES
};

typedef enum { LATENCY, THROUGHPUT, SIZE, MEMORY } Goal;

typedef struct {
    const char *model, *output;
    const char *prefix, *html, *trace, *baseline, *reference;
    const char *action; /* what `cache` takes in place of a model */
    CompileOptions compile;
    Strings inputs, expected, sizes, variants;
    Integers threads, batches;
    int64_t warmup, iterations; /* or -1 */
    double seconds;             /* or 0 */
    double tolerance;
    double max_slowdown; /* or -1 */
    Goal goal;
    bool ablate, json, quiet, no_report, help, list_passes;
} Options;

/* Parses what follows the command's name. */
Options parse_options(int command, Strings arguments);

/* The compile options that result from adding FLAGS, split as a shell would, to `base`. */
CompileOptions parse_variant(const CompileOptions *base, const char *flags);

/* The same with only these flags. */
CompileOptions parse_flags(const CompileOptions *base, const char *flags);

/* The part of a CompileOptions' `flags` or `record` that is in these groups. */
const char *flags_of(const char *flags, int groups);
const char *joined_flags(const char *first, const char *second);

/* In quotes, if a shell needs them. */
const char *shell_word(const char *word);

#endif
