/* --help and --list-passes. */
#include <stdio.h>

#include "cli/usage/option.h"
#include "cli/usage/usage.h"

void print_overview(void)
{
    Grid grid = {.alignment = "ll"};
    for (int i = 0; i < command_count; i++)
        grid_row(&grid, "  %s\t%s", commands[i]->name, commands[i]->summary);
    printf("nnc compiles ONNX models ahead of time.\n\n"
           "Usage: nnc COMMAND MODEL [OPTIONS]\n"
           "       nnc cache dir|list|clear\n"
           "       nnc COMMAND --help\n"
           "       nnc --version | --manual | --completion bash|zsh|fish\n\n"
           "Commands:\n");
    grid_print(&grid);
    printf("\nExit status: 0 done, 1 the model, the data or the machine is at fault, 2 wrong usage,\n"
           "3 a check that was asked for has failed.\n");
}

static void print_group(const char *title, int takers)
{
    Grid grid = {.alignment = "ll"};
    for (int i = 0; i < option_count; i++)
        if (option_table[i].commands & takers && option_table[i].help)
            grid_row(&grid, "  %s %s\t%s", option_table[i].name,
                     option_table[i].value ? option_table[i].value : "", option_table[i].help);
    printf("\n%s\n", title);
    grid_print(&grid);
}

void print_help(const Command *command)
{
    printf("Usage: nnc %s %s [OPTIONS]\n\n%s.\n", command->name, command->arguments, command->summary);
    print_group("Options:", command->bit);
    if (command->bit != CACHE)
        print_group("Compile options, for an ONNX file. Those that name something repeat:", BUILD);
}

void print_passes(void)
{
    Grid grid = {.alignment = "lll"};
    for (int i = 0; i < pass_count; i++)
        if (passes[i].summary) /* not a repeat */
            grid_row(&grid, "%s\t%s\t%s", passes[i].name,
                     passes[i].level == ON_REQUEST ? "--enable" : format("-O%d", passes[i].level),
                     passes[i].summary);
    grid_print(&grid);
}
