/* Each primitive tabulates its fields, works on the tensors, and then applies its epilogue. Only the terms of
 * a reduction, which may be very many, are never stored. Named operations are expanded into primitives. */
#include "ir/evaluate/compute.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ir/evaluate/lanes.h"
#include "ir/evaluate/sweep.h"
#include "ir/expand.h"

static Scalar combine(ScalarOp op, DType dtype, Scalar a, Scalar b)
{
    return scalar_apply(op, dtype, dtype, (Scalar[]){a, b});
}

/* Floats are summed in double. A Scalar holds either kind alike. */
static DType total_type(const Node *node)
{
    return node->attributes.combine == ADD && is_float(acc_type(node)) ? F64 : acc_type(node);
}

typedef struct {
    ScalarOp op;
    DType dtype;
    int64_t terms; /* of each total */
    Scalar *totals;
} Reduction;

static void accumulate(void *context, int64_t first, int64_t count, const Scalar *terms)
{
    const Reduction *r = context;
    Scalar *slot = r->totals + first / r->terms;
    for (int64_t done = 0, end = r->terms - first % r->terms; done < count; slot++, end += r->terms) {
        Scalar total = *slot;
        int64_t stop = end < count ? end : count;
        if (r->op == ADD && r->dtype == F64)
            for (; done < stop; done++)
                total.f += terms[done].f;
        else
            for (; done < stop; done++)
                total = combine(r->op, r->dtype, total, terms[done]);
        *slot = total;
    }
}

static Tensor compute_reduce(const Bindings *bindings, const Node *node)
{
    Field term = node->fields.at[SOURCE];
    Shape all = get_shape(bindings, term.shape);
    Tensor result = tensor_new(acc_type(node), shape_range(all, 0, node->fields.at[RESULT].shape.rank));
    int64_t count = static_count(result.shape);
    Blob *totals = blob_new((size_t)count * sizeof(Scalar));
    Reduction r = {node->attributes.combine, total_type(node), count ? static_count(all) / count : 0,
                   totals->data};
    Scalar identity = ex_identity(r.op, r.dtype)->constant;
    for (int64_t i = 0; i < count; i++)
        r.totals[i] = identity;
    sweep(bindings, term, NULL, accumulate, &r);
    lanes_store(result.dtype, result.data->data, 0, count, r.totals);
    blob_release(totals);
    return result;
}

static Tensor compute_scan(const Bindings *bindings, const Node *node)
{
    Tensor x = tabulate(bindings, node->fields.at[SOURCE], NULL);
    int64_t count = static_count(x.shape), length = shape_last(x.shape)->constant.i;
    Scalar total = {0};
    for (int64_t i = 0; i < count; i++) {
        Scalar next = scalar_read(x.dtype, x.data->data, i);
        total = i % length ? combine(node->attributes.combine, total_type(node), total, next) : next;
        scalar_write(x.dtype, x.data->data, i, total);
    }
    return x;
}

typedef struct {
    uint64_t rank;
    int64_t position;
} Key;

/* A number that orders the elements of any type: both zeros alike, and NaN last. */
static uint64_t rank_of(DType dtype, Scalar x)
{
    const uint64_t middle = UINT64_C(1) << 63;
    if (!is_float(dtype))
        return (uint64_t)x.i + (is_signed(dtype) ? middle : 0);
    uint64_t magnitude = (uint64_t)x.i & (middle - 1);
    return isnan(x.f) ? UINT64_MAX : x.f < 0 ? middle - magnitude : middle + magnitude;
}

static int compare_keys(const void *first, const void *second)
{
    const Key *a = first, *b = second;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static Tensor compute_sort(const Bindings *bindings, const Node *node)
{
    Tensor x = tabulate(bindings, node->fields.at[SOURCE], NULL);
    Tensor order = tensor_new(I64, get_shape(bindings, node->fields.at[RESULT].shape));
    int64_t count = static_count(x.shape), length = count ? shape_last(x.shape)->constant.i : 0;
    int64_t kept = shape_last(order.shape)->constant.i;
    Blob *row = blob_new((size_t)length * sizeof(Key));
    Key *keys = row->data;
    for (int64_t first = 0; first < count; first += length) {
        for (int64_t i = 0; i < length; i++) {
            uint64_t rank = rank_of(x.dtype, scalar_read(x.dtype, x.data->data, first + i));
            keys[i] = (Key){node->attributes.descending ? ~rank : rank, i};
        }
        qsort(keys, (size_t)length, sizeof(Key), compare_keys);
        for (int64_t i = 0; i < kept && i < length; i++)
            scalar_write(I64, order.data->data, first / length * kept + i, (Scalar){.i = keys[i].position});
    }
    blob_release(row);
    blob_release(x.data);
    return order;
}

static Tensor compute_scatter(const Bindings *bindings, const Node *node)
{
    Tensor x = tabulate(bindings, node->fields.at[SCATTER_BASE], NULL);
    Tensor updates = tabulate(bindings, node->fields.at[SCATTER_UPDATE], NULL);
    Tensor positions = tabulate(bindings, node->fields.at[SCATTER_POSITION], NULL);
    int64_t size = static_count(x.shape), count = static_count(positions.shape);
    ScalarOp op = node->attributes.combine;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = scalar_read(INDEX, positions.data->data, i).i;
        if (at >= size)
            fail("position %" PRId64 " is outside a tensor of %" PRId64 " elements", at, size);
        if (at < 0)
            continue;
        Scalar update = scalar_read(x.dtype, updates.data->data, i);
        if (op != CONSTANT)
            update = combine(op, x.dtype, scalar_read(x.dtype, x.data->data, at), update);
        scalar_write(x.dtype, x.data->data, at, update);
    }
    blob_release(updates.data);
    blob_release(positions.data);
    return x;
}

/* The primitives that are not yet listed and that `node` needs, then itself. They stay floating, so that the
 * graph around them is left as it is. */
static void list_primitives(Node *node, Nodes *list)
{
    EACH (listed, *list)
        if (listed == node)
            return;
    EACH (operand, node->operands)
        if (operand->node->region == node->region)
            list_primitives(operand->node, list);
    PUSH(*list, node);
}

/* Remembered, since a loop comes back to its nodes. */
static const Nodes *expansion_of(Bindings *bindings, const Node *node)
{
    Nodes *list = table_get(&bindings->expansions, node);
    if (list)
        return list;
    Cursor outside = *cursor();
    region_open();
    Value *result = expand(node);
    *cursor() = outside;
    list = NEW(Nodes);
    list_primitives(result->node, list);
    table_put(&bindings->expansions, node, list);
    return list;
}

static Tensor compute_named(Bindings *bindings, const Node *node)
{
    const Nodes *list = expansion_of(bindings, node);
    int last = list->count - 1;
    for (int i = 0; i < last; i++)
        set_tensor(bindings, list->at[i]->results.at[0], compute(bindings, list->at[i]));
    Tensor result = compute(bindings, list->at[last]);
    for (int i = 0; i < last; i++)
        blob_release(get_tensor(bindings, list->at[i]->results.at[0]).data);
    return result;
}

static Tensor with_epilogue(const Bindings *bindings, const Node *node, Tensor acc)
{
    if (!has_epilogue(node))
        return acc;
    Tensor result = tabulate(bindings, node->fields.at[RESULT], &acc);
    blob_release(acc.data);
    return result;
}

Tensor compute(Bindings *bindings, const Node *node)
{
    switch (node->op) {
    case OP_MAP: return tabulate(bindings, node->fields.at[RESULT], NULL);
    case OP_REDUCE: return with_epilogue(bindings, node, compute_reduce(bindings, node));
    case OP_SCAN: return with_epilogue(bindings, node, compute_scan(bindings, node));
    case OP_SORT: return with_epilogue(bindings, node, compute_sort(bindings, node));
    case OP_SCATTER: return with_epilogue(bindings, node, compute_scatter(bindings, node));
    default: return compute_named(bindings, node);
    }
}
