/* Merges matmuls of one input with different weights, as for a transformer's queries, keys and values, into
 * one with all their columns. Each becomes a slice of that, which its readers absorb. The input is then read
 * once, and the threads meet once. */
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

enum { MAX_MEMBERS = 8 };

/* What differs between the members, each an expression of the weights' index or of the result's. */
typedef enum { WEIGHTS, BIAS, SCALE, PART_COUNT } Part;

/* A matmul whose result is finish(acc + bias) * scale. */
typedef struct {
    Node *node;
    Expr *parts[PART_COUNT], *finish;
} Projection;

typedef struct {
    LIST(Projection) members;
    Value *merged;
} Group;

typedef struct {
    Table groups; /* by node */
    Group *open;
} Search;

static Expr *neutral(Part part)
{
    return ex_number(F32, part == SCALE ? 1 : -0.0);
}

static bool has_stored_weights(const Node *node)
{
    Field weights = node->fields.at[RIGHT];
    int batch = weights.shape.rank - 2;
    int64_t count = static_count(shape_range(weights.shape, batch, batch + 2));
    return weights.element->op == LOAD && is_fixed(weights.element, batch) && count > 0 &&
           count <= static_count(weights.element->tensor->shape);
}

/* The sum of `acc` and a bias, if the epilogue knows `acc` through nothing else; or NULL. */
static Expr *biased_sum(Field result)
{
    Expr *unknown = ex_cast(F32, ex_symbol("sum", INT64_MIN, INT64_MAX, 0));
    Exprs sums = ex_find(result.element, ADD);
    EACH (sum, sums) {
        bool acc_first = sum->args[0]->op == ACC;
        Expr *bias = sum->args[acc_first];
        if (sum->args[!acc_first]->op == ACC && !ex_uses(bias, ACC) &&
            is_fixed(bias, result.shape.rank - 1) && !ex_uses(ex_replace(result.element, sum, unknown), ACC))
            return sum;
    }
    return NULL;
}

static bool describe(Node *node, Projection *p)
{
    if (node->op != OP_MATMUL || acc_type(node) != F32 || !has_stored_weights(node))
        return false;
    Field result = node->fields.at[RESULT];
    Expr *e = result.element, *sum = biased_sum(result);
    *p = (Projection){node, {node->fields.at[RIGHT].element, neutral(BIAS), neutral(SCALE)}};
    if (sum) {
        p->parts[BIAS] = sum->args[sum->args[0]->op == ACC];
        e = ex_replace(e, sum, ex_acc(F32));
    }
    bool scaled = e->op == MUL && e->dtype == F32 && is_constant(e->args[1]);
    p->parts[SCALE] = scaled ? e->args[1] : neutral(SCALE);
    p->finish = scaled ? e->args[0] : e;
    return !ex_uses(p->finish, LOAD) && !p->finish->variables && !ex_uses(p->finish, SYMBOL);
}

static bool belongs(const Group *group, Projection p)
{
    Projection first = group->members.at[0];
    Field a = first.node->fields.at[LEFT], b = p.node->fields.at[LEFT];
    return first.node->region == p.node->region && first.finish == p.finish && a.element == b.element &&
           same_shape(a.shape, b.shape);
}

/* Any other product ends a group: what is computed long before it is needed takes memory and goes cold. */
static void gather(Node *node, void *context)
{
    Search *search = context;
    Projection p;
    if (!describe(node, &p)) {
        if (node->op == OP_MATMUL || node->op == OP_ATTENTION || node->op == OP_CONV || node->regions.count ||
            node->op == OP_BIND)
            search->open = NULL;
        return;
    }
    if (!search->open || search->open->members.count == MAX_MEMBERS || !belongs(search->open, p))
        search->open = NEW(Group);
    PUSH(search->open->members, p);
    table_put(&search->groups, node, search->open);
}

/* Joins one part of all members along the columns, and returns its element for a field of this shape; NULL if
 * no member has that part. */
static Expr *join(const Group *group, Shape shape, Part part)
{
    bool needed = false;
    EACH (p, group->members)
        needed |= p.parts[part] != neutral(part);
    if (!needed)
        return NULL;
    int first = shape.rank - (part == WEIGHTS ? 2 : 1);
    Node *joined = node_new(OP_CONCAT);
    joined->attributes.axis = shape.rank - 1 - first;
    node_add_field(joined, shape_range(shape, first, shape.rank), ex_acc(F32));
    EACH (p, group->members) {
        Shape own = shape_range(p.node->fields.at[RIGHT].shape, first, shape.rank);
        node_add_field(joined, own,
                       ex_at(p.parts[part], shape_join(shape_range(shape, 0, first), index_over(own))));
    }
    return ex_load(evaluate_node(node_finish(joined)->node),
                   shape_range(index_over(shape), first, shape.rank));
}

static Value *merge(const Group *group)
{
    Node *merged = node_copy(group->members.at[0].node);
    Expr *columns = ex_index(0), *acc = ex_acc(F32);
    EACH (p, group->members) {
        columns = ex_add(columns, shape_last(p.node->fields.at[RESULT].shape));
        merged->origin = p_at ? origin_merge(merged->origin, p.node->origin) : merged->origin;
    }
    Field *result = &merged->fields.at[RESULT], *weights = &merged->fields.at[RIGHT];
    result->shape.at[result->shape.rank - 1] = weights->shape.at[result->shape.rank - 1] = columns;
    weights->element = join(group, weights->shape, WEIGHTS);
    Expr *bias = join(group, result->shape, BIAS), *scale = join(group, result->shape, SCALE);
    Expr *finished = ex_replace(group->members.at[0].finish, acc, bias ? ex_add(acc, bias) : acc);
    result->element = scale ? ex_mul(finished, scale) : finished;
    return node_finish(merged);
}

static Value *take_columns(Node *node, void *groups)
{
    Group *group = table_get(groups, node);
    if (!group || group->members.count < 2)
        return NULL;
    if (!group->merged)
        group->merged = merge(group);
    Expr *first = ex_index(0);
    for (int i = 0; group->members.at[i].node != node; i++)
        first = ex_add(first, shape_last(group->members.at[i].node->fields.at[RESULT].shape));
    Shape shape = node->fields.at[RESULT].shape;
    return incidental(slice(group->merged, shape.rank - 1, first, shape_last(shape), ex_index(1)));
}

void merge_projections(Graph *graph)
{
    Search search = {0};
    remove_dead_nodes(graph);
    walk_forwards(graph->body, gather, &search);
    rewrite_weights(graph, take_columns, &search.groups);
}
