/* nnc run: one run, or one for each sample in a folder, and a summary of each output. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/data/data.h"
#include "cli/data/dataset.h"
#include "cli/run/run.h"

enum { SHOWN_SAMPLES = 3 };

static void run_once(const Options *options, const nnc_model *model, json_t *result)
{
    if (options->batches.count)
        usage_error("--batch is for a folder of inputs");
    if (names_npy(options->output) && nnc_model_output_count(model) != 1)
        usage_error("an .npy file holds one array, and the model has %zu outputs: save them as an .npz",
                    nnc_model_output_count(model));
    Arrays inputs = read_inputs(model, options->inputs);
    Runner *runner = runner_new(options->model, model, open_pool(chosen_threads(options)), inputs);
    runner_run(runner);
    Arrays outputs = runner_outputs(runner);
    runner_close(runner);
    deliver_outputs(result, outputs, options->output);
}

static void perform(Options *options, json_t *result)
{
    if (options->output)
        check_output(options, true);
    const nnc_model *model = chosen_model(options);
    const Signature *signature = model_signature(model);
    if (!options->inputs.count && nnc_model_input_count(model))
        usage_error("--input is needed, for %s", missing_inputs(signature, (Arrays){0}));
    (names_folder(signature, options->inputs) ? run_folder : run_once)(options, model, result);
}

static const char *element_text(const json_t *value)
{
    if (json_is_integer(value))
        return format("%lld", (long long)json_integer_value(value));
    if (json_is_real(value))
        return format("%.6g", json_real_value(value));
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    return json_is_string(value) ? json_string_value(value) : "-";
}

static void print_output(const json_t *output)
{
    const json_t *shape = json_object_get(output, "shape"), *values = json_object_get(output, "first_values");
    double count = 1;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        count *= json_number_value(json_array_get(shape, axis));
    printf("%s: %s %s\n", text_at(output, "name"), text_at(output, "dtype"), shape_text(shape));
    for (size_t i = 0; i < json_array_size(values); i++)
        printf("%s%s", i ? ", " : "  ", element_text(json_array_get(values, i)));
    if (count > SHOWN_VALUES)
        printf(", ...\n  min %s, max %s, mean %s", element_text(json_object_get(output, "min")),
               element_text(json_object_get(output, "max")), element_text(json_object_get(output, "mean")));
    if (count > SHOWN_VALUES && number_at(output, "not_finite") > 0)
        printf(", and %.0f NaN or infinite", number_at(output, "not_finite"));
    if (count > 0)
        putchar('\n');
}

static void print_samples(const json_t *result)
{
    bool saved = json_object_get(result, "output") != NULL;
    EACH_ENTRY (sample, result, "samples") {
        if (saved || sample_at == SHOWN_SAMPLES)
            break;
        printf("%s\n", text_at(sample, "name"));
        EACH_ENTRY (output, sample, "outputs")
            print_output(output);
    }
    printf("Ran %s as %s in %.2f s%s\n", counted((double)count_at(result, "samples"), "sample"),
           counted(number_at(result, "batches"), "run"), number_at(result, "seconds"),
           saved ? "" : "; -o FOLDER saves their outputs");
}

static void print(const json_t *result)
{
    EACH_ENTRY (output, result, "outputs")
        print_output(output);
    if (json_object_get(result, "samples"))
        print_samples(result);
    if (json_object_get(result, "output"))
        printf("Wrote %s\n", text_at(result, "output"));
}

const Command run_command = {
    "run",
    RUN,
    "MODEL --input DATA",
    "Run a model on one input or a folder of them, and summarise or save its outputs",
    perform,
    print};
