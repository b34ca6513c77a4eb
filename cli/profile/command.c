/* nnc profile. */
#include "cli/atlas/atlas.h"
#include "cli/commands.h"
#include "cli/data/sample.h"
#include "cli/profile/profile.h"

static void perform(Options *options, json_t *result)
{
    check_side_file(options, "--trace", options->trace);
    const nnc_model *model = chosen_model(options);
    Arrays inputs = chosen_inputs((Models){&model, 1}, options);
    int threads = is_on_gpu(model) ? 1 : chosen_threads(options);
    describe_machine(result, model);
    describe_sample(result, inputs);
    add_members(result, "{s:i}", "threads", threads);
    const char *label = format("%s, with %s", options->model, sample_text(result));
    Runner *runner = runner_new(label, model, open_pool(threads), inputs);
    warm_up(runner, options);
    describe_profile(result, runner, chosen_budget(options));
    runner_close(runner);
    describe_limits(result, runner);
    if (options->html)
        describe_program(result, model_atlas(model));
    if (options->trace)
        write_trace(result, options->trace);
}

const Command profile_command = {"profile", PROFILE,
                                 "MODEL",   "Show where the time and the memory go, kernel by kernel",
                                 perform,   print_profile};
