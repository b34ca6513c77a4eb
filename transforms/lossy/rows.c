#include "transforms/lossy/rows.h"

#include <math.h>

#include "ir/build.h"
#include "transforms/lossy/parameters.h"

typedef struct {
    RowRequests requests;
    int samples, sample;
} Drawing;

/* How rows lie in a tensor: one for each position of a window over all axes but the last. */
typedef struct {
    int rank;
    int64_t positions[MAX_RANK], steps[MAX_RANK]; /* along each axis, in elements */
    int64_t count;
    Integers taps; /* offsets */
} Windows;

Rows *request_rows(RowRequests *requests, Node *layer, RowKind kind, int64_t wanted)
{
    Rows *rows = duplicate(&(Rows){layer, kind, wanted}, 1, sizeof(Rows));
    PUSH(*requests, rows);
    return rows;
}

static Value *value_for(const Rows *rows)
{
    const Node *layer = rows->layer;
    *cursor() = (Cursor){layer->region, layer->origin};
    if (rows->kind != SUMS)
        return map(layer->fields.at[LEFT].shape, layer->fields.at[LEFT].element);
    Node *copy = node_copy(layer);
    copy->fields.at[RESULT].element = layer_sum(layer);
    return node_finish(copy);
}

static Windows windows_in(Shape shape, const Rows *rows)
{
    const Node *layer = rows->layer;
    Windows w = {shape.rank - 1, .count = 1};
    PUSH(w.taps, 0);
    int64_t pitch = shape_last(shape)->low;
    for (int axis = w.rank - 1; axis >= 0; pitch *= shape.at[axis--]->low) {
        bool slides = layer->op == OP_CONV && rows->kind != SUMS && axis > 0;
        int64_t window = slides ? layer->fields.at[RIGHT].shape.at[axis - 1]->low : 1;
        int64_t stride = slides ? layer->attributes.strides[axis - 1] : 1;
        int64_t dilation = slides ? layer->attributes.dilations[axis - 1] : 1;
        w.positions[axis] = (shape.at[axis]->low - (window - 1) * dilation + stride - 1) / stride;
        w.steps[axis] = stride * pitch;
        w.count *= w.positions[axis] > 0 ? w.positions[axis] : 0;
        if (rows->kind == CHANNELS)
            w.taps.at[0] += window / 2 * dilation * pitch;
        else
            for (int i = 0, inner = w.taps.count; i < (window - 1) * inner; i++)
                PUSH(w.taps, w.taps.at[i] + dilation * pitch);
    }
    return w;
}

static void append_row(Matrix *drawn, const float *tensor, const Windows *w, int64_t position)
{
    for (int axis = w->rank - 1; axis >= 0; position /= w->positions[axis--])
        tensor += position % w->positions[axis] * w->steps[axis];
    float *row = drawn->at + drawn->rows++ * drawn->columns;
    for (const float *end = row + drawn->columns; row < end; tensor++)
        EACH (tap, w->taps)
            *row++ = isfinite(tensor[tap]) ? tensor[tap] : 0;
}

static int64_t rows_per_sample(const Rows *rows, int samples)
{
    return (rows->wanted + samples - 1) / samples;
}

/* Each sample gives equally many rows: one from each of as many stretches. */
static void draw_from_sample(void *context, Tensors tensors)
{
    Drawing *drawing = context;
    for (int i = 0; i < tensors.count; i++) {
        Rows *rows = drawing->requests.at[i];
        Windows w = windows_in(tensors.at[i].shape, rows);
        int64_t share = rows_per_sample(rows, drawing->samples), count = share < w.count ? share : w.count;
        rows->sizes = hash_combine(rows->sizes, (uint64_t)w.count);
        for (int64_t j = 0; j < count; j++) {
            int64_t first = j * w.count / count, length = (j + 1) * w.count / count - first;
            uint64_t random = hash_bytes((int64_t[]){drawing->sample, j}, 2 * sizeof(int64_t));
            append_row(&rows->drawn, tensors.at[i].data->data, &w,
                       first + (int64_t)(random % (uint64_t)length));
        }
    }
    drawing->sample++;
}

void draw_rows(const Graph *graph, const Probe *probe, RowRequests requests, const char *title)
{
    Values values = {0};
    EACH (rows, requests) {
        int64_t taps = rows->kind == WINDOWS ? tap_count(rows->layer) : 1;
        int64_t columns = rows->kind == SUMS ? output_width(rows->layer) : taps * input_width(rows->layer);
        int64_t most = rows_per_sample(rows, probe->samples) * probe->samples;
        Blob *storage = blob_new((size_t)(most * columns) * sizeof(float));
        rows->drawn = (Matrix){storage->data, 0, columns, storage};
        PUSH(values, value_for(rows));
    }
    if (values.count)
        probe->run(probe, graph, values, title, draw_from_sample, &(Drawing){requests, probe->samples});
}
