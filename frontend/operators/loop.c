/* Loop and Scan. */
#include "frontend/integers.h"
#include "frontend/repeat.h"

enum { UNBATCHED_SCAN_OPSET = 9 };

static Items items_from(Items items, int begin, int end)
{
    Items range = {0};
    for (int k = begin; k < end; k++)
        PUSH(range, items.at[k]);
    return range;
}

/* Splits a body's results, from `first` on, into those that are carried and those that are stacked. */
static Progress progress_of(const Import *in, Items results, int first, int carried)
{
    if (results.count < first + carried || results.count - first < in->outputs.count)
        fail("the body has too few outputs: %d", results.count);
    Progress progress = {items_from(results, first, first + carried)};
    for (int k = first + carried; k < first + in->outputs.count; k++) {
        if (results.at[k].kind != ITEM_TENSOR)
            fail("output %d of the body must be a tensor", k);
        if (wants_output(in, k - first))
            PUSH(progress.stacked, results.at[k].tensor);
    }
    return progress;
}

/* The stacked values are those of the wanted outputs. */
static void set_outputs(Import *in, Progress end)
{
    for (int k = 0, next = 0; k < in->outputs.count; k++)
        if (k < end.carried.count)
            in->outputs.at[k] = end.carried.at[k];
        else if (wants_output(in, k))
            set_output(in, k, end.stacked.at[next++]);
}

/* Some exporters declare the iteration and the condition as vectors of one element. */
static Item declared_scalar(const Import *in, size_t k, Expr *value)
{
    const OnnxGraph *body = attribute(in, "body", ATTR_GRAPH)->graph;
    const OnnxType *type = k < body->n_inputs ? body->inputs[k]->type : NULL;
    bool is_vector = type && type->tensor && type->tensor->shape && type->tensor->shape->n_axes == 1;
    return tensor_item(map(is_vector ? TUPLE(ex_index(1)) : NO_AXES, value));
}

static Progress loop_step(const Import *in, void *unused, Expr *iteration, Items carried)
{
    (void)unused;
    Items arguments = {0};
    PUSH(arguments, declared_scalar(in, 0, ex_cast(I64, iteration)));
    PUSH(arguments, declared_scalar(in, 1, ex_bool(true)));
    EACH (item, carried)
        PUSH(arguments, item);
    Items results = import_subgraph(in, "body", arguments);
    Progress next = progress_of(in, results, 1, carried.count);
    if (results.at[0].kind != ITEM_TENSOR)
        fail("the condition must be a tensor");
    next.goes_on = condition_of(results.at[0].tensor);
    return next;
}

static Value *loop(Import *in)
{
    need_attr(in, "body");
    Progress start = {.goes_on = has_input(in, 1) ? condition_of(input(in, 1)) : NULL};
    for (int k = 2; k < in->inputs.count; k++) {
        need_input(in, k);
        PUSH(start.carried, in->inputs.at[k]);
    }
    Expr *limit = has_input(in, 0) ? to_index(input_scalar(in, 0)) : ex_index(MAX_EXTENT);
    set_outputs(in, repeat(in, limit, start, loop_step, NULL));
    return NULL;
}

/* Scan. */

typedef struct {
    Items states;
    Values inputs; /* scanned along their first axis */
    Expr *length;
} Scan;

/* One value of an attribute that has one for each of `count` inputs or outputs, and 0 if it is absent. */
static int64_t attr_for(const Import *in, const char *name, int k, int count)
{
    Integers values = attr_ints(in, name);
    if (values.count && values.count != count)
        fail("attribute '%s' has %d values, but %d are needed", name, values.count, count);
    return values.count ? values.at[k] : 0;
}

static Progress scan_step(const Import *in, void *context, Expr *iteration, Items carried)
{
    const Scan *scan = context;
    const char *directions = in->opset < UNBATCHED_SCAN_OPSET ? "directions" : "scan_input_directions";
    Expr *from_end = ex_sub(ex_plus(scan->length, -1), iteration);
    Items arguments = items_from(carried, 0, carried.count);
    EACH (x, scan->inputs) {
        bool backwards = attr_for(in, directions, x_at, scan->inputs.count);
        PUSH(arguments, tensor_item(layer_at(x, 0, backwards ? from_end : iteration)));
    }
    return progress_of(in, import_subgraph(in, "body", arguments), 0, carried.count);
}

/* The states and then the scanned inputs start at input `first`. Those must agree on axis `along`. */
static Scan read_scan(const Import *in, int first, int along)
{
    int count = attr_positive(in, "num_scan_inputs", 0), states = in->inputs.count - first - count;
    if (states < 0)
        fail("attribute 'num_scan_inputs' is %d, but there are fewer", count);
    Scan scan = {0};
    for (int k = 0; k < states; k++)
        PUSH(scan.states, tensor_item(input(in, first + k)));
    for (int k = 0; k < count; k++) {
        Value *x = input(in, first + states + k);
        need_rank(x, along + 1, MAX_RANK, "a scanned input");
        x = move_axis(x, checked_axis(attr_for(in, "scan_input_axes", k, count), x->shape.rank), 0);
        Expr *length = x->shape.at[along];
        scan.length = k ? require_equal(scan.length, length, "the lengths of the scanned inputs") : length;
        PUSH(scan.inputs, x);
    }
    return scan;
}

static void scan_once(Import *in)
{
    Scan scan = read_scan(in, 0, 0);
    set_outputs(in, repeat(in, scan.length, (Progress){scan.states}, scan_step, &scan));
    int count = in->outputs.count - scan.states.count;
    for (int k = 0; k < count; k++) {
        Value *y = in->outputs.at[scan.states.count + k].tensor;
        if (!y)
            continue;
        int axis = checked_axis(attr_for(in, "scan_output_axes", k, count), y->shape.rank);
        y = attr_for(in, "scan_output_directions", k, count) ? reversed(y, 0) : y;
        set_output(in, scan.states.count + k, move_axis(y, 0, axis));
    }
}

/* Scans one sample of the batch. What it stacks is padded with zeros to the full length. */
static Progress sample_step(const Import *in, void *context, Expr *sample, Items unused)
{
    (void)unused;
    const Scan *batch = context;
    Scan scan = {.length = batch->length};
    EACH (state, batch->states)
        PUSH(scan.states, tensor_item(layer_at(state.tensor, 0, sample)));
    EACH (x, batch->inputs)
        PUSH(scan.inputs, layer_at(x, 0, sample));
    if (has_input(in, 0))
        scan.length = bind_index(ex_load(input(in, 0), TUPLE(sample)), 0, batch->length->high);
    Progress end = repeat(in, scan.length, (Progress){scan.states}, scan_step, &scan), next = {0};
    EACH (state, end.carried) {
        if (state.kind != ITEM_TENSOR)
            fail("a state must be a tensor");
        if (wants_output(in, state_at))
            PUSH(next.stacked, state.tensor);
    }
    EACH (y, end.stacked) {
        Shape shape = shape_with(y->shape, 0, batch->length);
        Index at = index_over(shape);
        Expr *scanned = ex_lt(at.at[0], scan.length);
        PUSH(next.stacked, map(shape, ex_guard(scanned, ex_load(y, at), ex_integer(y->dtype, 0))));
    }
    return next;
}

static void scan_batch(Import *in)
{
    Scan batch = read_scan(in, 1, 1);
    Expr *samples = batch.inputs.at[0]->shape.at[0];
    for (int k = 1; k < in->inputs.count; k++) {
        need_rank(input(in, k), 1, MAX_RANK, "a state");
        samples = require_equal(samples, input(in, k)->shape.at[0], "the batch sizes");
    }
    if (has_input(in, 0))
        require_lengths(input(in, 0), samples, batch.length);
    set_outputs(in, repeat(in, samples, (Progress){0}, sample_step, &batch));
}

static Value *scan_over(Import *in)
{
    (in->opset < UNBATCHED_SCAN_OPSET ? scan_batch : scan_once)(in);
    return NULL;
}

const Operator loop_operators[] = {{"Loop", loop, ANY_NUMBER}, {"Scan", scan_over, ANY_NUMBER}, {0}};
