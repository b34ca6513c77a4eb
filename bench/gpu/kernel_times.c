/* kernel_times MODEL [OPTIONS of nnc bench]: prints, as JSON, the median time that the runtime's observer
 * reports for each place that launches a kernel. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/data/data.h"
#include "cli/data/sample.h"
#include "cli/measure/timing.h"
#include "cli/report.h"
#include "runtime/model.h"
#include "runtime/observer.h"

enum { DEFAULT_RUNS = 21 };

static void charge(void *microseconds, int64_t site, int64_t start_ns, int64_t end_ns)
{
    ((double *)microseconds)[site] += (double)(end_ns - start_ns) * 1e-3;
}

/* For each site, its time in each run that reached it. */
static Samples *time_sites(Runner *runner, size_t sites, int64_t runs)
{
    Samples *times = NEW_ARRAY(Samples, sites);
    for (int64_t run = 0; run < runs; run++) {
        double *spent = NEW_ARRAY(double, sites);
        nnc_context_observe(runner->context, (Observer){charge, spent});
        runner_run(runner);
        for (size_t site = 0; site < sites; site++)
            if (spent[site] > 0)
                PUSH(times[site], spent[site]);
    }
    return times;
}

static void print_times(void *arguments)
{
    Options options = parse_options(BENCH, *(Strings *)arguments);
    if (!options.model)
        fail("a model is needed");
    const nnc_model *model = chosen_model(&options);
    Arrays inputs = sample_inputs((Models){&model, 1}, read_inputs(model, options.inputs), options.sizes,
                                  options.batches.count ? options.batches.at[0] : 0);
    Runner *runner = runner_new(options.model, model, open_pool(chosen_threads(&options)), inputs);
    warm_up(runner, &options);

    nnc_abi_list sites = model->path->sites;
    const nnc_abi_string *names = items_of(model->descriptor, sites);
    Samples *times =
        time_sites(runner, sites.count, options.iterations > 0 ? options.iterations : DEFAULT_RUNS);
    json_t *result = result_new("kernel_times");
    add_members(result, "{s:[]}", "sites");
    for (size_t site = 0; site < sites.count; site++)
        if (times[site].count)
            add_members(add_entry(result, "sites"), "{s:s, s:f}", "name",
                        valid_utf8(text_of(model->descriptor, names[site])), "microseconds",
                        median(times[site].at, times[site].count));
    json_dumpf(result, stdout, JSON_INDENT(1));
}

int main(int argc, char **argv)
{
    char *failure = session_run(print_times, &(Strings){(const char **)argv + 1, argc - 1});
    if (!failure)
        return EXIT_SUCCESS;
    fprintf(stderr, "kernel_times: %s\n", failure);
    free(failure);
    return EXIT_FAILURE;
}
