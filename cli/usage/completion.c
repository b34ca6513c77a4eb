/* The scripts hold all that they offer, so a Tab never waits for nnc to start. */
#include <stdio.h>
#include <string.h>

#include "cli/usage/option.h"
#include "cli/usage/usage.h"
#include "support/spelling.h"

#define CACHE_ACTIONS "dir list clear"

typedef LIST(const Option *) OptionList;

static OptionList options_of(int bits)
{
    OptionList list = {0};
    for (const Option *option = option_table; option < option_table + option_count; option++)
        if (option->help && option->commands & bits)
            PUSH(list, option);
    return list;
}

static OptionList taken_by(const Command *command)
{
    return options_of(command->bit == CACHE ? CACHE : command->bit | BUILD);
}

static const char *spaced(Strings words)
{
    Text text = {0};
    EACH (word, words)
        text_print(&text, "%s%s", word_at ? " " : "", word);
    return text_string(&text);
}

/* With a backslash before each of the special characters. */
static const char *escaped(const char *text, const char *special)
{
    Text result = {0};
    for (const char *c = text; *c; c++)
        text_print(&result, strchr(special, *c) ? "\\%c" : "%c", *c);
    return text_string(&result);
}

static void print_bash(void)
{
    printf("_nnc() {\n    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} words=\n"
           "    [[ $word == = ]] && word=\n"
           "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD-2]}\n"
           "    case $before in\n");
    OptionList all = options_of(~0);
    EACH (option, all)
        if (choices_of(option).count)
            printf("        %s) words='%s' ;;\n", option->name, spaced(choices_of(option)));
    printf("        cache) words='" CACHE_ACTIONS "' ;;\n    esac\n"
           "    [[ $word == -* ]] && case ${COMP_WORDS[1]} in\n");
    Strings names = {0};
    for (int i = 0; i < command_count; i++) {
        Strings flags = {0};
        OptionList own = taken_by(commands[i]);
        EACH (option, own)
            PUSH(flags, option->name);
        printf("        %s) words='%s' ;;\n", commands[i]->name, spaced(flags));
        PUSH(names, commands[i]->name);
    }
    printf("    esac\n    ((COMP_CWORD == 1)) && words='%s --help --version'\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\n"
           "complete -o default -F _nnc nnc\n",
           spaced(names));
}

static const char *zsh_specification(const Option *option)
{
    const char *head = format("*%s%s[%s]", option->name, option->value && option->name[1] == '-' ? "=" : "",
                              escaped(option->help, "[]:"));
    if (!option->value)
        return head;
    Strings choices = choices_of(option);
    return format("%s:%s:%s", head, escaped(option->value, ":"),
                  choices.count        ? format("(%s)", spaced(choices))
                  : takes_path(option) ? "_files"
                                       : " ");
}

static void print_zsh(void)
{
    printf("#compdef nnc\n_nnc() {\n    local -a names=(\n");
    for (int i = 0; i < command_count; i++)
        printf("        %s\n", shell_word(format("%s:%s", commands[i]->name, commands[i]->summary)));
    printf("    )\n    (( CURRENT == 2 )) && { _describe command names; return }\n"
           "    shift words\n    (( CURRENT-- ))\n    case $words[1] in\n");
    for (int i = 0; i < command_count; i++) {
        printf("    %s) _arguments \\\n", commands[i]->name);
        OptionList own = taken_by(commands[i]);
        EACH (option, own)
            printf("        %s \\\n", shell_word(zsh_specification(option)));
        printf("        '%s' ;;\n",
               commands[i]->bit == CACHE ? ":action:(" CACHE_ACTIONS ")" : ":model:_files");
    }
    printf("    esac\n}\nif [[ $funcstack[1] == _nnc ]]; then _nnc \"$@\"; else compdef _nnc nnc; fi\n");
}

static void print_fish_option(const Command *command, const Option *option)
{
    bool is_long = option->name[1] == '-';
    Strings choices = choices_of(option);
    printf("complete -c nnc -n '__fish_seen_subcommand_from %s' -%c %s%s -d '%s'\n", command->name,
           is_long ? 'l' : 'o', option->name + 1 + is_long,
           choices.count        ? format(" -x -a '%s'", spaced(choices))
           : takes_path(option) ? " -r"
           : option->value      ? " -x"
                                : "",
           escaped(option->help, "'"));
}

static void print_fish(void)
{
    for (int i = 0; i < command_count; i++) {
        printf("complete -c nnc -n __fish_use_subcommand -f -a %s -d '%s'\n", commands[i]->name,
               escaped(commands[i]->summary, "'"));
        OptionList own = taken_by(commands[i]);
        EACH (option, own)
            print_fish_option(commands[i], option);
    }
    printf("complete -c nnc -n '__fish_seen_subcommand_from cache' -f -a '" CACHE_ACTIONS "'\n");
}

void print_completion(const char *shell)
{
    static const char *shells[] = {"bash", "zsh", "fish"};
    static void (*const printers[])(void) = {print_bash, print_zsh, print_fish};
    for (int i = 0; i < LENGTH(shells); i++) {
        if (strcmp(shell, shells[i]) == 0) {
            printers[i]();
            return;
        }
    }
    usage_error("--completion takes bash, zsh or fish%s",
                suggestion(shell, (Strings){shells, LENGTH(shells)}));
}
