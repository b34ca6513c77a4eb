/* The pipeline: one table, run from top to bottom. */
#include "transforms/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/text.h"
#include "ir/verify.h"
#include "support/text.h"
#include "transforms/lossy/layers.h"
#include "transforms/passes.h"

/* A row with only a name runs that pass again. */
const Pass passes[] = {
    {"simplify", 1, "Compose views, and write small constants into expressions", simplify_graph},
    {"fold", 1, "Compute what depends on constants alone", fold_constants},
    {"simplify"},
    {"cse", 1, "Merge equal nodes, constants and checks", merge_duplicates},
    {"append-state", 1, "Store states that append so that they grow in place", append_states},
    {"recognise", 2, "Find norms, softmax, GELU and attention that were written out", recognise_operations},
    {"layout", 2, "Move transposes later, until they cancel", sink_transposes},
    {"fold-scales", 2, "Multiply scales that follow a product into its weights", fold_scales},
    {"fuse", 2, "Move maps into the epilogues and loads of their neighbours", fuse_maps},
    {"merge-projections", 2, "Join matmuls of one input, such as queries, keys and values",
     merge_projections},
    {"fuse"},
    {"simplify"},
    {"absorb-shuffles", 2, "Leave shuffled channels where they lie, and permute weights", absorb_shuffles},
    {"dce", 1, "Remove unused nodes, and checks that cannot fail", remove_dead_code},
    {"tie-weights", 1, "Let an output matrix read the embedding table that it transposes", tie_weights},
    {"prune", 0, "With --prune: remove channels, or zero weights", .change = prune_layers},
    {"int8", 0, "With --quantize int8 or int8-dynamic: round both factors of each layer to bytes",
     .change = quantize_to_bytes},
    {"narrow-weights", 0, "With int8-weights, int4-weights or --share-weights: store weights as codes",
     .change = narrow_weights},
    {"half", 0, "With --quantize fp16 or bf16: store weights in 16 bits", .change = convert_to_half},
    {"half-activations", 0, "And activations too; on the CPU only with --enable", NULL},
    {"integer-products", 2, "Multiply quantized factors as integers, and scale the sums", multiply_integers},
    {"requantize", 2, "Keep activations integers from one quantization to the next", join_quantizations},
    {"schedule", 2, "Order nodes so that few bytes are alive at once", schedule_nodes},
    {"tuned-kernels", 1, "Generate tiled, vectorised kernels in place of plain loops", NULL},
    {"reuse-memory", 1, "Let tensors that are not alive together share memory", NULL},
    {"fast-convolution", 2, "Use convolution algorithms that multiply less and round differently", NULL},
    {"sparse-kernels", 2, "Store and multiply only the weights that are not zero, where that is faster",
     NULL},
    {"sparse-storage", ON_REQUEST, "The same wherever it is smaller, even if it is slower", NULL},
};

const int pass_count = LENGTH(passes);

const Pass *pass_named(const char *name)
{
    for (int i = 0; i < pass_count; i++)
        if (strcmp(passes[i].name, name) == 0)
            return &passes[i];
    return NULL;
}

static const Pass *known_pass(const char *name)
{
    const Pass *pass = pass_named(name);
    if (!pass)
        fail("there is no pass '%s'", printable(name));
    return pass;
}

static bool is_listed(Strings names, const char *name)
{
    EACH (listed, names)
        if (strcmp(listed, name) == 0)
            return true;
    return false;
}

bool pass_is_on(const PipelineOptions *options, const char *name)
{
    bool wanted = options->level >= known_pass(name)->level || is_listed(options->enabled, name);
    return wanted && !is_listed(options->disabled, name);
}

void turn_off_by_default(PipelineOptions *options, const char *name)
{
    if (!is_listed(options->enabled, name))
        PUSH(options->disabled, name);
}

static void check_names(const PipelineOptions *options)
{
    EACH (name, options->disabled)
        known_pass(name);
    EACH (name, options->enabled)
        known_pass(name);
    EACH (name, options->print_after)
        if (strcmp(name, "import") != 0)
            known_pass(name);
}

static void inspect(const Graph *graph, const PipelineOptions *options, const char *stage)
{
    if (is_listed(options->print_after, stage))
        fprintf(stderr, "# after %s\n%s", stage, print_graph(graph, (PrintOptions){.origins = true}));
    if (options->watch)
        options->watch(options->watcher, stage, graph);
    if (getenv("NNC_VERIFY")) {
        const char *context = set_failure_context(format("after %s", stage));
        verify_graph(graph);
        set_failure_context(context);
    }
}

static void run_rows(Graph *graph, const PipelineOptions *options, int begin, int end)
{
    for (int i = begin; i < end; i++) {
        const Pass *pass = known_pass(passes[i].name);
        if (!pass_is_on(options, pass->name))
            continue;
        if (pass->run)
            pass->run(graph);
        if (pass->run || (pass->change && pass->change(graph, &options->lossy)))
            inspect(graph, options, pass->name);
    }
}

static int first_lossy_row(void)
{
    int row = 0;
    while (!passes[row].change)
        row++;
    return row;
}

static int first_late_row(void)
{
    int row = pass_count;
    while (!passes[row - 1].change)
        row--;
    return row;
}

void run_early_passes(Graph *graph, const PipelineOptions *options)
{
    check_names(options);
    check_kept_names(graph, options->lossy.keep_float); /* before passes fold any away */
    inspect(graph, options, "import");
    run_rows(graph, options, 0, first_lossy_row());
}

void run_lossy_passes(Graph *graph, const PipelineOptions *options)
{
    run_rows(graph, options, first_lossy_row(), first_late_row());
}

void run_late_passes(Graph *graph, const PipelineOptions *options)
{
    run_rows(graph, options, first_late_row(), pass_count);
}

void run_pipeline(Graph *graph, const PipelineOptions *options)
{
    run_early_passes(graph, options);
    run_lossy_passes(graph, options);
    run_late_passes(graph, options);
}
