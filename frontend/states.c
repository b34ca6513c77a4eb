/* --state PAST=PRESENT. The pairs are found by name before the import, so that each PRESENT is built as an
 * output, and their ports are moved behind the others after it. */
#include "frontend/states.h"

#include <string.h>

#include "frontend/options.h"
#include "ir/text.h"
#include "support/text.h"

static Strings split_at_stars(const char *pattern)
{
    Strings parts = {0};
    for (char *rest = format("%s", pattern); rest;)
        PUSH(parts, strsep(&rest, "*"));
    return parts;
}

/* For a name that matches `from`: `to`, with each star replaced by what that star of `from` stands for. */
static const char *rename_by_pattern(const char *name, Strings from, Strings to)
{
    Text renamed = {0};
    text_print(&renamed, "%s", to.at[0]);
    for (int i = 1; i < from.count; i++) {
        name += strlen(from.at[i - 1]);
        const char *end =
            i + 1 < from.count ? strstr(name, from.at[i]) : strchr(name, 0) - strlen(from.at[i]);
        text_print(&renamed, "%.*s%s", (int)(end - name), name, to.at[i]);
        name = end;
    }
    return text_string(&renamed);
}

static bool matches_any(const char *pattern, Strings names)
{
    EACH (name, names)
        if (matches_pattern(pattern, name))
            return true;
    return false;
}

/* Splits at the last '=' whose left side matches an input. Returns that side, and sets `present`. */
static const char *split_pair(const char *option, Strings inputs, const char **present)
{
    char *past = format("%s", option);
    for (char *equals; (equals = strrchr(past, '='));) {
        *equals = '\0';
        *present = option + (equals - past) + 1;
        if (matches_any(past, inputs))
            return past;
    }
    fail("'%s' matches no input; the model has %s", printable(past), list_names(inputs));
}

static void claim_name(Table *taken, const char *name)
{
    if (table_get_name(taken, name))
        fail("'%s' already belongs to a state", printable(name));
    table_put_name(taken, name, taken);
}

typedef struct {
    Strings inputs;
    Directory outputs;
    Table pasts, presents; /* the names that are taken */
    StateNames found;
} Pairing;

/* An input that a pattern matches stays an input if it has no output, as a decoder's cross-attention does. */
static void add_pairs(Pairing *pairing, const char *option)
{
    const char *right, *left = split_pair(option, pairing->inputs, &right), *unpaired = NULL;
    Strings from = split_at_stars(left), to = split_at_stars(right);
    if (from.count != to.count)
        fail("a * stands for the same text on both sides, so they need equally many");
    int earlier = pairing->found.pasts.count;
    EACH (past, pairing->inputs) {
        if (!matches_pattern(left, past))
            continue;
        const char *present = rename_by_pattern(past, from, to);
        if (!table_get_name(&pairing->outputs.things, present)) {
            unpaired = unpaired ? unpaired : present;
            continue;
        }
        claim_name(&pairing->pasts, past);
        claim_name(&pairing->presents, present);
        PUSH(pairing->found.pasts, past);
        PUSH(pairing->found.presents, present);
    }
    if (pairing->found.pasts.count == earlier)
        fail("the model has no output '%s'; it has %s", printable(unpaired),
             list_names(pairing->outputs.names));
}

static void offer_outputs(Pairing *pairing, Strings names)
{
    EACH (name, names)
        if (!table_get_name(&pairing->outputs.things, name))
            directory_add(&pairing->outputs, name, pairing);
}

StateNames pair_states(const Model *model, Strings options, Strings *outputs)
{
    const OnnxGraph *graph = model->file->graph;
    Pairing pairing = {.inputs = declared_names(graph->inputs, graph->n_inputs)};
    offer_outputs(&pairing, declared_names(graph->outputs, graph->n_outputs));
    offer_outputs(&pairing, *outputs);
    const char *file = failure_context();
    EACH (option, options) {
        set_failure_context(format("%s: --state %s", file, printable(option)));
        add_pairs(&pairing, option);
    }
    set_failure_context(file);

    Strings ordered = {0};
    EACH (name, *outputs)
        if (!table_get_name(&pairing.presents, name))
            PUSH(ordered, name);
    EACH (name, pairing.found.presents)
        PUSH(ordered, name);
    *outputs = ordered;
    return pairing.found;
}

static void move_input_last(Graph *graph, const char *name)
{
    Port *ports = graph->inputs.at;
    Value **params = graph->body->params.at;
    int at = 0, last = graph->inputs.count - 1;
    while (at <= last && strcmp(ports[at].name, name) != 0)
        at++;
    if (at > last)
        fail("--state: '%s' is a constant, by an initializer or by --const", printable(name));
    Port port = ports[at];
    Value *param = params[at];
    for (; at < last; at++) {
        ports[at] = ports[at + 1];
        params[at] = params[at + 1];
    }
    ports[last] = port;
    params[last] = param;
}

/* Sizes that are not fixed are left to the runtime. An empty PRESENT need not fit, since it is not kept. */
static bool can_follow(const Port *past, const Port *present)
{
    bool fits = past->dtype == present->dtype && past->shape.rank == present->shape.rank;
    for (int axis = 0; fits && axis < past->shape.rank && static_count(present->shape) != 0; axis++)
        fits = !is_constant(past->shape.at[axis]) ||
               !is_false(ex_eq(past->shape.at[axis], present->shape.at[axis]));
    return fits;
}

void mark_states(Graph *graph, StateNames names)
{
    EACH (name, names.pasts) {
        move_input_last(graph, name);
        Port *past = &graph->inputs.at[graph->inputs.count - 1];
        Port *present = &graph->outputs.at[graph->outputs.count - names.pasts.count + name_at];
        if (!can_follow(past, present))
            fail("--state: output '%s' is %s%s, so it cannot become input '%s', which is %s%s",
                 printable(present->name), dtype_name(present->dtype), show_shape(present->shape),
                 printable(name), dtype_name(past->dtype), show_shape(past->shape));
        past->role = present->role = PORT_STATE;
    }
}
