/* nnc run: one run, and a summary of each output. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/data.h"
#include "cli/model.h"
#include "cli/npy.h"
#include "support/file.h"

enum { SHOWN_VALUES = 6 };

static json_t *element_json(const Array *array, int64_t position)
{
    double value = array_value(array, position);
    if (is_float(array->dtype))
        return isfinite(value) ? json_real(value)
                               : json_string(isnan(value) ? "nan"
                                             : value > 0  ? "inf"
                                                          : "-inf");
    if (array->dtype == BOOL)
        return json_boolean(value != 0);
    if (is_storage(array->dtype))
        return json_integer((json_int_t)value);
    /* A double would round the large ones. JSON's integers end at INT64_MAX here. */
    int64_t exact = scalar_read(array->dtype, array->data, position).i;
    return array->dtype == U64 && exact < 0 ? json_real(value) : json_integer(exact);
}

/* The statistics are of the finite elements. */
static void summarise(json_t *entry, const Array *array)
{
    double least = INFINITY, most = -INFINITY, sum = 0;
    json_int_t finite = 0;
    for (int64_t i = 0; i < array->count; i++) {
        double value = array_value(array, i);
        if (!isfinite(value))
            continue;
        least = value < least ? value : least;
        most = value > most ? value : most;
        sum += value;
        finite++;
    }
    const char *name = valid_utf8(array->name);
    add_members(entry, "{s:s, s:s, s:o, s:o, s:o, s:o, s:I, s:[]}", "name", name, "dtype",
                nnc_dtype_name(array->dtype), "shape", array_shape(array), "min", number_or_null(least),
                "max", number_or_null(most), "mean", number_or_null(finite ? sum / (double)finite : NAN),
                "not_finite", array->count - finite, "first_values");
    for (int64_t i = 0; i < array->count && i < SHOWN_VALUES; i++)
        json_array_append_new(json_object_get(entry, "first_values"), element_json(array, i));
}

static void perform(Options *options, json_t *result)
{
    const char *suffix = options->output ? strrchr(options->output, '.') : NULL;
    bool single = suffix && strcasecmp(suffix, ".npy") == 0;
    if (options->output)
        check_output(options, true);
    const nnc_model *model = chosen_model(options);
    if (!options->inputs.count && nnc_model_input_count(model))
        usage_error("--input is needed, for %s", missing_inputs(model_signature(model), (Arrays){0}));
    if (single && nnc_model_output_count(model) != 1)
        usage_error("an .npy file holds one array, and the model has %zu outputs: save them as an .npz",
                    nnc_model_output_count(model));
    Arrays inputs = read_inputs(model, options->inputs);
    Runner *runner = runner_new(options->model, model, open_pool(chosen_threads(options)), inputs);
    runner_run(runner);
    Arrays outputs = runner_outputs(runner);
    runner_close(runner);
    add_members(result, "{s:[]}", "outputs");
    EACH (output, outputs)
        summarise(add_entry(result, "outputs"), &output);
    if (options->output) {
        const Blob *file = single ? npy_encode(outputs.at) : npz_encode(outputs);
        write_file(options->output, file->data, file->size);
        add_members(result, "{s:s}", "output", valid_utf8(options->output));
    }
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

static void print(const json_t *result)
{
    const json_t *outputs = json_object_get(result, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        print_output(json_array_get(outputs, i));
    if (json_object_get(result, "output"))
        printf("Wrote %s\n", text_at(result, "output"));
}

const Command run_command = {"run",
                             RUN,
                             "MODEL --input DATA",
                             "Run an artifact or an ONNX model once, and summarise or save its outputs",
                             perform,
                             print};
