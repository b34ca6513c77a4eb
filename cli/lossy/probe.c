#include "cli/lossy/probe.h"

#include "cli/lossy/copies.h"
#include "cli/model.h"
#include "ir/clone.h"

/* A context has room for its outputs twice over. Beyond this size each sample gets a new one instead. */
enum { LARGE_OUTPUT_BYTES = 1 << 28 };

typedef struct {
    Probe probe;
    const Dataset *samples;
    nnc_pool *pool;
} SampleProbe;

typedef struct {
    Runner *runner;
    Tensors tensors;
    SampleViewer *view;
    void *context;
} Viewing;

static void view_sample(const Sample *sample, void *context)
{
    Viewing *viewing = context;
    Runner *runner = viewing->runner;
    runner_feed(runner, sample->name, sample->inputs);
    runner_run(runner);
    size_t bytes = 0;
    for (int i = 0; i < viewing->tensors.count; i++) {
        const nnc_tensor *output = &runner->outputs[i];
        Tensor *tensor = &viewing->tensors.at[i];
        tensor->shape = static_shape(output->rank, output->shape);
        *tensor->data = (Blob){output->data, (size_t)nnc_tensor_bytes(output), BLOB_VIEW};
        bytes += tensor->data->size;
    }
    viewing->view(viewing->context, viewing->tensors);
    if (bytes > LARGE_OUTPUT_BYTES)
        runner_close(runner);
}

static void run_probe(const Probe *probe, const Graph *graph, Values values, const char *title,
                      SampleViewer *view, void *context)
{
    const SampleProbe *self = (const SampleProbe *)probe;
    if (!values.count)
        return;
    nnc_model *model = build_for_host(clone_with_outputs(graph, values));
    Viewing viewing = {runner_open(model, self->pool), .view = view, .context = context};
    EACH (value, values)
        PUSH(viewing.tensors, (Tensor){value->dtype, .data = NEW(Blob)});
    visit_samples(self->samples, title, view_sample, &viewing);
    runner_close(viewing.runner);
    clean_up_now(model);
}

const Probe *probe_new(const Dataset *samples, nnc_pool *pool)
{
    SampleProbe *self = NEW(SampleProbe);
    *self = (SampleProbe){{run_probe, samples->members.count}, samples, pool};
    return &self->probe;
}
