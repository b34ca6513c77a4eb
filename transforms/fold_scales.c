/* Folds scales into weights. After a conv or matmul with constant weights, a chain of maps that scale and
 * shift each output channel, as batch normalisation does, becomes new weights and one addition. */
#include <math.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/products.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "support/table.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

enum { MAX_SIZE = 200 };

/* A value that is product * scale + shift, where those two are expressions of the channel. */
typedef struct {
    const Node *product;
    Expr *scale, *shift; /* the shift may be NULL */
    const Origin *origin;
    bool continues; /* in a later map */
} Affine;

static bool has_constant_weights(const Node *node)
{
    if (!is_product(node) || has_epilogue(node) || !is_float(acc_type(node)))
        return false;
    Field weights = node->fields.at[RIGHT];
    Expr *narrow = narrow_load(weights.element);
    if (narrow && is_integer(narrow->dtype))
        return false; /* they would no longer be quantized */
    return ex_uses(weights.element, LOAD) && is_fixed(weights.element, batch_rank_of(node)) &&
           static_count(shape_range(weights.shape, batch_rank_of(node), weights.shape.rank)) > 0;
}

/* Extends `affine`, which describes the load x, to describe `e`. Returns whether it can. */
static bool extend(Affine *affine, Expr *e, Expr *x)
{
    if (e == x)
        return true;
    if (e->op != ADD && e->op != SUB && e->op != MUL && e->op != DIV)
        return false;
    bool swapped = (e->op == ADD || e->op == MUL) && !depends_on(e->args[0], x);
    Expr *constant = e->args[!swapped];
    if (!is_fixed(constant, x->count - 1) || !extend(affine, e->args[swapped], x))
        return false;
    if (e->op == MUL || e->op == DIV)
        affine->scale = ex_binary(e->op, affine->scale, constant);
    if (affine->shift)
        affine->shift = ex_binary(e->op, affine->shift, constant);
    else if (e->op == ADD || e->op == SUB)
        affine->shift = e->op == ADD ? constant : ex_unary(NEG, constant);
    return affine->scale->size <= MAX_SIZE && (!affine->shift || affine->shift->size <= MAX_SIZE);
}

static void follow_chains(Node *node, void *chains)
{
    if (has_constant_weights(node)) {
        Affine start = {node, ex_number(acc_type(node), 1), NULL, node->origin};
        table_put(chains, node, duplicate(&start, 1, sizeof start));
    }
    if (node->op != OP_MAP || node->fields.at[RESULT].element->size > MAX_SIZE)
        return;
    Field result = node->fields.at[RESULT];
    EACH (x, node->operands) {
        Affine *before = table_get(chains, x->node);
        if (!before || x->uses != 1 || x->node->region != node->region || !same_shape(x->shape, result.shape))
            continue;
        Affine after = *before;
        if (extend(&after, result.element, field_of(x).element)) {
            before->continues = true;
            after.origin = origin_merge(after.origin, node->origin);
            table_put(chains, node, duplicate(&after, 1, sizeof after));
        }
    }
}

/* Evaluates an expression of the axes of `shape` from `first` on. Returns its load, or NULL if some element
 * is not finite: an infinite scale would turn sums into NaN. */
static Expr *precompute(Expr *e, Shape shape, int first)
{
    Shape own = shape_range(shape, first, shape.rank);
    Value *folded =
        evaluate_node(map(own, ex_at(e, shape_join(shape_range(shape, 0, first), index_over(own))))->node);
    Blob *data = folded->node->attributes.data;
    for (int64_t i = 0, count = static_count(own); i < count; i++) {
        if (!isfinite(scalar_read(folded->dtype, data->data, i).f)) {
            blob_release(data);
            return NULL;
        }
    }
    return ex_load(folded, shape_range(index_over(shape), first, shape.rank));
}

static Value *fold_chain(Node *node, void *chains)
{
    const Affine *affine = table_get(chains, node);
    if (!affine || affine->continues || is_number(affine->scale, 1))
        return NULL;
    Shape shape = node->results.at[0]->shape;
    Field weights = affine->product->fields.at[RIGHT];
    if (shape_last(shape) != shape_last(weights.shape))
        return NULL;
    /* The channel is the last axis of the weights as well, and they have the result's rank. */
    Expr *scale = precompute(affine->scale, shape, shape.rank - 1);
    Expr *shift = affine->shift ? precompute(affine->shift, shape, shape.rank - 1) : NULL;
    if (!scale || (affine->shift && !shift))
        return NULL;
    Expr *scaled = precompute(ex_mul(weights.element, scale), weights.shape, batch_rank_of(affine->product));
    if (!scaled)
        return NULL;
    cursor()->origin = affine->origin;
    Node *product = node_copy(affine->product);
    product->fields.at[RIGHT].element = scaled;
    Value *result = node_finish(product);
    return shift ? map(shape, ex_add(field_of(result).element, shift)) : result;
}

void fold_scales(Graph *graph)
{
    Table chains = {0};
    remove_dead_nodes(graph);
    walk_forwards(graph->body, follow_chains, &chains);
    rewrite_graph(graph, fold_chain, &chains);
    remove_dead_nodes(graph);
}
