/* Common subexpressions. Expressions are interned, so two nodes are equal if their parts are the same
 * pointers. Constants are compared by content. */
#include <string.h>

#include "ir/rewrite.h"
#include "support/table.h"
#include "transforms/passes.h"

/* Weights nearly always differ within this many bytes, so most are never read in full. */
enum { PREFIX_BYTES = 64 };

typedef struct {
    Table nodes;
    Table prefixes; /* of constants: the only one with that prefix, or `hashed` once there are several */
    Node hashed;
} Seen;

static uint64_t hash_shape(uint64_t hash, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        hash = hash_combine(hash, shape.at[axis]->hash);
    return hash;
}

static size_t bytes_within(const Blob *data, size_t limit)
{
    return data->size < limit ? data->size : limit;
}

static uint64_t hash_node(const Node *node, size_t byte_limit)
{
    const Attributes *how = &node->attributes;
    uint64_t hash = node->op == OP_CONST ? hash_bytes(how->data->data, bytes_within(how->data, byte_limit))
                                         : hash_combine(node->op, how->combine);
    EACH (result, node->results)
        hash = hash_shape(hash, result->shape);
    EACH (field, node->fields)
        hash = hash_combine(hash, field.element->hash);
    EACH (argument, node->arguments)
        hash = hash_combine(hash, (uint64_t)argument->number);
    return hash;
}

/* A check's message is left out: of two checks on one condition, only the first can fail. */
static bool same_attributes(const Attributes *a, const Attributes *b)
{
    return a->combine == b->combine && a->axis == b->axis && a->groups == b->groups &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0 &&
           memcmp(a->dilations, b->dilations, sizeof a->dilations) == 0 && a->descending == b->descending &&
           a->centred == b->centred && a->epsilon == b->epsilon;
}

static bool same_up_to(const Node *a, const Node *b, size_t byte_limit)
{
    if (a->op != b->op || a->fields.count != b->fields.count ||
        !same_attributes(&a->attributes, &b->attributes))
        return false;
    for (int i = 0; i < a->fields.count; i++)
        if (a->fields.at[i].element != b->fields.at[i].element ||
            !same_shape(a->fields.at[i].shape, b->fields.at[i].shape))
            return false;
    if (a->fields.count)
        return true;
    const Value *x = a->results.at[0], *y = b->results.at[0];
    if (x->dtype != y->dtype || !same_shape(x->shape, y->shape))
        return false;
    if (a->op == OP_RESHAPE)
        return a->arguments.at[0] == b->arguments.at[0];
    const Blob *first = a->attributes.data, *second = b->attributes.data;
    return !first->size || memcmp(first->data, second->data, bytes_within(first, byte_limit)) == 0;
}

static bool same_node(const void *a, const void *b)
{
    return same_up_to(a, b, SIZE_MAX);
}

static bool same_prefix(const void *a, const void *b)
{
    return same_up_to(a, b, PREFIX_BYTES);
}

/* Whether no earlier constant starts as this one does. If one does, it is among `nodes` afterwards. */
static bool has_new_prefix(Seen *seen, Node *constant)
{
    uint64_t hash = hash_node(constant, PREFIX_BYTES);
    Node *first = table_find(&seen->prefixes, hash, constant, same_prefix);
    table_store(&seen->prefixes, hash, constant, same_prefix, first ? &seen->hashed : constant);
    if (first && first != &seen->hashed)
        table_store(&seen->nodes, hash_node(first, SIZE_MAX), first, same_node, first);
    return !first;
}

static bool is_visible(const Node *earlier, const Region *region)
{
    while (region && region != earlier->region)
        region = region->parent;
    return region != NULL;
}

static Value *merge_node(Node *node, void *context)
{
    Seen *seen = context;
    if (has_property(node, HAS_EFFECT) && node->op != OP_CHECK)
        return NULL;
    if (node->op == OP_CONST && has_new_prefix(seen, node))
        return NULL;
    uint64_t hash = hash_node(node, SIZE_MAX);
    Node *earlier = table_find(&seen->nodes, hash, node, same_node);
    if (!earlier || !is_visible(earlier, node->region)) {
        table_store(&seen->nodes, hash, node, same_node, node);
        return NULL;
    }
    if (node->op == OP_CHECK) { /* known to hold by now, which leaves it to dce */
        node->fields.at[0].element = ex_bool(true);
        node_update(node);
        return NULL;
    }
    earlier->origin = origin_merge(earlier->origin, node->origin);
    return earlier->results.at[0];
}

void merge_duplicates(Graph *graph)
{
    rewrite_graph(graph, merge_node, &(Seen){0});
}
