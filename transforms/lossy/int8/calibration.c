#include "transforms/lossy/int8/calibration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/build.h"
#include "support/parallel.h"
#include "support/text.h"
#include "transforms/lossy/int8/grid.h"
#include "transforms/lossy/matrix.h"

/* Far more than rounding moves a fingerprint, and far less than training does. */
static const float FINGERPRINT_TOLERANCE = 2e-6F;

/* The table. */

static void free_measurements(void *table)
{
    for (Measurement *next = ((Calibration *)table)->first, *entry; (entry = next);) {
        next = entry->next;
        free(entry);
    }
}

Calibration *calibration_new(void)
{
    Calibration *table = NEW(Calibration);
    table->end = &table->first;
    defer(free_measurements, table);
    return table;
}

void calibration_add(Calibration *table, Measurement measurement)
{
    size_t column = (size_t)measurement.input.channels * sizeof(float), name = strlen(measurement.layer) + 1;
    Measurement *entry = malloc(sizeof *entry + STATISTIC_COUNT * column + name);
    if (!entry)
        fail("out of memory");
    *entry = measurement;
    char *room = (char *)(entry + 1);
    for (int i = 0; column && i < STATISTIC_COUNT; i++, room += column)
        entry->input.of[i] = memcpy(room, measurement.input.of[i], column);
    entry->layer = memcpy(room, measurement.layer, name);
    entry->next = NULL;
    *table->end = entry;
    table->end = &entry->next;
}

/* Telling layers apart. */

/* How well the columns line up with a fixed pattern, plus 1. Scaling a column, as fold-scales does, leaves
 * it as it is. Saved tables hold it, so it must never change. */
static float fingerprint(const Node *layer)
{
    enum { COLUMNS = 64, PERIOD = 251 };
    Field field = layer_weights(layer);
    if (shape_last(field.shape)->low > COLUMNS) {
        field.shape = shape_with(field.shape, field.shape.rank - 1, ex_index(COLUMNS));
        field.element = ex_at(field.element, index_over(field.shape));
    }
    Matrix weights = matrix_of(field);
    double total = 0;
    for (int64_t column = 0; column < weights.columns; column++) {
        double along = 0, squares = 0;
        for (int64_t row = 0; row < weights.rows; row++) {
            double weight = weights.at[row * weights.columns + column];
            along += weight * (2.0 * (double)((row + 1) * (row + column + 97) % PERIOD) / PERIOD - 1);
            squares += weight * weight;
        }
        total += isfinite(squares) && squares > 0 ? fabs(along) / sqrt(squares) : 0;
    }
    blob_release(weights.storage);
    return (float)(1 + total / (double)weights.columns);
}

/* One layer, and what is known of it so far. */
typedef struct {
    Node *node;
    Strings names; /* its own, and those of the matmuls that were merged into it */
    float fingerprint;
    int channels;
    Census *census;
} Subject;

static Subject subject_of(Layer layer, const Table *layers_by_name)
{
    Subject subject = {layer.node, .channels = (int)shape_last(layer.node->fields.at[LEFT].shape)->low};
    PUSH(subject.names, printable(layer.name));
    Origins sources = origin_sources(layer.node->origin);
    EACH (source, sources)
        if (layer.node->op == OP_MATMUL && !table_get_name(layers_by_name, source->name) &&
            (strcmp(source->type, "MatMul") == 0 || strcmp(source->type, "Gemm") == 0))
            PUSH(subject.names, printable(source->name));
    subject.fingerprint = subject.names.count > 1 ? 0 : fingerprint(layer.node);
    return subject;
}

static bool describes(const Measurement *entry, const Subject *subject)
{
    return entry && (!entry->input.channels || entry->input.channels == subject->channels) &&
           (entry->fingerprint == 0 || subject->fingerprint == 0 ||
            fabsf(entry->fingerprint - subject->fingerprint) <= FINGERPRINT_TOLERANCE);
}

static _Noreturn void refuse(const Calibration *table, const char *layer, bool is_listed)
{
    if (!table->file)
        fail("--quantize int8 needs typical inputs: add --calibrate DATA, or use int8-dynamic or "
             "int8-weights, which need none");
    fail("%s %s layer '%s', so it was made for another model, or with options that change the layers: "
         "calibrate again from samples",
         table->file, is_listed ? "describes other weights in" : "lacks the", layer);
}

/* Measuring. */

typedef struct {
    LIST(Subject) subjects;
    Tensors inputs;
} Survey;

static void count_subject(void *context, int number)
{
    const Survey *survey = context;
    const Subject *subject = &survey->subjects.at[number];
    const Blob *input = survey->inputs.at[number].data;
    census_add(subject->census, input->data, (int64_t)(input->size / sizeof(float)) / subject->channels);
}

static void count_sample(void *context, Tensors inputs)
{
    Survey *survey = context;
    survey->inputs = inputs;
    run_in_parallel(count_subject, survey, inputs.count);
}

/* With its padding, which is part of the input at every level. */
static Value *input_of(const Node *layer)
{
    Field left = layer->fields.at[LEFT];
    bool is_whole = left.element->op == LOAD && same_shape(left.element->tensor->shape, left.shape) &&
                    left.element == field_of(left.element->tensor).element;
    return is_whole ? left.element->tensor : map(left.shape, left.element);
}

static void measure(const Graph *graph, Survey *survey, const Probe *probe)
{
    Cursor saved = *cursor();
    Values inputs = {0};
    EACH (subject, survey->subjects) {
        *cursor() = (Cursor){graph->body, subject.node->origin};
        PUSH(inputs, input_of(subject.node));
        survey->subjects.at[subject_at].census =
            census_new(subject.channels, channel_importance(subject.node), probe->samples);
    }
    *cursor() = saved;
    probe->run(probe, graph, inputs, "calibrating", count_sample, survey);
}

/* A table holds one entry for a name, and pruning may have changed the layer since it was made. */
static void forget(Calibration *table, const Table *names)
{
    table->end = &table->first;
    for (Measurement *entry; (entry = *table->end);) {
        if (table_get_name(names, entry->layer)) {
            *table->end = entry->next;
            free(entry);
        } else {
            table->end = &entry->next;
        }
    }
}

static void add_results(Calibration *table, const Survey *survey, Table *found)
{
    Table names = {0};
    EACH (subject, survey->subjects)
        EACH (name, subject.names)
            table_put_name(&names, name, subject.node);
    forget(table, &names);
    EACH (subject, survey->subjects) {
        Statistics input = census_result(subject.census);
        EACH (name, subject.names)
            if (table_get_name(&names, name) == subject.node)
                calibration_add(table, (Measurement){name, subject.fingerprint, input});
        table_put(found, subject.node, duplicate(&input, 1, sizeof input));
    }
}

Table calibrate_layers(const Graph *graph, Layers layers, const Lossy *how)
{
    Calibration *table = how->calibration ? how->calibration : calibration_new();
    Table entries = {0}, layers_by_name = {0}, found = {0};
    for (Measurement *entry = table->first; entry; entry = entry->next)
        table_put_name(&entries, entry->layer, entry);
    EACH (layer, layers)
        table_put_name(&layers_by_name, layer.name, layer.node);

    Survey survey = {0};
    bool is_needed = false; /* A layer that stays float is measured only along with others. */
    EACH (layer, layers) {
        if (layer.node->region != graph->body)
            continue;
        Subject subject = subject_of(layer, &layers_by_name);
        Measurement *entry = table_get_name(&entries, subject.names.at[0]);
        if (describes(entry, &subject)) {
            table_put(&found, layer.node, &entry->input);
            continue;
        }
        if (!layer.kept && (table->file || !how->probe))
            refuse(table, subject.names.at[0], entry != NULL);
        is_needed |= !layer.kept;
        PUSH(survey.subjects, subject);
    }
    if (is_needed) {
        measure(graph, &survey, how->probe);
        add_results(table, &survey, &found);
    }
    return found;
}
