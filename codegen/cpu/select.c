#include "codegen/cpu/select.h"

#include <assert.h>

#include "codegen/cpu/candidates.h"
#include "codegen/cpu/kernels.h"
#include "codegen/cpu/sparse.h"
#include "codegen/primitives.h"
#include "codegen/zero_points.h"
#include "ir/build.h"
#include "ir/expand.h"
#include "ir/rewrite.h"

/* A scatter updates its result in place, so an epilogue has to wait for a map of its own. */
static Value *split_epilogue(const Node *node)
{
    Field result = node->fields.at[RESULT];
    Node *bare = node_copy(node);
    bare->fields.at[RESULT].element = ex_acc(acc_type(node));
    return map(result.shape,
               ex_replace(result.element, ex_acc(acc_type(node)), field_of(node_finish(bare)).element));
}

static Value *prepare_convolution(const Node *node, const CpuTarget *target)
{
    if (is_depthwise(node, &target->cpu)) {
        Value *joined = prepare_depth_first(node, &target->cpu);
        return joined ? joined : prepare_depthwise(node);
    }
    const Node *planar = target->fast_convolution ? as_planar_conv(node, &target->cpu) : NULL;
    int size = planar ? winograd_size(planar, &target->cpu, share_of_work(node)) : 0;
    if (size)
        return reshape(prepare_winograd(planar, &target->cpu, size), node->results.at[0]->shape);
    size = target->winograd_size;
    if (!size && target->fast_convolution)
        size = winograd_size(node, &target->cpu, share_of_work(node));
    return size ? prepare_winograd(node, &target->cpu, size) : prepare_conv(node, &target->cpu);
}

static Value *prepare_integers(const Node *node, const CpuTarget *target)
{
    node = with_factors_inlined(node);
    Node *in_floats =
        node->op == OP_CONV && is_depthwise(node, &target->cpu) ? as_float_depthwise(node) : NULL;
    return in_floats ? prepare_convolution(in_floats, target) : prepare_integer_product(node, &target->cpu);
}

static Value *prepare_node(Node *node, void *context)
{
    const CpuTarget own = target_for(node, context), *target = &own;
    if (node->op == OP_SCATTER && has_epilogue(node))
        return split_epilogue(node);
    if (node->op == OP_REDUCE && target->tuned)
        return split_reduction(node);
    if (!has_property(node, NAMED))
        return NULL;
    Value *on_bytes = target->tuned && is_integer_product(node) ? prepare_integers(node, target) : NULL;
    if (on_bytes)
        return on_bytes;
    if (!target->tuned || !suits_tuned_kernel(node))
        return expand(node);
    Value *sparse = prepare_sparse(node, target);
    if (sparse)
        return sparse;
    switch (node->op) {
    case OP_MATMUL: return prepare_matmul(node, &target->cpu, target->may_round_rows);
    case OP_CONV: return prepare_convolution(node, target);
    case OP_ATTENTION: return prepare_attention(node, &target->cpu);
    default: return NULL;
    }
}

static Kernels assignment_kernels(const Node *node, int lanes)
{
    Kernels kernels = {0};
    Assignments assignments = assignments_of(node);
    EACH (assignment, assignments)
        PUSH(kernels, elementwise_kernel(assignment, lanes));
    if (node->op == OP_SCATTER)
        PUSH(kernels, update_kernel(node));
    return kernels;
}

static Kernels convolution_kernels(const Node *node, const Cpu *cpu)
{
    switch (node->attributes.algorithm) {
    case CONV_WINOGRAD: return winograd_kernels(node, cpu);
    case CONV_DEPTHWISE: return only_kernel(depthwise_kernel(node, cpu));
    case CONV_DEPTH_FIRST: return only_kernel(depth_first_kernel(node, cpu));
    default: return conv_kernels(node, cpu);
    }
}

static Kernels cpu_kernels(const Node *node, const void *context)
{
    const CpuTarget own = target_for(node, context), *target = &own;
    const Cpu *cpu = &target->cpu;
    int lanes = target->tuned ? cpu->lanes : 1;
    if (node->attributes.algorithm == SPARSE)
        return sparse_kernels(node, cpu);
    switch (node->op) {
    case OP_MAP:
    case OP_CONCAT:
    case OP_SCATTER: return assignment_kernels(node, lanes);
    case OP_REDUCE: return only_kernel(reduce_kernel(node, lanes));
    case OP_SCAN: return only_kernel(scan_kernel(node));
    case OP_SORT: return only_kernel(sort_kernel(node));
    case OP_MATMUL: return matmul_kernels(node, cpu);
    case OP_CONV: return convolution_kernels(node, cpu);
    case OP_SOFTMAX: return only_kernel(softmax_kernel(node, cpu));
    case OP_NORM: return only_kernel(norm_kernel(node, cpu));
    default: assert(node->op == OP_ATTENTION); return attention_kernels(node, cpu);
    }
}

Backend prepare_for_cpu(Graph *graph, const CpuTarget *target)
{
    rewrite_weights(graph, prepare_node, (void *)target);
    return (Backend){cpu_kernels, check_kernel, target};
}
