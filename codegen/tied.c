/* A packed layout is only another expression for the same field. So wherever a lookup holds the old element
 * of the weights, at whatever index, the new one can take its place. */
#include "codegen/tied.h"

#include "ir/products.h"
#include "ir/rewrite.h"

typedef struct {
    Value *product;
    Field weights; /* [depth, columns] */
    Expr *load;    /* in them, of the constant that they were noted by */
} Noted;

typedef struct {
    const Table *noted;
    Exprs packed; /* what lookups now read */
} Redirection;

/* The element is NULL unless the node multiplies floats by one matrix of constants. */
static Field weights_of(const Node *node)
{
    if (node->op != OP_MATMUL || !is_float(acc_type(node)))
        return (Field){0};
    Field right = node->fields.at[RIGHT];
    int batch = right.shape.rank - 2;
    bool fixed =
        !(right.element->variables & ((UINT64_C(1) << batch) - 1)) && !ex_uses(right.element, SYMBOL);
    Exprs loads = ex_find(right.element, LOAD);
    EACH (load, loads)
        fixed &= load->tensor->node->op == OP_CONST;
    Shape shape = shape_range(right.shape, batch, batch + 2);
    Index index = shape_join(shape_range(right.shape, 0, batch), index_over(shape));
    return (Field){shape, fixed ? field_at(right, index) : NULL};
}

static bool covers(Expr *load, Shape shape)
{
    Index index = index_over(shape);
    if (load->count != 2 || static_count(load->tensor->shape) != static_count(shape))
        return false;
    return same_shape(load_index(load), index) ||
           same_shape(load_index(load), TUPLE(index.at[1], index.at[0]));
}

static void note_region(const Region *region, Table *noted)
{
    EACH (node, region->nodes) {
        EACH (inner, node->regions)
            note_region(inner, noted);
        Field weights = weights_of(node);
        Exprs loads = weights.element ? ex_find(weights.element, LOAD) : (Exprs){0};
        EACH (load, loads)
            if (covers(load, weights.shape))
                table_put(noted, load->tensor,
                          duplicate(&(Noted){node->results.at[0], weights, load}, 1, sizeof(Noted)));
    }
}

Table note_matmul_weights(const Graph *graph)
{
    Table noted = {0};
    note_region(graph->body, &noted);
    return noted;
}

/* NULL if the matmul is gone, or was not packed. */
static Expr *packed_element(const Noted *noted)
{
    const Value *product = noted->product;
    while (product->replacement)
        product = product->replacement;
    Field packed = weights_of(product->node);
    bool alike = product->uses && packed.element && packed.element != noted->weights.element &&
                 same_shape(packed.shape, noted->weights.shape) &&
                 packed.element->dtype == noted->weights.element->dtype;
    return alike ? packed.element : NULL;
}

static Expr *redirect_lookup(Redirection *redirection, Expr *e, Expr *lookup)
{
    const Noted *noted = table_get(redirection->noted, lookup->tensor);
    if (!noted || !(ex_uses(lookup->args[0], LOAD) || ex_uses(lookup->args[1], LOAD)))
        return e;
    Expr *packed = packed_element(noted);
    if (!packed)
        return e;
    bool swapped = noted->load->args[0] != index_over(noted->weights.shape).at[0];
    Index at = TUPLE(lookup->args[swapped], lookup->args[!swapped]);
    PUSH(redirection->packed, packed);
    return ex_replace(e, field_at(noted->weights, at), ex_at(packed, at));
}

/* How many fields may hold any expression: the factors of a product are by now as its kernel needs them. */
static int free_fields(const Node *node)
{
    bool product = is_product(node) || node->op == OP_ATTENTION;
    return product ? RESULT + 1 : node->fields.count;
}

static void redirect_region(Redirection *redirection, const Region *region)
{
    EACH (node, region->nodes) {
        EACH (inner, node->regions)
            redirect_region(redirection, inner);
        int earlier = redirection->packed.count;
        for (int i = 0; i < free_fields(node); i++) {
            Expr **element = &node->fields.at[i].element;
            Exprs loads = ex_find(*element, LOAD);
            for (int last = loads.count - 1; last >= 0; last--) /* outer ones first, while they are intact */
                *element = redirect_lookup(redirection, *element, loads.at[last]);
        }
        if (redirection->packed.count > earlier)
            node_update(node);
    }
}

void look_up_in_packed_weights(Graph *graph, const Table *noted)
{
    Redirection redirection = {noted};
    redirect_region(&redirection, graph->body);
    EACH (packed, redirection.packed)
        hoist_constants(graph, packed);
    if (redirection.packed.count)
        remove_dead_nodes(graph);
}
