/* Constant folding, within a budget: a small model must not become a large artifact, or a slow compile. */
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "support/table.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* In elements: what any node may produce and visit, and what each element of its operands adds to that. */
enum { FREE_SIZE = 1 << 16, SIZE_PER_ELEMENT = 4 };
enum { FREE_WORK = 1 << 25, WORK_PER_ELEMENT = 16 };

/* The number of terms that a node combines. */
static double work(const Node *node)
{
    const Field *fields = node->fields.at;
    double results = likely_count(node->results.at[0]->shape), total = 0;
    switch (node->op) {
    case OP_MATMUL: return results * likely_count(TUPLE(shape_last(fields[LEFT].shape)));
    case OP_CONV:
        return results * likely_count(shape_remove(fields[RIGHT].shape, fields[RIGHT].shape.rank - 1));
    case OP_ATTENTION:
        return likely_count(fields[SCORE].shape) *
               likely_count(TUPLE(ex_add(shape_last(fields[QUERY].shape), shape_last(fields[VALUES].shape))));
    default:
        EACH (field, node->fields)
            total += likely_count(field.shape);
        return total;
    }
}

static bool is_affordable(const Node *node)
{
    double given = 0;
    EACH (operand, node->operands)
        given += (double)static_count(operand->shape);
    return (double)static_count(node->results.at[0]->shape) <= FREE_SIZE + SIZE_PER_ELEMENT * given &&
           work(node) <= FREE_WORK + WORK_PER_ELEMENT * given;
}

/* Constants share bytes, so readers are counted by blob. Releasing one after its last reader keeps a chain of
 * operations on weights from holding a copy of the model for each link. */
static void add_readers(Table *readers, const Value *constant, int change)
{
    Blob *data = constant->node->attributes.data;
    int *count = table_get(readers, data);
    if (!count)
        table_put(readers, data, count = NEW(int));
    *count += change;
    if (*count == 0)
        blob_release(data);
}

static void count_readers(Node *node, void *readers)
{
    if (node->op == OP_CONST)
        add_readers(readers, node->results.at[0], node->results.at[0]->uses);
}

static Value *fold_node(Node *node, void *readers)
{
    if (!can_evaluate(node) || !is_affordable(node))
        return NULL;
    Value *folded = evaluate_node(node);
    add_readers(readers, folded, node->results.at[0]->uses);
    EACH (operand, node->operands)
        add_readers(readers, operand, -1);
    return folded;
}

void fold_constants(Graph *graph)
{
    Table readers = {0};
    remove_dead_nodes(graph);
    walk_forwards(graph->body, count_readers, &readers);
    rewrite_graph(graph, fold_node, &readers);
    remove_dead_nodes(graph);
}
