#include "cli/options.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/data.h"
#include "cli/lossy/request.h"
#include "cli/report.h"

/* How to compile. Every command with a model takes these, and so does a variant. */
enum {
    BUILD = 32,
    MEASURING = BENCH | COMPARE,
    WITH_MODEL = COMPILE | RUN | MEASURING,
    ALL = WITH_MODEL | CACHE
};

typedef struct Option Option;
typedef void Setter(const Option *option, const char *value, void *field);

struct Option {
    const char *name;
    const char *value; /* its placeholder in the help, or NULL if it takes none */
    int commands;
    Setter *set;
    size_t field;
    const char *help; /* NULL for another name of the option above */
};

static _Noreturn void bad_value(const Option *option, const char *value, const char *expected)
{
    usage_error("%s takes %s, not '%s'", option->name, expected, printable(value));
}

static _Noreturn void not_yet(const char *name, const char *value)
{
    usage_error("%s%s%s is not available in nnc " NNC_VERSION, name, *value ? " " : "", printable(value));
}

static void set_flag(const Option *option, const char *value, void *field)
{
    (void)option, (void)value;
    *(bool *)field = true;
}

static void set_level(const Option *option, const char *value, void *field)
{
    (void)value;
    *(int *)field = option->name[2] - '0';
}

static void set_text(const Option *option, const char *value, void *field)
{
    (void)option;
    *(const char **)field = value;
}

static void add_text(const Option *option, const char *value, void *field)
{
    (void)option;
    PUSH(*(Strings *)field, value);
}

static void add_assignment(const Option *option, const char *value, void *field)
{
    if (!strchr(value, '='))
        bad_value(option, value, option->value);
    add_text(option, value, field);
}

static void add_pass(const Option *option, const char *value, void *field)
{
    if (!pass_named(value))
        usage_error("%s: there is no pass '%s'; --list-passes shows them", option->name, printable(value));
    add_text(option, value, field);
}

static void add_stage(const Option *option, const char *value, void *field)
{
    (strcmp(value, "import") == 0 ? add_text : add_pass)(option, value, field);
}

static int64_t whole_number(const Option *option, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < least || number > most)
        bad_value(option, text,
                  format("a whole number from %lld to %lld", (long long)least, (long long)most));
    return number;
}

static void add_size(const Option *option, const char *value, void *field)
{
    add_assignment(option, value, field);
    whole_number(option, strrchr(value, '=') + 1, 0, INT32_MAX);
}

static void set_warmup(const Option *option, const char *value, void *field)
{
    *(int64_t *)field = whole_number(option, value, 0, INT32_MAX);
}

static void set_device(const Option *option, const char *value, void *field)
{
    *(int *)field = (int)whole_number(option, value, 0, INT32_MAX);
}

static void set_iterations(const Option *option, const char *value, void *field)
{
    *(int64_t *)field = whole_number(option, value, 1, INT32_MAX);
}

static void add_counts(const Option *option, const char *value, int64_t most, Integers *counts)
{
    char *rest = format("%s", value);
    for (const char *item; (item = strsep(&rest, ","));)
        PUSH(*counts, whole_number(option, item, 1, most));
}

static void add_threads(const Option *option, const char *value, void *field)
{
    add_counts(option, value, NNC_MAX_THREADS, field);
}

static void add_batches(const Option *option, const char *value, void *field)
{
    add_counts(option, value, INT32_MAX, field);
}

static void set_threads(const Option *option, const char *value, void *field)
{
    *(Integers *)field = (Integers){0};
    PUSH(*(Integers *)field, whole_number(option, value, 1, NNC_MAX_THREADS));
}

static void set_batch(const Option *option, const char *value, void *field)
{
    *(Integers *)field = (Integers){0};
    PUSH(*(Integers *)field, whole_number(option, value, 1, INT32_MAX));
}

static void set_seconds(const Option *option, const char *value, void *field)
{
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !isfinite(seconds) || seconds <= 0)
        bad_value(option, value, "a positive number of seconds");
    *(double *)field = seconds;
}

static void set_cpu(const Option *option, const char *value, void *field)
{
    if (strcmp(value, "portable") == 0 || strchr(value, ','))
        not_yet(option->name, value);
    *(const char **)field = strcmp(value, "native") == 0 ? NULL : value;
}

static void set_target(const Option *option, const char *value, void *field)
{
    if (strcmp(value, "cpu") != 0 && strcmp(value, "cuda") != 0)
        bad_value(option, value, option->value);
    *(bool *)field = strcmp(value, "cuda") == 0;
}

static void set_architectures(const Option *option, const char *value, void *field)
{
    if (!are_architectures(value))
        bad_value(option, value, "names such as sm_80,sm_90");
    *(const char **)field = value;
}

static void set_emit(const Option *option, const char *value, void *field)
{
    static const char *const kinds[] = {[EMIT_SO] = "so",     [EMIT_IR] = "ir",   [EMIT_DOT] = "dot",
                                        [EMIT_LLVM] = "llvm", [EMIT_ASM] = "asm", [EMIT_CUDA] = "cuda"};
    if (strcmp(value, "obj") == 0)
        not_yet(option->name, value);
    for (int kind = 0; kind < LENGTH(kinds); kind++) {
        if (strcmp(value, kinds[kind]) == 0) {
            ((CompileOptions *)field)->emit = kind;
            return;
        }
    }
    bad_value(option, value, option->value);
}

static void set_quantize(const Option *option, const char *value, void *field)
{
    static const char *const modes[] = {[FP16] = "fp16",
                                        [BFLOAT16] = "bf16",
                                        [INT8] = "int8",
                                        [INT8_DYNAMIC] = "int8-dynamic",
                                        [INT8_WEIGHTS] = "int8-weights",
                                        [INT4_WEIGHTS] = "int4-weights"};
    for (int mode = FP16; mode < LENGTH(modes); mode++) {
        if (strcmp(value, modes[mode]) == 0) {
            *(QuantizeMode *)field = mode;
            return;
        }
    }
    bad_value(option, value, "fp16|bf16|int8|int8-dynamic|int8-weights|int4-weights");
}

static void set_ranges(const Option *option, const char *value, void *field)
{
    static const char *const methods[] = {
        [LEAST_ERROR] = "least-error", [PERCENTILE] = "percentile", [MINMAX] = "min-max"};
    for (int method = 0; method < LENGTH(methods); method++) {
        if (strcmp(value, methods[method]) == 0) {
            *(RangeMethod *)field = method;
            return;
        }
    }
    bad_value(option, value, "least-error|percentile|min-max");
}

static void set_fraction(const Option *option, const char *value, void *field)
{
    char *end;
    double fraction = strtod(value, &end);
    if (*end || !(fraction > 0 && fraction < 1))
        bad_value(option, value, "a fraction above 0 and below 1");
    *(double *)field = fraction;
}

static void set_prune_style(const Option *option, const char *value, void *field)
{
    *(bool *)field = strcmp(value, "unstructured") == 0;
    if (!*(bool *)field && strcmp(value, "structured") != 0)
        bad_value(option, value, "structured|unstructured");
}

static void set_shared_bits(const Option *option, const char *value, void *field)
{
    *(int *)field = (int)whole_number(option, value, 1, 8);
}

/* A later limit takes the place of an earlier one for its metric. */
static void add_limit(const Option *option, const char *value, void *field)
{
    Limit limit = {L2};
    const char *number = value;
    for (int metric = 0; metric < METRICS; metric++) {
        const char *prefix = format("%s=", metric_names[metric]);
        if (strncmp(value, prefix, strlen(prefix)) == 0) {
            limit.metric = metric;
            number += strlen(prefix);
        }
    }
    char *end;
    limit.most = strtod(number, &end);
    if (end == number || *end || !isfinite(limit.most) || signbit(limit.most))
        bad_value(option, value,
                  "an error such as 0.01, which may follow l2=, channel-l2=, cosine= or top1=");
    Limits *limits = field, earlier = *limits;
    limits->count = 0;
    EACH (other, earlier)
        if (other.metric != limit.metric)
            PUSH(*limits, other);
    PUSH(*limits, limit);
}

#define AT(member) offsetof(Options, member)

/* clang-format off */
static const Option table[] = {
    {"-o", "FILE", COMPILE, set_text, AT(output), "Where to write, or - (default: MODEL.so; for text, -)"},
    {"--emit", "so|ir|llvm|asm|cuda|dot", COMPILE, set_emit, AT(compile), "What to write (default: so, an artifact)"},
    {"--save-calibration", "FILE", COMPILE, set_text, AT(compile.save_calibration),
     "Save what int8 has measured on the samples"},
    {"--no-report", NULL, COMPILE, set_flag, AT(no_report), "Do not measure what a lossy compile has cost"},
    {"--input", "DATA", RUN | MEASURING, add_text, AT(inputs),
     "[NAME=]FILE (.npy or .pb), an .npz, or a test_data_set folder"},
    {"-o", "FILE", RUN, set_text, AT(output), "Save the outputs as an .npz, or the only one as an .npy"},
    {"--variant", "\"FLAGS\"", COMPARE, add_text, AT(variants), "Compile options to race (default: each level)"},
    {"--size", "NAME=N", MEASURING, add_size, AT(sizes), "A dynamic size of the inputs that are made up"},
    {"--batch", "N[,N...]", BENCH, add_batches, AT(batches), "The sizes of the first input's first axis"},
    {"--batch", "N", COMPARE, set_batch, AT(batches), "The size of the first input's first axis"},
    {"--threads", "N[,N...]", BENCH, add_threads, AT(threads), "Numbers of threads (default: the cores available)"},
    {"--threads", "N", RUN | COMPARE, set_threads, AT(threads), "Number of threads (default: the cores available)"},
    {"--threads", "N", COMPILE, set_threads, AT(threads), "Threads to tune and measure with (default: the cores available)"},
    {"--device", "N", RUN | MEASURING, set_device, AT(compile.device), "The GPU for a CUDA model (default: 0)"},
    {"--warmup", "N", MEASURING, set_warmup, AT(warmup), "Untimed runs first (default: 0.1 s of them)"},
    {"--iterations", "N", MEASURING, set_iterations, AT(iterations), "Timed runs for each result"},
    {"--time", "SECONDS", MEASURING, set_seconds, AT(seconds), "Time for each result (default: 1)"},
    {"--json", NULL, ALL, set_flag, AT(json), "Report as JSON"},
    {"--quiet", NULL, WITH_MODEL, set_flag, AT(quiet), "No notes, and no summary of a compile"},
    {"--no-cache", NULL, WITH_MODEL, set_flag, AT(compile.no_cache), "Neither read nor write the cache"},
    {"--list-passes", NULL, WITH_MODEL, set_flag, AT(list_passes), "List the passes, with the level that turns each on"},
    {"--help", NULL, ALL, set_flag, AT(help), "Show this help"},
    {"-h", NULL, ALL, set_flag, AT(help), NULL},

    {"-O0", NULL, BUILD, set_level, AT(compile.pipeline.level), "No passes, and plain loops: the reference"},
    {"-O1", NULL, BUILD, set_level, AT(compile.pipeline.level), "Folding, CSE, tuned kernels and buffer reuse"},
    {"-O2", NULL, BUILD, set_level, AT(compile.pipeline.level), "Also fusion, layout choice and Winograd (the default)"},
    {"-O3", NULL, BUILD, set_level, AT(compile.pipeline.level), "Also time candidate kernels here, and keep the best"},
    {"--tune-time", "SECONDS", BUILD, set_seconds, AT(compile.tuning.seconds),
     "The time that -O3 has for its candidates (default: 120)"},
    {"--disable", "PASS", BUILD, add_pass, AT(compile.pipeline.disabled), "Turn one pass off"},
    {"--enable", "PASS", BUILD, add_pass, AT(compile.pipeline.enabled), "Turn one pass on"},
    {"--print-after", "PASS", BUILD, add_stage, AT(compile.pipeline.print_after),
     "Print the graph to standard error after a pass, or \"import\""},
    {"--shape", "NAME=1,3,height,?", BUILD, add_assignment, AT(compile.import.shapes),
     "Set an input's shape; a name or ? leaves an axis dynamic"},
    {"--dim", "NAME=N|MIN..MAX", BUILD, add_assignment, AT(compile.import.dims), "Pin or bound a named dimension"},
    {"--const", "NAME=1,2|@FILE", BUILD, add_assignment, AT(compile.import.constants), "Fix an input's value"},
    {"--keep-output", "NAME", BUILD, add_text, AT(compile.import.outputs),
     "Choose the outputs, inner values included; * matches any text"},
    {"--outputs", "NAME", BUILD, add_text, AT(compile.import.outputs), NULL},
    {"--state", "PAST=PRESENT", BUILD, add_assignment, AT(compile.import.states),
     "Keep an output in the context as the next run's input; * is the same text on both sides"},
    {"--quantize", "MODE", BUILD, set_quantize, AT(compile.pipeline.lossy.mode),
     "fp16, bf16, int8 (which needs --calibrate), int8-dynamic, int8-weights or int4-weights"},
    {"--prune", "FRACTION", BUILD, set_fraction, AT(compile.pipeline.lossy.prune), "Remove this much of each layer"},
    {"--prune-style", "STYLE", BUILD, set_prune_style, AT(compile.pipeline.lossy.unstructured),
     "structured (the default) removes channels; unstructured zeroes single weights"},
    {"--share-weights", "BITS", BUILD, set_shared_bits, AT(compile.pipeline.lossy.shared_bits),
     "Store each layer's weights as codes of 1 to 8 bits, and a codebook"},
    {"--compress", NULL, BUILD, set_flag, AT(compile.compress),
     "Entropy-code the weights, without loss; loading then unpacks them"},
    {"--calibrate", "DATA", BUILD, add_text, AT(compile.calibrate),
     "Typical inputs: a folder of samples, or arrays to split along their first axis"},
    {"--ranges", "METHOD", BUILD, set_ranges, AT(compile.pipeline.lossy.ranges),
     "How int8 chooses the ranges of activations: least-error (default), percentile or min-max"},
    {"--load-calibration", "FILE", BUILD, set_text, AT(compile.load_calibration),
     "A table from --save-calibration, in place of --calibrate"},
    {"--validate", "DATA", BUILD, add_text, AT(compile.validate),
     "Samples to measure the error on (default: a fifth of --calibrate)"},
    {"--max-error", "[METRIC=]E", BUILD, add_limit, AT(compile.limits),
     "Return layers to float until the error is within E: l2 (default), channel-l2, cosine or top1"},
    {"--preset", "NAME", BUILD, set_text, AT(compile.preset),
     "accuracy, balanced, speed or size: prints the flags that it stands for"},
    {"--keep-float", "PATTERN", BUILD, add_text, AT(compile.pipeline.lossy.keep_float),
     "Nodes that stay as they are, in float32; * matches any text"},
    {"--cpu", "NAME", BUILD, set_cpu, AT(compile.cpu), "LLVM's name of the processor (default: native)"},
    {"--target", "cpu|cuda", BUILD, set_target, AT(compile.cuda), "The kind of device (default: cpu)"},
    {"--arch", "sm_90[,sm_80...]", BUILD, set_architectures, AT(compile.architectures),
     "CUDA architectures (default: the GPU present, else sm_80,sm_90)"},
    {"--tf32", NULL, BUILD, set_flag, AT(compile.tf32), "Let CUDA's tensor cores round the operands of float32 products"},
};
/* clang-format on */

/* These are reserved, so that they get a better answer than "unknown". */
static const char *const planned[] = {
    "--triple",
    "--html",
};

static const Option *find_option(int commands, const char *name)
{
    bool elsewhere = false;
    for (int i = 0; i < LENGTH(table); i++) {
        if (strcmp(name, table[i].name) == 0 && table[i].commands & commands)
            return &table[i];
        elsewhere |= strcmp(name, table[i].name) == 0;
    }
    if (elsewhere)
        usage_error("%s does not apply to %s", name, commands == BUILD ? "a variant" : "this command");
    for (int i = 0; i < LENGTH(planned); i++)
        if (strcmp(name, planned[i]) == 0)
            not_yet(name, "");
    usage_error("unknown option '%s'", printable(name));
}

/* As a shell needs it. */
static const char *quoted(const char *word)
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
                  *value ? quoted(value) : "");
}

static void record_flag(CompileOptions *compile, const Option *option, const char *value)
{
    bool is_path = *value && (strcmp(option->value, "DATA") == 0 || strcmp(option->value, "FILE") == 0);
    compile->flags = with_flag(compile->flags, option, value);
    compile->record = with_flag(compile->record, option, is_path ? option->value : value);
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
    if (option->commands == BUILD)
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

Options parse_options(int command, Strings arguments)
{
    Options options = {.compile = {.import.read_tensor = read_constant,
                                   .pipeline.level = 2,
                                   .flags = "",
                                   .record = "",
                                   .device = -1,
                                   .tuning.seconds = 120},
                       .warmup = -1,
                       .iterations = -1};
    bool past_options = false;
    for (int i = 0; i < arguments.count;) {
        const char *word = arguments.at[i];
        if (!past_options && strcmp(word, "--") == 0) {
            past_options = true;
            i++;
        } else if (!past_options && word[0] == '-' && word[1]) {
            i += apply_option(command == CACHE ? command : command | BUILD, arguments, i, &options);
        } else if (command == CACHE) {
            if (options.action)
                usage_error("one action is enough: '%s' follows '%s'", printable(word),
                            printable(options.action));
            options.action = arguments.at[i++];
        } else if (options.model) {
            usage_error("one model is enough: '%s' follows '%s'", printable(word), printable(options.model));
        } else {
            options.model = arguments.at[i++];
        }
    }
    options.compile.cuda |= options.compile.emit == EMIT_CUDA;
    if (command != BUILD && !options.variants.count) /* or a variant may add what is missing */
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

static void print_group(const char *title, int commands)
{
    Grid grid = {.alignment = "ll"};
    for (int i = 0; i < LENGTH(table); i++)
        if (table[i].commands & commands && table[i].help)
            grid_row(&grid, "  %s %s\t%s", table[i].name, table[i].value ? table[i].value : "",
                     table[i].help);
    printf("\n%s\n", title);
    grid_print(&grid);
}

void print_options(int command)
{
    print_group("Options:", command);
    if (command != CACHE)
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
