#include "ir/known.h"

#include "ir/expand.h"

/* Limits on the search: how far back it looks, and how large an element may grow. */
enum { MAX_DEPTH = 48, MAX_STEPS = 4096, MAX_SIZE = 256 };

typedef struct {
    int depth, steps;
} Search;

static const Exprs unknown;

static Expr *resolve(Expr *e, Search *search);

static Expr *reduce_known(const Node *node, Index index, Search *search)
{
    Field term = node->fields.at[SOURCE];
    Shape reduced = shape_range(term.shape, index.rank, term.shape.rank);
    int64_t count = static_count(reduced);
    if (count < 0 || count > MAX_KNOWN_ELEMENTS)
        return NULL;
    Expr *total = ex_identity(node->attributes.combine, acc_type(node));
    for (int64_t i = 0; i < count; i++) {
        Expr *next = resolve(field_at(term, shape_join(index, unflatten(ex_index(i), reduced))), search);
        if (ex_uses(next, LOAD))
            return NULL;
        total = ex_binary(node->attributes.combine, total, next);
    }
    return total;
}

static Expr *constant_element(const Value *value, Index index)
{
    Expr *position = flatten(index, value->shape);
    const Blob *data = value->node->attributes.data;
    if (!is_constant(position) || position->low < 0 || position->low >= static_count(value->shape))
        return NULL;
    return ex_constant(value->dtype, scalar_read(value->dtype, data->data, position->low));
}

/* The element in terms of the node's operands, or NULL. */
static Expr *define_element(Value *value, Index index, Search *search)
{
    const Node *node = value->node;
    Expr *acc;
    switch (node->op) {
    case OP_CONST: return constant_element(value, index);
    case OP_MAP: return field_at(node->fields.at[RESULT], index);
    case OP_RESHAPE:
        return ex_load(node->arguments.at[0],
                       reshape_index(index, value->shape, node->arguments.at[0]->shape));
    case OP_CONCAT: acc = concat_element(node, index); break;
    case OP_REDUCE: acc = reduce_known(node, index, search); break;
    default: return NULL;
    }
    return acc ? ex_replace(field_at(node->fields.at[RESULT], index), ex_acc(acc_type(node)), acc) : NULL;
}

static Expr *resolve_load(Expr *load, void *context)
{
    Search *search = context;
    if (load->op != LOAD)
        return load;
    Value *value = load->tensor;
    /* A shape may be known in part, as when one of its sizes is an input. Data is not worth the search. */
    if (value->known == &unknown && is_float(value->dtype))
        return load;
    Expr *position = flatten(load_index(load), value->shape);
    if (value->known && position->low == position->high && position->low >= 0 &&
        position->low < value->known->count)
        return value->known->at[position->low];
    if (search->depth == MAX_DEPTH || search->steps == MAX_STEPS)
        return load;
    search->depth++;
    search->steps++;
    Expr *element = define_element(value, load_index(load), search);
    element = element ? resolve(element, search) : load;
    search->depth--;
    return ex_uses(element, LOAD) || element->size > MAX_SIZE ? load : element;
}

static Expr *resolve(Expr *e, Search *search)
{
    return ex_rewrite(e, OP_BIT(LOAD), resolve_load, search);
}

Expr *resolve_known(Expr *e)
{
    return resolve(e, &(Search){0});
}

const Exprs *known_elements(Value *value)
{
    int64_t count = static_count(value->shape);
    if (count < 0 || count > MAX_KNOWN_ELEMENTS)
        return NULL;
    if (!value->known) {
        Exprs elements = {0};
        for (int64_t i = 0; i < count && elements.count == i; i++) {
            Expr *element = resolve_known(ex_load(value, unflatten(ex_index(i), value->shape)));
            if (!ex_uses(element, LOAD))
                PUSH(elements, element);
        }
        value->known = elements.count == count ? duplicate(&elements, 1, sizeof elements) : &unknown;
    }
    return value->known == &unknown ? NULL : value->known;
}
