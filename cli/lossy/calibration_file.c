/* Readers pass over members that they do not know, so VERSION changes only when the meaning of one does. */
#include "cli/lossy/calibration_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cli/report.h"
#include "support/file.h"

#define FORMAT "nnc calibration"

enum { VERSION = 1, FLOAT_DIGITS = 9 };

static const char *const statistic_keys[] = {
    [LEAST] = "min", [MOST] = "max", [MEAN] = "mean", [DEVIATION] = "deviation"};
static const char *const allowance_keys[] = {[LEAST_ERROR] = "least-error", [PERCENTILE] = "percentile"};

static uint64_t hash_floats(uint64_t seed, const float *numbers, int count)
{
    float *plain = NEW_ARRAY(float, count);
    for (int i = 0; i < count; i++)
        plain[i] = numbers[i] == 0 ? 0 : numbers[i];
    return XXH3_64bits_withSeed(plain, (size_t)count * sizeof(float), seed);
}

/* Of what the table means, so that a program may spell and order it otherwise. */
static const char *checksum(const Calibration *table)
{
    uint64_t sum = 0;
    for (const Measurement *entry = table->first; entry; entry = entry->next) {
        const Statistics *input = &entry->input;
        uint64_t hash = hash_floats(XXH3_64bits(entry->layer, strlen(entry->layer)), &entry->fingerprint, 1);
        for (int i = 0; i < LENGTH(allowance_keys); i++)
            hash = hash_floats(hash, (float[]){input->allowances[i].stretch, input->allowances[i].margin}, 2);
        for (int i = 0; i < STATISTIC_COUNT; i++)
            hash = hash_floats(hash, input->of[i], input->channels);
        sum += hash;
    }
    return format("%016" PRIx64, sum);
}

/* Saving. */

static void add_floats(json_t *layer, const char *key, const float *numbers, int count)
{
    add_members(layer, "{s:[]}", key);
    for (int i = 0; i < count; i++)
        if (json_array_append_new(json_object_get(layer, key), json_real(numbers[i])) != 0)
            fail("out of memory");
}

static void add_layer(json_t *layers, const Measurement *entry)
{
    const Statistics *input = &entry->input;
    add_members(layers, "{s:{s:f}}", entry->layer, "fingerprint", (double)entry->fingerprint);
    json_t *layer = json_object_get(layers, entry->layer);
    for (int i = 0; i < LENGTH(allowance_keys); i++)
        add_floats(layer, allowance_keys[i],
                   (float[]){input->allowances[i].stretch, input->allowances[i].margin}, 2);
    for (int i = 0; i < STATISTIC_COUNT; i++)
        add_floats(layer, statistic_keys[i], input->of[i], input->channels);
}

void save_calibration(const Calibration *table, const char *path)
{
    json_t *root = owned_json(json_object());
    add_members(root, "{s:s, s:i, s:s, s:{}}", "format", FORMAT, "version", VERSION, "checksum",
                checksum(table), "layers");
    for (const Measurement *entry = table->first; entry; entry = entry->next)
        add_layer(json_object_get(root, "layers"), entry);
    char *text = json_dumps(root, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS));
    if (!text)
        fail("out of memory");
    defer(free, text);
    write_file(path, format("%s\n", text), strlen(text) + 1);
}

/* Loading. */

static float float_from(const json_t *number, const char *key)
{
    if (!json_is_number(number) || !isfinite((float)json_number_value(number)))
        fail("'%s' holds something other than a float32 number", key);
    return (float)json_number_value(number);
}

static float *floats_at(const json_t *layer, const char *key, int count)
{
    const json_t *list = json_object_get(layer, key);
    if (!json_is_array(list))
        fail("the list '%s' is missing", key);
    if (json_array_size(list) != (size_t)count)
        fail("'%s' has %zu numbers, where %d belong", key, json_array_size(list), count);
    float *numbers = NEW_ARRAY(float, count);
    for (int i = 0; i < count; i++)
        numbers[i] = float_from(json_array_get(list, (size_t)i), key);
    return numbers;
}

static Allowance allowance_at(const json_t *layer, const char *key)
{
    const float *pair = floats_at(layer, key, 2);
    if (fminf(pair[0], pair[1]) < 0x1p-10F || fmaxf(pair[0], pair[1]) > 0x1p10F)
        fail("'%s' must be from 1/1024 to 1024", key);
    return (Allowance){pair[0], pair[1]};
}

static Statistics statistics_from(const json_t *layer)
{
    Statistics input = {(int)json_array_size(json_object_get(layer, statistic_keys[LEAST]))};
    for (int i = 0; i < LENGTH(allowance_keys); i++)
        input.allowances[i] = allowance_at(layer, allowance_keys[i]);
    for (int i = 0; i < STATISTIC_COUNT; i++)
        input.of[i] = floats_at(layer, statistic_keys[i], input.channels);
    for (int c = 0; c < input.channels; c++)
        if (input.of[LEAST][c] > fminf(input.of[MEAN][c], 0) ||
            input.of[MOST][c] < fmaxf(input.of[MEAN][c], 0) || input.of[DEVIATION][c] < 0)
            fail(
                "in channel %d, 'min' to 'max' must include 0 and 'mean', and 'deviation' cannot be negative",
                c);
    return input;
}

static void check_header(const json_t *root, const char *file)
{
    const char *kind = json_string_value(json_object_get(root, "format"));
    double version = number_at(root, "version");
    if (!kind || strcmp(kind, FORMAT) != 0)
        fail("%s is not a table from --save-calibration, whose 'format' is '" FORMAT "'", file);
    if (version > VERSION)
        fail("%s has version %g of the format, and this nnc reads up to %d: use a later nnc, or calibrate "
             "again",
             file, version, VERSION);
    if (version != VERSION || !json_is_object(json_object_get(root, "layers")))
        fail("%s is damaged: it lacks a valid 'version' or 'layers'", file);
}

Calibration *load_calibration(const char *path)
{
    json_t *root = read_json(path, "a table from --save-calibration");
    json_t *layers = json_object_get(root, "layers"), *layer = NULL;
    Calibration *table = calibration_new();
    table->file = printable(path);
    check_header(root, table->file);
    const char *name = NULL;
    json_object_foreach(layers, name, layer)
    {
        const char *context =
            set_failure_context(format("%s is damaged: layer '%s'", table->file, printable(name)));
        float fingerprint = float_from(json_object_get(layer, "fingerprint"), "fingerprint");
        calibration_add(table, (Measurement){name, fingerprint, statistics_from(layer)});
        set_failure_context(context);
    }
    if (json_object_get(root, "checksum") && strcmp(text_at(root, "checksum"), checksum(table)) != 0)
        fail("%s is damaged: its checksum does not match. If you changed it on purpose, remove 'checksum'",
             table->file);
    return table;
}
