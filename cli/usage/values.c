/* The values of options. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report.h"
#include "cli/usage/option.h"
#include "support/spelling.h"

Strings choices_of(const Option *option)
{
    Strings choices = {0};
    for (char *rest = option->choices ? format("%s", option->choices) : NULL; rest;)
        PUSH(choices, strsep(&rest, "|"));
    if (option->set == add_stage)
        PUSH(choices, "import");
    for (int i = 0; i < pass_count && (option->set == add_pass || option->set == add_stage); i++)
        if (passes[i].summary)
            PUSH(choices, passes[i].name);
    return choices;
}

bool takes_path(const Option *option)
{
    return option->value && (strcmp(option->value, "DATA") == 0 || strcmp(option->value, "FILE") == 0);
}

static _Noreturn void bad_value(const Option *option, const char *value, const char *expected)
{
    usage_error("%s takes %s, not '%s'", option->name, expected, printable(value));
}

void set_flag(const Option *option, const char *value, void *field)
{
    (void)option, (void)value;
    *(bool *)field = true;
}

void set_level(const Option *option, const char *value, void *field)
{
    (void)value;
    *(int *)field = option->name[2] - '0';
}

void set_text(const Option *option, const char *value, void *field)
{
    (void)option;
    *(const char **)field = value;
}

void add_text(const Option *option, const char *value, void *field)
{
    (void)option;
    PUSH(*(Strings *)field, value);
}

void add_assignment(const Option *option, const char *value, void *field)
{
    if (!strchr(value, '='))
        bad_value(option, value, option->value);
    add_text(option, value, field);
}

void add_pass(const Option *option, const char *value, void *field)
{
    if (!pass_named(value))
        usage_error("%s: there is no pass '%s'%s; --list-passes shows them", option->name, printable(value),
                    suggestion(value, choices_of(option)));
    add_text(option, value, field);
}

void add_stage(const Option *option, const char *value, void *field)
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

void add_size(const Option *option, const char *value, void *field)
{
    add_assignment(option, value, field);
    whole_number(option, strrchr(value, '=') + 1, 0, INT32_MAX);
}

void set_warmup(const Option *option, const char *value, void *field)
{
    *(int64_t *)field = whole_number(option, value, 0, INT32_MAX);
}

void set_device(const Option *option, const char *value, void *field)
{
    *(int *)field = (int)whole_number(option, value, 0, INT32_MAX);
}

void set_iterations(const Option *option, const char *value, void *field)
{
    *(int64_t *)field = whole_number(option, value, 1, INT32_MAX);
}

static void add_counts(const Option *option, const char *value, int64_t most, Integers *counts)
{
    char *rest = format("%s", value);
    for (const char *item; (item = strsep(&rest, ","));)
        PUSH(*counts, whole_number(option, item, 1, most));
}

void add_threads(const Option *option, const char *value, void *field)
{
    add_counts(option, value, NNC_MAX_THREADS, field);
}

void add_batches(const Option *option, const char *value, void *field)
{
    add_counts(option, value, INT32_MAX, field);
}

void set_threads(const Option *option, const char *value, void *field)
{
    *(Integers *)field = (Integers){0};
    PUSH(*(Integers *)field, whole_number(option, value, 1, NNC_MAX_THREADS));
}

void set_batch(const Option *option, const char *value, void *field)
{
    *(Integers *)field = (Integers){0};
    PUSH(*(Integers *)field, whole_number(option, value, 1, INT32_MAX));
}

void set_seconds(const Option *option, const char *value, void *field)
{
    char *end;
    double seconds = strtod(value, &end);
    if (*end || !isfinite(seconds) || seconds <= 0)
        bad_value(option, value, "a positive number of seconds");
    *(double *)field = seconds;
}

void set_triple(const Option *option, const char *value, void *field)
{
    if (!is_known_triple(value))
        bad_value(option, value, "x86_64-linux-gnu or aarch64-linux-gnu");
    set_text(option, value, field);
}

void set_architectures(const Option *option, const char *value, void *field)
{
    if (!are_architectures(value))
        bad_value(option, value, "names such as sm_80,sm_90");
    *(const char **)field = value;
}

void set_fraction(const Option *option, const char *value, void *field)
{
    char *end;
    double fraction = strtod(value, &end);
    if (*end || !(fraction > 0 && fraction < 1))
        bad_value(option, value, "a fraction above 0 and below 1");
    *(double *)field = fraction;
}

void set_shared_bits(const Option *option, const char *value, void *field)
{
    *(int *)field = (int)whole_number(option, value, 1, 8);
}

/* A later limit takes the place of an earlier one for its metric. */
void add_limit(const Option *option, const char *value, void *field)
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

void set_tolerance(const Option *option, const char *value, void *field)
{
    char *end;
    double error = strtod(value, &end);
    if (end == value || *end || !isfinite(error) || signbit(error))
        bad_value(option, value, "an error such as 1e-4");
    *(double *)field = error;
}

void set_slowdown(const Option *option, const char *value, void *field)
{
    char *end;
    double amount = strtod(value, &end);
    bool is_percentage = strcmp(end, "%") == 0;
    if (end == value || (*end && !is_percentage) || !isfinite(amount) || signbit(amount))
        bad_value(option, value, "a share of the earlier time, such as 0.05 or 5%");
    *(double *)field = is_percentage ? amount / 100 : amount;
}

static int choice(const Option *option, const char *value)
{
    Strings choices = choices_of(option);
    EACH (name, choices)
        if (strcmp(name, value) == 0)
            return name_at;
    usage_error("%s takes %s, not '%s'%s", option->name, option->choices, printable(value),
                suggestion(value, choices));
}

void set_choice(const Option *option, const char *value, void *field)
{
    *(int *)field = choice(option, value);
}

void set_choice_after_none(const Option *option, const char *value, void *field)
{
    *(int *)field = choice(option, value) + 1;
}

void set_if_second(const Option *option, const char *value, void *field)
{
    *(bool *)field = choice(option, value) == 1;
}

void set_chosen_name(const Option *option, const char *value, void *field)
{
    choice(option, value);
    set_text(option, value, field);
}
