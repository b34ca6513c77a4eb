/* Summarising and saving the outputs of one run. */
#include <math.h>
#include <string.h>

#include "cli/data/npy.h"
#include "cli/run/run.h"
#include "support/file.h"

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

bool names_npy(const char *path)
{
    return path && strcasecmp(path + strlen(without_suffix(path)), ".npy") == 0;
}

void deliver_outputs(json_t *result, Arrays outputs, const char *path)
{
    add_members(result, "{s:[]}", "outputs");
    EACH (output, outputs)
        summarise(add_entry(result, "outputs"), &output);
    if (!path)
        return;
    Blob *file = names_npy(path) ? npy_encode(outputs.at) : npz_encode(outputs);
    write_file(path, file->data, file->size);
    blob_release(file);
    add_members(result, "{s:s}", "output", valid_utf8(path));
}
