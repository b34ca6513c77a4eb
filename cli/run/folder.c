/* Samples wait with those that they can be stacked with, until there are enough of them. */
#include <stdlib.h>
#include <string.h>

#include "cli/data/data.h"
#include "cli/data/dataset.h"
#include "cli/measure/timing.h"
#include "cli/run/run.h"
#include "runtime/serving/stack.h"
#include "support/file.h"

/* The second bounds the memory for samples of many shapes. */
enum { DEFAULT_BATCH = 16, MOST_GROUPS = 32 };

typedef struct {
    Ticket ticket; /* first, so that a group is a list of these */
    Arrays inputs;
    const char *name, *path;
    json_t *entry;
} Waiter;

typedef struct {
    Ticket *first, *last;
    int64_t rows;
} Group;

typedef struct {
    const Options *options;
    json_t *result;
    Runner *runner;
    Stack *stack; /* or NULL */
    int64_t most_rows;
    LIST(Group) groups; /* oldest first */
    int batches;
} Errand;

static const char *path_for(const char *folder, const Sample *sample)
{
    const char *place = sample->position < 0 ? "" : format("-%lld", (long long)sample->position);
    return folder ? format("%s/%s%s.npz", folder, without_suffix(basename(sample->file)), place) : NULL;
}

static void finish(const Errand *errand, const Waiter *waiter)
{
    const nnc_model *model = errand->runner->model;
    const nnc_tensor *tensors = waiter->ticket.request.outputs;
    if (waiter->ticket.status != NNC_OK)
        fail("%s: %s", printable(waiter->name), printable(waiter->ticket.message));
    Arrays outputs = {0};
    for (size_t i = 0; i < nnc_model_output_count(model); i++) {
        PUSH(outputs, array_copy(nnc_model_output(model, i)->name, &tensors[i]));
        clean_up_now(tensors[i].data);
    }
    deliver_outputs(waiter->entry, outputs, waiter->path);
    release_arrays(outputs);
    release_arrays(waiter->inputs);
}

static void run_group(Errand *errand, int which)
{
    Group *group = &errand->groups.at[which];
    Ticket *tickets = group->first;
    memmove(group, group + 1, (size_t)(--errand->groups.count - which) * sizeof *group);
    errand->batches += nnc_stack_run(errand->stack, tickets);
    for (const Ticket *ticket = tickets; ticket; ticket = ticket->next)
        for (size_t i = 0; ticket->status == NNC_OK && i < ticket->request.model->output_count; i++)
            defer(free, ticket->request.outputs[i].data);
    for (const Ticket *ticket = tickets; ticket; ticket = ticket->next)
        finish(errand, (const Waiter *)ticket);
}

/* A sample's arrays last only while it is visited. */
static void copy_inputs(const nnc_model *model, Waiter *waiter, Arrays given)
{
    size_t inputs = nnc_model_input_count(model), outputs = nnc_model_output_count(model);
    nnc_tensor *tensors = NEW_ARRAY(nnc_tensor, inputs + outputs);
    for (size_t i = 0; i < inputs; i++) {
        const Array *array = array_named(given, nnc_model_input(model, i)->name);
        Array copy = array_allocate(*array);
        memcpy(copy.data, array->data, copy.storage->size);
        PUSH(waiter->inputs, copy);
        tensors[i] = array_for_runtime(&copy);
    }
    waiter->ticket.request.model = model;
    if (nnc_request_open(&waiter->ticket.request, tensors, inputs, tensors + inputs, outputs, NULL) != NNC_OK)
        fail("%s: %s", printable(waiter->name), printable(nnc_last_error()));
}

static void enqueue(Errand *errand, Ticket *ticket)
{
    int64_t rows = nnc_rows_of(&ticket->request);
    int which = 0;
    for (const Group *group = errand->groups.at; which < errand->groups.count; which++, group++)
        if (rows <= errand->most_rows - group->rows &&
            nnc_can_stack(&group->first->request, &ticket->request))
            break;
    if (which == errand->groups.count)
        PUSH(errand->groups, (Group){ticket});
    Group *group = &errand->groups.at[which];
    if (group->last)
        group->last->next = ticket;
    group->last = ticket;
    group->rows += rows;
    if (group->rows >= errand->most_rows)
        run_group(errand, which);
    else if (errand->groups.count > MOST_GROUPS)
        run_group(errand, 0);
}

static void take_sample(const Sample *sample, void *context)
{
    Errand *errand = context;
    json_t *entry = add_entry(errand->result, "samples");
    add_members(entry, "{s:s}", "name", valid_utf8(sample->name));
    const char *path = path_for(errand->options->output, sample);
    if (errand->stack) {
        Waiter *waiter =
            duplicate(&(Waiter){.name = sample->name, .path = path, .entry = entry}, 1, sizeof(Waiter));
        copy_inputs(errand->runner->model, waiter, sample->inputs);
        enqueue(errand, &waiter->ticket);
        return;
    }
    Arrays outputs = outputs_for(errand->runner, sample->name, sample->inputs);
    deliver_outputs(entry, outputs, path);
    release_arrays(outputs);
    errand->batches++;
}

typedef struct {
    const char *folder;
    Table taken;
} Plan;

static void plan_output(const Sample *sample, void *context)
{
    Plan *plan = context;
    const char *path = path_for(plan->folder, sample), *rival = table_get_name(&plan->taken, path);
    if (rival)
        fail("the outputs of %s and %s would both be %s: rename one", printable(rival),
             printable(sample->name), printable(path));
    table_put_name(&plan->taken, path, (void *)sample->name);
}

static void prepare_folder(const Options *options, const Dataset *dataset)
{
    const char *folder = options->output;
    if (strcmp(folder, "-") == 0 || (!is_folder(folder) && has_data_suffix(folder)))
        usage_error("with a folder of inputs, -o takes a folder, which gets an .npz for each");
    EACH (argument, options->inputs) {
        const char *input = assigned_input(dataset->signature, argument);
        if (is_same_file(folder, input ? argument + strlen(input) + 1 : argument))
            usage_error("the outputs would overwrite the inputs in %s: give -o another folder",
                        printable(folder));
    }
    visit_samples(dataset, NULL, plan_output, &(Plan){folder});
    make_folders(folder, 0777);
    discard_temporary(temporary_file(format("%s/outputs.npz", folder)));
}

static void free_stack(void *stack)
{
    nnc_stack_free(stack);
}

static void open_stack(Errand *errand)
{
    Runner *runner = errand->runner;
    nnc_context_options options = {.size = sizeof options, .pool = runner->pool};
    nnc_status status = nnc_context_create(runner->model, &options, &runner->context);
    if (status == NNC_OK)
        status = nnc_stack_create(runner->model, runner->context, &errand->stack);
    if (status != NNC_OK && (status != NNC_ERROR_ARGUMENT || errand->options->batches.count))
        fail("%s: %s", printable(errand->options->model), printable(nnc_last_error()));
    if (status != NNC_OK)
        return;
    defer(free_stack, errand->stack);
    if (errand->most_rows > nnc_most_rows(runner->model))
        errand->most_rows = nnc_most_rows(runner->model);
}

void run_folder(const Options *options, const nnc_model *model, json_t *result)
{
    Dataset dataset = open_inputs(model_signature(model), options->inputs);
    if (options->output)
        prepare_folder(options, &dataset);
    Errand errand = {options, result, runner_open(model, open_pool(chosen_threads(options))),
                     .most_rows = options->batches.count ? options->batches.at[0] : DEFAULT_BATCH};
    if (errand.most_rows > 1)
        open_stack(&errand);
    double start = seconds_now();
    visit_samples(&dataset, "running", take_sample, &errand);
    while (errand.groups.count)
        run_group(&errand, 0);
    if (errand.stack && nnc_rows_interact(errand.stack))
        note("a sample's outputs depend on the others in its batch, so each was run alone");
    add_members(result, "{s:i, s:f}", "batches", errand.batches, "seconds", seconds_now() - start);
    if (options->output)
        add_members(result, "{s:s}", "output", valid_utf8(options->output));
}
