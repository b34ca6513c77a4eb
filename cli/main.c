/* The nnc command: finds the subcommand, runs it in a session, and turns the outcome into an exit status. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/html/page.h"
#include "cli/usage/usage.h"
#include "support/file.h"
#include "support/spelling.h"

typedef struct {
    int count;
    char **words;
    const Command *command; /* once it is known */
} Invocation;

static const Command *find_command(const char *name)
{
    Strings names = {0};
    for (int i = 0; i < command_count; i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
        PUSH(names, commands[i]->name);
    }
    usage_error("unknown command '%s'%s", printable(name), suggestion(name, names));
}

static void perform(const Command *command, Options *options)
{
    if (!options->model && command->bit != CACHE)
        usage_error("a model is needed: nnc %s %s", command->name, command->arguments);
    silence_notes(options->quiet);
    check_side_file(options, "--html", options->html);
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
    if (options->html)
        write_page(result, options->html);
    const char *failure = command->verdict ? command->verdict(result) : NULL;
    if (failure && fflush(stdout) == 0)
        check_failed("%s", failure);
}

static void dispatch(Invocation *invocation)
{
    const Command *command = invocation->command = find_command(invocation->words[1]);
    Options options =
        parse_options(command->bit, (Strings){(const char **)invocation->words + 2, invocation->count - 2});
    if (options.help)
        print_help(command);
    else if (options.list_passes)
        print_passes();
    else
        perform(command, &options);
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
    else if (strcmp(first, "--manual") == 0)
        print_manual();
    else if (strcmp(first, "--completion") == 0)
        print_completion(invocation->count > 2 ? invocation->words[2] : "");
    else
        dispatch(invocation);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write standard output: %s", strerror(errno));
}

/* LLVM and the C++ library abort when memory runs out. */
static void explain_abort(int number)
{
    static const char message[] = "nnc: error: out of memory\n";
    bool lacks_memory = errno == ENOMEM;
    remove_temporaries();
    if (lacks_memory && write(STDERR_FILENO, message, sizeof message - 1) >= 0)
        _exit(EXIT_FAILURE);
    signal(number, SIG_DFL);
    raise(number);
}

/* Jansson would leave a value out instead, and few calls can say so. */
static void *allocate_json(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        abort();
    return memory;
}

int main(int argc, char **argv)
{
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = explain_abort}, NULL);
    json_set_alloc_funcs(allocate_json, free);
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
