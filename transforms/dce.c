/* Dead code: checks that cannot fail, and then whatever nothing needs. */
#include "ir/rewrite.h"
#include "transforms/passes.h"

static bool cannot_fail(const Node *node)
{
    return node->op == OP_CHECK &&
           (is_true(node->fields.at[0].element) || static_count(node->fields.at[0].shape) == 0);
}

static void remove_checks(Region *region)
{
    int kept = 0;
    EACH (node, region->nodes) {
        EACH (inner, node->regions)
            remove_checks(inner);
        if (!cannot_fail(node))
            region->nodes.at[kept++] = node;
    }
    region->nodes.count = kept;
}

void remove_dead_code(Graph *graph)
{
    remove_checks(graph->body);
    remove_dead_nodes(graph);
}
