#include "ir/control.h"

#include <assert.h>

#include "ir/text.h"

/* Whether the size mentions a symbol that a node of the region defines. */
static bool is_local(Expr *size, const Region *region)
{
    if (!ex_uses(size, SYMBOL))
        return false;
    EACH (node, region->nodes)
        EACH (symbol, node->symbols)
            if (depends_on(size, symbol))
                return true;
    return false;
}

static Expr *add_size(Node *node, Expr *likely, int64_t high)
{
    Expr *symbol = ex_symbol("n", 0, high, likely_value(likely));
    PUSH(node->symbols, symbol);
    return symbol;
}

static void check_agreement(const Value *a, const Value *b, const char *what)
{
    if (a->dtype != b->dtype || a->shape.rank != b->shape.rank)
        fail("%s differ in type or rank: %s%s and %s%s", what, dtype_name(a->dtype), show_shape(a->shape),
             dtype_name(b->dtype), show_shape(b->shape));
}

Values build_if(Expr *condition, Region *then, Region *otherwise)
{
    if (then->results.count != otherwise->results.count)
        fail("one branch has %d results and the other %d", then->results.count, otherwise->results.count);
    Node *node = node_new(OP_IF);
    node_add_field(node, NO_AXES, condition);
    PUSH(node->regions, then);
    PUSH(node->regions, otherwise);
    for (int i = 0; i < then->results.count; i++) {
        Value *a = then->results.at[i], *b = otherwise->results.at[i];
        check_agreement(a, b, "the results of the two branches");
        Shape shape = a->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            Expr *x = a->shape.at[axis], *y = b->shape.at[axis];
            if (x != y) /* so also if it is local: a branch cannot mention the other's symbols */
                shape.at[axis] = add_size(node, ex_max(x, y), x->high > y->high ? x->high : y->high);
        }
        node_add_result(node, a->dtype, shape);
    }
    node_finish(node);
    return node->results;
}

void inline_region(Region *region, Values needed)
{
    EACH (value, needed)
        place(value->node);
    EACH (node, region->nodes) {
        node->region = region->parent;
        EACH (inner, node->regions)
            inner->parent = region->parent;
        PUSH(region->parent->nodes, node);
    }
}

static void check_carried(const Loop *loop, const Value *param, const Value *arriving)
{
    check_agreement(param, arriving, "the values that a loop carries");
    for (int axis = 0; axis < param->shape.rank; axis++)
        if (param->shape.at[axis] != arriving->shape.at[axis] &&
            exprs_position(loop->varying, param->shape.at[axis]) < 0)
            fail("a value that the loop carries changes its shape from %s to %s", show_shape(param->shape),
                 show_shape(arriving->shape));
}

static Shape stacked_shape(Node *node, const Loop *loop, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *size = shape.at[axis];
        bool local = is_local(size, loop->body) || depends_on(size, loop->iteration);
        EACH (symbol, loop->varying)
            local |= depends_on(size, symbol);
        if (local)
            shape.at[axis] = add_size(node, size, size->high);
    }
    bool counted = !loop->conditional && !ex_uses(loop->limit, LOAD);
    return shape_insert(shape, 0, counted ? ex_max(loop->limit, ex_index(0)) : loop->iteration);
}

Values build_loop(Loop loop)
{
    Values params = loop.body->params, results = loop.body->results;
    assert(params.count == loop.initial.count && params.count <= results.count);
    Node *node = node_new(OP_LOOP);
    node->attributes.conditional = loop.conditional;
    node_add_field(node, NO_AXES, loop.limit);
    PUSH(node->regions, loop.body);
    PUSH(node->symbols, loop.iteration);
    EACH (symbol, loop.varying)
        PUSH(node->symbols, symbol);
    for (int i = 0; i < params.count; i++) {
        check_carried(&loop, params.at[i], loop.initial.at[i]);
        check_carried(&loop, params.at[i], results.at[i]);
        PUSH(node->arguments, loop.initial.at[i]);
        node_add_result(node, params.at[i]->dtype, params.at[i]->shape);
    }
    for (int i = params.count; i < results.count; i++)
        node_add_result(node, results.at[i]->dtype, stacked_shape(node, &loop, results.at[i]->shape));
    node_finish(node);
    return node->results;
}
