/* How to use the command, for people and for shells. Each prints to standard output. */
#ifndef NNC_CLI_USAGE_USAGE_H
#define NNC_CLI_USAGE_USAGE_H

#include "cli/commands.h"

/* help.c */
void print_overview(void);
void print_help(const Command *command);
void print_passes(void);

/* manual.c: nnc(1), in roff. */
void print_manual(void);

/* completion.c: a script for bash, zsh or fish. */
void print_completion(const char *shell);

#endif
