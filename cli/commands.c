#include "cli/commands.h"

#include <string.h>
#include <unistd.h>

#include "support/file.h"

const Command *const commands[] = {&compile_command, &run_command,     &bench_command,
                                   &compare_command, &inspect_command, &profile_command,
                                   &verify_command,  &advise_command,  &cache_command};

const int command_count = LENGTH(commands);

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

void check_output(const Options *options, bool binary)
{
    if (is_standard_output(options->output)) {
        if (options->json)
            usage_error("--json and the output would both go to standard output: give -o FILE");
        if (binary && isatty(STDOUT_FILENO))
            usage_error("-o - would write binary data to the terminal: redirect it, or give -o FILE");
    } else if (is_same_file(options->model, options->output)) {
        usage_error("the output %s would overwrite the model: give another with -o",
                    printable(options->output));
    }
}

void check_side_file(const Options *options, const char *option, const char *path)
{
    if (!path)
        return;
    if (is_standard_output(path))
        usage_error("%s takes a file, since the result goes to standard output", option);
    const char *const others[] = {options->model, options->output, options->reference, options->baseline,
                                  path == options->html ? options->trace : NULL};
    for (int i = 0; i < LENGTH(others); i++)
        if (is_same_file(path, others[i]))
            usage_error("%s %s would overwrite a file that the command also uses", option, printable(path));
    discard_temporary(temporary_file(path));
}

bool result_is_wanted(const Options *options)
{
    return options->json || !options->output || !(options->quiet || is_standard_output(options->output));
}
