/* One table of options serves parsing, --help, the manual page and shell completion. */
#ifndef NNC_CLI_USAGE_OPTION_H
#define NNC_CLI_USAGE_OPTION_H

#include "cli/options.h"

typedef struct Option Option;
typedef void Setter(const Option *option, const char *value, void *field);

struct Option {
    const char *name;
    const char *value; /* its placeholder in the help, or NULL if it takes none */
    int commands;      /* or for a compile option, its group */
    Setter *set;
    size_t field;        /* of Options */
    const char *help;    /* NULL for another name of the option above */
    const char *choices; /* such as "cpu|cuda", in the order of the field's enumeration; or NULL */
};

/* table.c */
extern const Option option_table[];
extern const int option_count;

/* values.c: each checks a value, and stores it. */
Setter set_flag, set_level, set_text, add_text, add_assignment, add_pass, add_stage, add_size, set_warmup,
    set_device, set_iterations, add_threads, add_batches, set_threads, set_batch, set_seconds, set_triple,
    set_architectures, set_fraction, set_shared_bits, add_limit, set_tolerance, set_slowdown, set_choice,
    set_choice_after_none, set_if_second, set_chosen_name;

/* The words that may follow the option, if they are few. */
Strings choices_of(const Option *option);

/* Whether its value is a file or a folder. */
bool takes_path(const Option *option);

#endif
