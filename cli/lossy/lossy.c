#include "cli/lossy/lossy.h"

#include "cli/lossy/budget.h"
#include "cli/lossy/calibration_file.h"
#include "cli/lossy/sensitivity.h"
#include "cli/lossy/summary.h"
#include "cli/options.h"
#include "ir/clone.h"
#include "support/file.h"
#include "support/text.h"

enum { RANKING_RUNS = 48 };

/* Without samples nothing more can be learnt from the float graph, so its weights are given up as it goes.
 * With them, what is compiled is a copy, like each trial, so that it gives the very bits of its trial. */
static Graph *run_passes(Job *job, Graph *graph)
{
    PipelineOptions pipeline = job->options->pipeline;
    if (!job->evidence) {
        pipeline.lossy = job->how;
        run_lossy_passes(graph, &pipeline);
        return graph;
    }
    if (job->options->limits.count)
        return clone_graph(meet_budget(job, graph));
    job->pruned = pruned_copy(job, graph);
    return rounded_copy(job, job->pruned, job->how);
}

/* Flags that would build the same without the budget and its samples. */
static const char *budget_flags(const Job *job)
{
    const char *flags = "";
    if (job->how.prune < job->options->pipeline.lossy.prune)
        flags = job->how.prune > 0 ? format("--prune %.15g", job->how.prune) : "--disable prune";
    EACH (layer, job->how.kept_layers)
        flags = joined_flags(flags, format("--keep-float %s", shell_word(layer)));
    return flags;
}

/* What the report needs, and the artifact cannot tell. */
static void study(Job *job, const Graph *lossy)
{
    if (job->obstacle && !job->measured) {
        job->errors = measure_graph(job, lossy);
        job->measured = true;
    }
    if (rounds_numbers(job) && !job->ranked)
        rank_layers(job, RANKING_RUNS);
}

/* Returns the artifact, or NULL if it cannot run here. Tuning may have changed its error since its trial. */
static const nnc_model *examine(Job *job, const char *path)
{
    const nnc_model *model = try_loading(job, path);
    if (model && job->evidence && (!job->measured || job->options->pipeline.level >= 3)) {
        job->errors = measure_model(job, model);
        job->measured = true;
        enforce_budget(job, "with the kernels that -O3 chose");
    }
    return model;
}

Compilation compile_lossy(Graph *graph, const PipelineOptions *watched, const char *model, const char *output,
                          const CompileOptions *options)
{
    Job *job = job_new(graph, options);
    bool reports = options->reports && options->emit == EMIT_SO;
    bool measures = reports || options->limits.count;
    /* The output is replaced only once it has passed. */
    const char *draft = measures && options->emit == EMIT_SO ? temporary_file(output) : NULL;
    run_early_passes(graph, watched);
    if (measures)
        build_reference(job, graph);
    Graph *lossy = run_passes(job, graph);
    if (options->limits.count)
        PUSH(lossy->provenance, (Property){"budget_flags", budget_flags(job)});
    if (options->save_calibration)
        save_calibration(job->how.calibration, options->save_calibration);
    if (reports && job->evidence)
        study(job, lossy);
    if (watched->watch)
        watched->watch(watched->watcher, "lossy", lossy);
    run_late_passes(lossy, watched);
    Compilation compilation = write_graph(lossy, model, draft ? draft : output, options);
    if (!draft)
        return compilation;
    const nnc_model *result = examine(job, draft);
    compilation.loss = reports ? summarise_loss(job, result, file_bytes(draft)) : NULL;
    replace_file(draft, output);
    return compilation;
}
