/* The commands. Each fills in one result, of which its text and its JSON are views. */
#ifndef NNC_CLI_COMMANDS_H
#define NNC_CLI_COMMANDS_H

#include "cli/options.h"
#include "cli/report.h"

typedef struct {
    const char *name;
    int bit;               /* in the table of options */
    const char *arguments; /* for the help */
    const char *summary;
    /* May change the options, so as to settle defaults. */
    void (*perform)(Options *options, json_t *result);
    void (*print)(const json_t *result);
} Command;

extern const Command compile_command, run_command, bench_command, compare_command, cache_command;

/* Refuses an -o that would overwrite the model, mix with JSON, or put `binary` data on a terminal. */
void check_output(const Options *options, bool binary);

/* A command that writes a file has only a summary left to print, which --quiet and -o - drop. */
bool result_is_wanted(const Options *options);

#endif
