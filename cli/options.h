/* The command line. One table of options serves parsing and --help. */
#ifndef NNC_CLI_OPTIONS_H
#define NNC_CLI_OPTIONS_H

#include "cli/driver.h"

/* The commands, as bits, so that an option can list those that take it. */
enum { COMPILE = 1, RUN = 2, BENCH = 4, COMPARE = 8, CACHE = 16 };

typedef struct {
    const char *model, *output;
    const char *action; /* what `cache` takes in place of a model */
    CompileOptions compile;
    Strings inputs, sizes, variants;
    Integers threads, batches;
    int64_t warmup, iterations; /* or -1 */
    double seconds;             /* or 0 */
    bool json, quiet, no_report, help, list_passes;
} Options;

/* Parses what follows the command's name. */
Options parse_options(int command, Strings arguments);

/* The compile options that result from adding FLAGS, split as a shell would, to `base`. */
CompileOptions parse_variant(const CompileOptions *base, const char *flags);

void print_options(int command);
void print_passes(void);

#endif
