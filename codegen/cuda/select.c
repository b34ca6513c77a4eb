#include "codegen/cuda/select.h"

#include <assert.h>

#include "codegen/cuda/kernels.h"
#include "codegen/products.h"
#include "ir/expand.h"
#include "ir/rewrite.h"

static Value *prepare_node(Node *node, void *context)
{
    const CudaTarget *target = context;
    if (node->op == OP_SCATTER)
        return prepare_cuda_scatter(node);
    if (node->op == OP_REDUCE && target->tuned)
        return split_reduction(node);
    if (!has_property(node, NAMED))
        return NULL;
    if (!target->tuned || !(suits_tuned_kernel(node) || is_integer_product(node)))
        return expand(node);
    switch (node->op) {
    case OP_MATMUL:
    case OP_CONV: return prepare_cuda_product(node, target);
    case OP_ATTENTION: return prepare_cuda_attention(node, target);
    default: return NULL;
    }
}

/* A launch costs more than a test of each vector's position, so a concat of a few parts that all have to be
 * copied is one kernel. Along the last axis the lanes would need tests of their own. */
static bool is_one_copy(const Node *node, Kernels parts)
{
    enum { MOST_PARTS = 4, FEW_ELEMENTS = 1 << 16 };
    if (node->op != OP_CONCAT || parts.count < 2 || parts.count > MOST_PARTS)
        return false;
    EACH (part, parts)
        if (!is_true(part->condition) || part->device->shared_bytes)
            return false;
    Shape shape = node->results.at[0]->shape;
    return node->attributes.axis < shape.rank - 1 || element_count(shape)->high <= FEW_ELEMENTS;
}

static Kernels assignment_kernels(const Node *node, const CudaTarget *target)
{
    Kernels kernels = {0};
    Assignments assignments = assignments_of(node);
    EACH (assignment, assignments)
        PUSH(kernels, cuda_assignment(assignment, target));
    if (node->op == OP_SCATTER)
        PUSH(kernels, cuda_updates(node));
    if (!is_one_copy(node, kernels))
        return kernels;
    Shape shape = node->results.at[0]->shape;
    Index index = index_over(shape);
    Expr *value = result_value(node, index, concat_element(node, index));
    return only_kernel(
        cuda_assignment((Assignment){"concat", shape, result_place(node, index), value}, target));
}

static Kernels cuda_kernels(const Node *node, const void *context)
{
    const CudaTarget *target = context;
    int64_t results = likely_value(element_count(node->results.at[0]->shape));
    switch (node->op) {
    case OP_MAP:
    case OP_CONCAT:
    case OP_SCATTER: return assignment_kernels(node, target);
    case OP_REDUCE: return only_kernel(cuda_reduce("reduce", node, node, results, target));
    case OP_SCAN: return only_kernel(cuda_scan(node));
    case OP_SORT: return only_kernel(cuda_sort(node));
    case OP_SOFTMAX:
    case OP_NORM: return only_kernel(cuda_row_function(node));
    case OP_MATMUL: return cuda_product(node, target);
    case OP_CONV:
        return suits_cuda_depthwise(node) ? only_kernel(cuda_depthwise(node)) : cuda_product(node, target);
    default: assert(node->op == OP_ATTENTION); return cuda_attention(node, target);
    }
}

Backend prepare_for_cuda(Graph *graph, const CudaTarget *target)
{
    rewrite_weights(graph, prepare_node, (void *)target);
    return (Backend){cuda_kernels, cuda_check, target, .on_device = true};
}
