/* The commands. Each fills in one result, of which its text, its JSON and its web page are views. */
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
    /* Optional: why a check that was asked for has failed, or NULL. The result is shown either way. */
    const char *(*verdict)(const json_t *result);
} Command;

extern const Command compile_command, run_command, bench_command, compare_command, inspect_command,
    profile_command, verify_command, advise_command, cache_command;

extern const Command *const commands[];
extern const int command_count;

/* Refuses an -o that would overwrite the model, mix with JSON, or put `binary` data on a terminal. */
void check_output(const Options *options, bool binary);

/* Refuses, before any work is done, a further file that would overwrite those or cannot be written. */
void check_side_file(const Options *options, const char *option, const char *path);

/* A command that writes a file has only a summary left to print, which --quiet and -o - drop. */
bool result_is_wanted(const Options *options);

#endif
