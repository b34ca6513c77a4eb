/* The nnc command: finds the subcommand, runs it in a session, and turns the outcome into an exit status. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"

static const Command *const commands[] = {&compile_command, &run_command, &bench_command, &compare_command,
                                          &cache_command};

/* These are reserved, so that they get a better answer than "unknown". */
static const char *const planned[] = {"inspect", "profile", "verify", "advise"};

typedef struct {
    int count;
    char **words;
    const Command *command; /* once it is known */
} Invocation;

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

void check_output(const Options *options, bool binary)
{
    struct stat model, output;
    if (is_standard_output(options->output)) {
        if (options->json)
            usage_error("--json and the output would both go to standard output: give -o FILE");
        if (binary && isatty(STDOUT_FILENO))
            usage_error("-o - would write binary data to the terminal: redirect it, or give -o FILE");
    } else if (stat(options->model, &model) == 0 && stat(options->output, &output) == 0 &&
               model.st_dev == output.st_dev && model.st_ino == output.st_ino) {
        usage_error("the output %s would overwrite the model: give another with -o",
                    printable(options->output));
    }
}

bool result_is_wanted(const Options *options)
{
    return options->json || !options->output || !(options->quiet || is_standard_output(options->output));
}

static void print_overview(void)
{
    Grid grid = {.alignment = "ll"};
    for (int i = 0; i < LENGTH(commands); i++)
        grid_row(&grid, "  %s\t%s", commands[i]->name, commands[i]->summary);
    printf("nnc compiles ONNX models ahead of time.\n\n"
           "Usage: nnc COMMAND MODEL [OPTIONS]\n"
           "       nnc cache dir|list|clear\n"
           "       nnc COMMAND --help\n"
           "       nnc --version\n\n"
           "Commands:\n");
    grid_print(&grid);
    printf("\nExit status: 0 done, 1 the model, the data or the machine is at fault, 2 wrong usage,\n"
           "3 --max-error cannot be met.\n");
}

static const Command *find_command(const char *name)
{
    for (int i = 0; i < LENGTH(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    for (int i = 0; i < LENGTH(planned); i++)
        if (strcmp(name, planned[i]) == 0)
            usage_error("the command %s is not available in nnc " NNC_VERSION, name);
    usage_error("unknown command '%s'", printable(name));
}

static void perform(const Command *command, Options *options)
{
    if (!options->model && command->bit != CACHE)
        usage_error("a model is needed: nnc %s %s", command->name, command->arguments);
    silence_notes(options->quiet);
    json_t *result = result_new(command->name);
    if (options->model)
        add_members(result, "{s:s}", "model", valid_utf8(options->model));
    command->perform(options, result);
    if (options->json) {
        json_dumpf(result, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
        putchar('\n');
    } else if (result_is_wanted(options)) {
        command->print(result);
    }
}

static void dispatch(Invocation *invocation)
{
    const Command *command = invocation->command = find_command(invocation->words[1]);
    Options options =
        parse_options(command->bit, (Strings){(const char **)invocation->words + 2, invocation->count - 2});
    if (options.help) {
        printf("Usage: nnc %s %s [OPTIONS]\n\n%s.\n", command->name, command->arguments, command->summary);
        print_options(command->bit);
    } else if (options.list_passes) {
        print_passes();
    } else {
        perform(command, &options);
    }
}

static void start(void *argument)
{
    Invocation *invocation = argument;
    if (invocation->count < 2)
        usage_error("a command is needed, such as: nnc compile model.onnx -o model.so");
    const char *first = invocation->words[1];
    if (strcmp(first, "--version") == 0)
        puts("nnc " NNC_VERSION);
    else if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        print_overview();
    else if (strcmp(first, "--list-passes") == 0)
        print_passes();
    else
        dispatch(invocation);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write standard output: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    Invocation invocation = {argc, argv};
    char *failure = session_run(start, &invocation);
    if (!failure)
        return EXIT_SUCCESS;
    fprintf(stderr, "nnc: error: %s\n", failure);
    free(failure);
    if (failure_status() != EXIT_USAGE)
        return failure_status();
    const Command *command = invocation.command;
    fprintf(stderr, "See `nnc %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}
