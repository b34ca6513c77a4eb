#include "transforms/walk.h"

void walk_forwards(Region *region, NodeVisitor *visit, void *context)
{
    EACH (node, region->nodes) {
        EACH (inner, node->regions)
            walk_forwards(inner, visit, context);
        visit(node, context);
    }
}

void walk_backwards(Region *region, NodeVisitor *visit, void *context)
{
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.at[i];
        visit(node, context);
        EACH (inner, node->regions)
            walk_backwards(inner, visit, context);
    }
}

typedef struct {
    ExprRule *rule;
    void *context;
} LoadRule;

static Expr *apply_to_load(Expr *e, void *context)
{
    const LoadRule *how = context;
    return e->op == LOAD ? how->rule(e, how->context) : e;
}

void rewrite_loads(Node *node, ExprRule *rule, void *context)
{
    for (int i = 0; i < node->fields.count; i++) {
        Field *field = &node->fields.at[i];
        field->element = ex_rewrite(field->element, OP_BIT(LOAD), apply_to_load, &(LoadRule){rule, context});
    }
}
