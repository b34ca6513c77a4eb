/* The manual page, from the tables of commands and options. */
#include <stdio.h>

#include "cli/usage/option.h"
#include "cli/usage/usage.h"

static const char *const statuses[][2] = {
    {"0", "Done"},
    {"1", "The model, the data or the machine is at fault"},
    {"2", "Wrong usage"},
    {"3", "A check that was asked for has failed, and no artifact was written"},
};

static const char *const variables[][2] = {
    {"NNC_CACHE_DIR", "The cache. The default is nnc in $XDG_CACHE_HOME, or in ~/.cache"},
    {"NNC_CACHE_SIZE",
     "The most that builds may take there, such as 500M. The default is 4G, and 0 keeps none"},
    {"NNC_CPU", "The code path that an artifact is loaded with"},
    {"NNC_NVRTC", "The NVRTC library that compiles CUDA kernels"},
    {"TMPDIR", "Where builds that are only measured are written"},
};

static const char *const examples[][2] = {
    {"nnc inspect model.onnx", "What is in a model, and whether it will compile"},
    {"nnc compile model.onnx -o model.so", "Compile it for this machine"},
    {"nnc verify model.so --reference model.onnx", "Check the artifact's answers"},
    {"nnc profile model.so --html profile.html", "See where its time goes"},
    {"nnc advise model.onnx --goal latency", "Try what could make it faster"},
};

/* A bare hyphen may be set as a dash, which a shell does not take. */
static const char *roff(const char *text)
{
    Text escaped = {0};
    for (const char *c = text; *c; c++)
        text_print(&escaped, *c == '-' ? "\\%c" : *c == '"' ? "\\(dq" : "%c", *c);
    return text_string(&escaped);
}

static void print_item(const char *name, const char *value, const char *meaning)
{
    printf(".TP\n\\fB%s\\fR%s\\fI%s\\fR\n\\&%s.\n", roff(name), value ? " " : "", value ? roff(value) : "",
           roff(meaning));
}

static void print_section(const char *title, const char *const (*items)[2], int count)
{
    printf(".SH %s\n", title);
    for (int i = 0; i < count; i++)
        print_item(items[i][0], NULL, items[i][1]);
}

static void print_options(int wanted, int unwanted)
{
    for (const Option *option = option_table; option < option_table + option_count; option++)
        if (option->help && option->commands & wanted && (option->commands & unwanted) != unwanted)
            print_item(option->name, option->value, option->help);
}

void print_manual(void)
{
    const int common = COMPILE | RUN | INSPECT | BENCH;
    printf(".TH NNC 1 \"\" \"nnc " NNC_VERSION "\"\n"
           ".SH NAME\nnnc \\- an ahead-of-time compiler for ONNX models\n"
           ".SH SYNOPSIS\n\\fBnnc\\fR \\fICOMMAND\\fR \\fIMODEL\\fR [\\fIOPTIONS\\fR]\n.br\n"
           "\\fBnnc\\fR \\fB\\-\\-version\\fR | \\fB\\-\\-manual\\fR |\n"
           "\\fB\\-\\-completion\\fR \\fIbash|zsh|fish\\fR\n"
           ".SH DESCRIPTION\nnnc turns an ONNX model into an artifact:\n"
           "one file of native code or CUDA kernels, with the weights.\n"
           "An artifact is a program, so run only those that you trust.\n.PP\n"
           "\\fIMODEL\\fR is an artifact or an ONNX file, which is compiled first.\n"
           "Results go to standard output, and messages to standard error.\n"
           ".SH COMMANDS\n");
    for (int i = 0; i < command_count; i++) {
        printf(".SS nnc %s %s\n%s.\n", commands[i]->name, roff(commands[i]->arguments),
               roff(commands[i]->summary));
        print_options(commands[i]->bit, common);
    }
    printf(".SH COMMON OPTIONS\n");
    for (const Option *option = option_table; option < option_table + option_count; option++)
        if (option->help && (option->commands & common) == common)
            print_item(option->name, option->value, option->help);
    printf(".SH COMPILE OPTIONS\nEvery command takes these with an ONNX file.\nThose that name something "
           "repeat.\n");
    print_options(BUILD, common);
    print_section("EXIT STATUS", statuses, LENGTH(statuses));
    print_section("ENVIRONMENT", variables, LENGTH(variables));
    print_section("EXAMPLES", examples, LENGTH(examples));
}
