/* A value that is kept cannot be fused away, so keeping all of them could hide a fault. The search therefore
 * starts with the values that end a kernel, and only then looks at those before the first that is wrong. */
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/verify/verify.h"

static void describe_value(json_t *entry, NamedValue value)
{
    add_members(entry, "{s:s, s:s, s:s}", "node", valid_utf8(value.node), "type", valid_utf8(value.type),
                "value", valid_utf8(value.name));
}

/* The first of those that diverge, described; or -1. */
static int find_first(json_t *found, const Inquiry *inquiry, NamedValues values, Arrays actual,
                      Arrays reference)
{
    EACH (value, values) {
        if (diverges(inquiry, value.name, actual, reference)) {
            describe_value(found, value);
            describe_difference(found, array_named(actual, value.name), array_named(reference, value.name));
            return value_at;
        }
    }
    return -1;
}

static NamedValues kernel_ends(const Inquiry *inquiry, const nnc_model *twin)
{
    Table last_value = {0}, ends = {0};
    for (NamedValue *value = inquiry->values.at; value < inquiry->values.at + inquiry->values.count; value++)
        table_put_name(&last_value, valid_utf8(value->node), value);
    json_t *program = owned_json(json_object());
    describe_program(program, model_atlas(twin));
    EACH_ENTRY (site, program, "graph") {
        NamedValue *last = NULL;
        EACH_ENTRY (node, site, "nodes") {
            NamedValue *value = table_get_name(&last_value, json_string_value(node));
            last = value && (!last || value > last) ? value : last;
        }
        if (last)
            table_put(&ends, last, last);
    }
    NamedValues values = {0};
    EACH (value, inquiry->values)
        if (value.varies && table_get(&ends, &inquiry->values.at[value_at]))
            PUSH(values, value);
    return values;
}

void describe_layers(json_t *result, const Inquiry *inquiry, const nnc_model *twin)
{
    NamedValues ends = kernel_ends(inquiry, twin);
    note("comparing %s", counted(ends.count, "inner value"));
    Arrays actual = run_keeping(inquiry, twin_options(inquiry), ends);
    Arrays reference = run_keeping(inquiry, reference_options(inquiry), ends);
    add_members(result, "{s:[]}", "layers");
    EACH (value, ends) {
        const Array *ours = array_named(actual, value.name), *theirs = array_named(reference, value.name);
        if (!ours || !theirs) /* a state has taken it */
            continue;
        json_t *entry = add_entry(result, "layers");
        describe_value(entry, value);
        describe_difference(entry, ours, theirs);
    }
    release_arrays(actual);
    release_arrays(reference);
}

/* The passes that are on, each once, in their order. */
static Strings passes_of(const CompileOptions *options)
{
    Strings names = {0};
    for (int i = 0; i < pass_count; i++)
        if (passes[i].summary && pass_is_on(&options->pipeline, passes[i].name))
            PUSH(names, passes[i].name);
    return names;
}

/* A value that diverges while these are kept. */
typedef struct {
    NamedValue value;
    NamedValues kept;
    Arrays reference;
} Symptom;

static bool shows_with(const Inquiry *inquiry, const Symptom *symptom, Strings names, int count)
{
    note("trying %s", count ? format("the passes up to %s", names.at[count - 1]) : "without any pass");
    CompileOptions options = twin_options(inquiry);
    for (int i = count; i < names.count; i++)
        PUSH(options.pipeline.disabled, names.at[i]);
    Arrays actual = run_keeping(inquiry, options, symptom->kept);
    bool shows = diverges(inquiry, symptom->value.name, actual, symptom->reference);
    release_arrays(actual);
    return shows;
}

/* NULL if it shows without any. */
static const char *guilty_pass(const Inquiry *inquiry, const Symptom *symptom)
{
    CompileOptions options = twin_options(inquiry);
    Strings names = passes_of(&options);
    int sound = -1, faulty = names.count;
    while (faulty - sound > 1) {
        int count = (sound + faulty + 1) / 2;
        *(shows_with(inquiry, symptom, names, count) ? &faulty : &sound) = count;
    }
    return faulty ? names.at[faulty - 1] : NULL;
}

static bool examine(json_t *found, const Inquiry *inquiry, NamedValues kept)
{
    Symptom symptom = {.kept = kept, .reference = run_keeping(inquiry, reference_options(inquiry), kept)};
    Arrays actual = run_keeping(inquiry, twin_options(inquiry), kept);
    int first = find_first(found, inquiry, inquiry->values, actual, symptom.reference);
    release_arrays(actual);
    if (first >= 0) {
        symptom.value = inquiry->values.at[first];
        add_members(found, "{s:s?}", "pass", guilty_pass(inquiry, &symptom));
    }
    release_arrays(symptom.reference);
    return first >= 0;
}

bool find_divergence(json_t *found, const Inquiry *inquiry, const json_t *result)
{
    Table ends = {0};
    const char *first = NULL;
    EACH_ENTRY (layer, result, "layers") {
        const char *name = json_string_value(json_object_get(layer, "value"));
        table_put_name(&ends, name, layer);
        if (!first && !(number_at(layer, "error") <= inquiry->options->tolerance))
            first = name;
    }
    NamedValues all = {0}, some = {0};
    EACH (value, inquiry->values) {
        if (value.varies && first)
            PUSH(all, value);
        if (first && table_get_name(&ends, valid_utf8(value.name)))
            PUSH(some, value);
        if (first && strcmp(valid_utf8(value.name), first) == 0)
            break;
    }
    /* With all kept, a later value that diverges would be another fault, or this one seen late. */
    Inquiry early = *inquiry;
    early.values = all;
    return (first && (examine(found, &early, all) || examine(found, &early, some))) ||
           examine(found, inquiry, (NamedValues){0});
}

bool find_unexpected(json_t *found, const Inquiry *inquiry)
{
    NamedValues known = {0};
    EACH (value, inquiry->values)
        if (array_named(inquiry->worst.expected, value.name))
            PUSH(known, value);
    Arrays actual = run_keeping(inquiry, reference_options(inquiry), known);
    int first = find_first(found, inquiry, known, actual, inquiry->worst.expected);
    release_arrays(actual);
    return first >= 0;
}

bool find_first_nan(json_t *found, const Inquiry *inquiry)
{
    /* A mask's infinities are harmless, so they count only if the outputs have no NaN. */
    bool has_nan = false;
    EACH (output, inquiry->worst.actual)
        has_nan |= count_nans(&output) > 0;
    Arrays arrays = run_keeping(inquiry, reference_options(inquiry), inquiry->values);
    bool is_found = false;
    EACH (value, inquiry->values) {
        const Array *array = array_named(arrays, value.name);
        if (!is_found && array && (has_nan ? count_nans : count_infinities)(array)) {
            describe_value(found, value);
            add_members(found, "{s:s}", "kind", has_nan ? "nan" : "infinity");
            is_found = true;
        }
    }
    release_arrays(arrays);
    return is_found;
}

bool find_failed_output(json_t *found, const Inquiry *inquiry)
{
    const Case *worst = &inquiry->worst;
    if (find_first(found, inquiry, inquiry->values, worst->actual, worst->expected) >= 0)
        return true;
    EACH (output, worst->actual) {
        if (diverges(inquiry, output.name, worst->actual, worst->expected)) {
            add_members(found, "{s:n, s:n, s:s}", "node", "type", "value", valid_utf8(output.name));
            describe_difference(found, &output, array_named(worst->expected, output.name));
            return true;
        }
    }
    return false;
}
