#include "cli/options.h"

#include <string.h>

#include "cli/data/data.h"
#include "cli/lossy/request.h"
#include "cli/report.h"
#include "cli/usage/option.h"
#include "support/spelling.h"

static const Option *find_option(int commands, const char *name)
{
    Strings fitting = {0};
    bool elsewhere = false;
    for (const Option *option = option_table; option < option_table + option_count; option++) {
        if (strcmp(name, option->name) == 0 && option->commands & commands)
            return option;
        elsewhere |= strcmp(name, option->name) == 0;
        if (option->commands & commands)
            PUSH(fitting, option->name);
    }
    if (elsewhere)
        usage_error("%s does not apply to %s", name, commands == BUILD ? "a variant" : "this command");
    usage_error("unknown option '%s'%s", printable(name), suggestion(name, fitting));
}

const char *shell_word(const char *word)
{
    if (*word && !strpbrk(word, " \t\n\"'\\*?[]$`&|;<>()#~!{}"))
        return word;
    Text text = {0};
    for (const char *c = word; *c; c++)
        text_print(&text, *c == '\'' ? "%c\\''" : "%c", *c);
    return format("'%s'", text_string(&text));
}

static const char *with_flag(const char *flags, const Option *option, const char *value)
{
    return format("%s%s%s%s%s", flags, *flags ? " " : "", option->name, *value ? " " : "",
                  *value ? shell_word(value) : "");
}

static void record_flag(CompileOptions *compile, const Option *option, const char *value)
{
    compile->flags = with_flag(compile->flags, option, value);
    compile->record = with_flag(compile->record, option, takes_path(option) ? option->value : value);
}

/* Applies the option at `position`, and returns how many arguments it took. */
static int apply_option(int commands, Strings arguments, int position, Options *options)
{
    const char *word = arguments.at[position];
    const char *equals = word[1] == '-' ? strchr(word, '=') : NULL;
    const Option *option = find_option(commands, equals ? format("%.*s", (int)(equals - word), word) : word);
    bool takes_next = option->value && !equals;
    if (equals && !option->value)
        usage_error("%s takes no value", option->name);
    const char *value = equals ? equals + 1 : "";
    if (takes_next && position + 1 < arguments.count)
        value = arguments.at[position + 1];
    if (option->value && !*value)
        usage_error("%s needs a value: %s", option->name, option->value);
    option->set(option, value, (char *)options + option->field);
    if (option->commands & BUILD)
        record_flag(&options->compile, option, value);
    return 1 + takes_next;
}

/* Splits at spaces, except inside quotes or after a backslash. */
static Strings split_words(const char *flags)
{
    Strings words = {0};
    for (const char *c = flags + strspn(flags, " \t"); *c; c += strspn(c, " \t")) {
        Text word = {0};
        char quote = 0;
        for (; *c && (quote || (*c != ' ' && *c != '\t')); c++) {
            if (quote ? *c == quote : *c == '"' || *c == '\'')
                quote = (char)(quote ? 0 : *c);
            else
                text_append(&word, !quote && c[0] == '\\' && c[1] ? ++c : c, 1);
        }
        if (quote)
            usage_error("--variant has an unclosed quote: %s", printable(flags));
        PUSH(words, text_string(&word));
    }
    return words;
}

static void check_cuda_options(const CompileOptions *compile)
{
    const char *given = compile->architectures ? "--arch" : compile->tf32 ? "--tf32" : NULL;
    if (given && !compile->cuda)
        usage_error("%s needs --target cuda", given);
}

/* `flags` keeps only the preset itself, since a variant may add flags that change what it stands for. */
static void expand_preset(Options *options)
{
    CompileOptions *compile = &options->compile;
    if (!compile->preset)
        return;
    const char *given = compile->flags;
    Strings words = split_words(compile->preset_flags = preset_flags(compile));
    for (int i = 0; i < words.count;)
        i += apply_option(BUILD, words, i, options);
    compile->flags = given;
}

static void finish_compile_options(Options *options, bool is_variant)
{
    check_cuda_options(&options->compile);
    expand_preset(options);
    check_lossy_options(&options->compile, is_variant);
    suit_passes_to_target(&options->compile);
}

static void take_operand(int command, const char *word, Options *options)
{
    const char **operand = command == CACHE ? &options->action : &options->model;
    if (*operand)
        usage_error("one %s is enough: '%s' follows '%s'", command == CACHE ? "action" : "model",
                    printable(word), printable(*operand));
    *operand = word;
}

Options parse_options(int command, Strings arguments)
{
    Options options = {.compile = {.import.read_tensor = read_constant,
                                   .pipeline.level = 2,
                                   .flags = "",
                                   .record = "",
                                   .device = -1,
                                   .tuning.seconds = 120},
                       .warmup = -1,
                       .iterations = -1,
                       .tolerance = 1e-4,
                       .max_slowdown = -1};
    bool past_options = false;
    for (int i = 0; i < arguments.count;) {
        const char *word = arguments.at[i];
        if (!past_options && strcmp(word, "--") == 0) {
            past_options = true;
            i++;
        } else if (!past_options && word[0] == '-' && word[1]) {
            i += apply_option(command == CACHE ? command : command | BUILD, arguments, i, &options);
        } else {
            take_operand(command, arguments.at[i++], &options);
        }
    }
    options.compile.cuda |= options.compile.emit == EMIT_CUDA;
    /* A variant, a trial or an artifact's own flags may add what is missing. */
    if (command != BUILD && command != ADVISE && !options.variants.count && !options.reference)
        finish_compile_options(&options, false);
    options.compile.tuning.threads = options.threads.count ? (int)options.threads.at[0] : 0;
    return options;
}

CompileOptions parse_variant(const CompileOptions *base, const char *flags)
{
    /* Parsing the base's flags again gives lists that no other variant shares. */
    Options options = parse_options(BUILD, split_words(base->flags));
    Strings words = split_words(flags);
    for (int i = 0; i < words.count;) {
        if (words.at[i][0] != '-')
            usage_error("--variant takes compile options, and '%s' is not one", printable(words.at[i]));
        i += apply_option(BUILD, words, i, &options);
    }
    finish_compile_options(&options, true);
    options.compile.no_cache = base->no_cache;
    options.compile.device = base->device;
    options.compile.tuning.threads = base->tuning.threads;
    return options.compile;
}

const char *flags_of(const char *flags, int groups)
{
    Strings words = split_words(flags);
    const char *kept = "";
    for (int i = 0; i < words.count; i++) {
        const Option *option = find_option(BUILD, words.at[i]);
        const char *value = option->value && i + 1 < words.count ? words.at[++i] : "";
        if (option->commands & groups)
            kept = with_flag(kept, option, value);
    }
    return kept;
}

const char *joined_flags(const char *first, const char *second)
{
    return format("%s%s%s", first, *first && *second ? " " : "", second);
}

CompileOptions parse_flags(const CompileOptions *base, const char *flags)
{
    CompileOptions bare = *base;
    bare.flags = "";
    return parse_variant(&bare, flags);
}
