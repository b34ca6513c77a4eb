#include "codegen/cpu/candidates.h"

#include "codegen/cpu/kernels.h"

static bool changes_algorithm(const Candidate *candidate, const Node *node, const CpuTarget *target)
{
    int size = candidate->winograd == DIRECT ? 0 : candidate->winograd;
    return node->op == OP_CONV && target->fast_convolution && suits_winograd(node) &&
           size != winograd_size(node, &target->cpu, share_of_work(node));
}

static bool is_tiled(const Node *node, const Cpu *cpu)
{
    bool multiplies = node->op == OP_MATMUL || node->op == OP_ATTENTION ||
                      (node->op == OP_CONV && !is_depthwise(node, cpu));
    return multiplies && acc_type(node) == F32;
}

bool candidate_applies(int candidate, const Node *node, const CpuTarget *target)
{
    const Candidate *row = &candidate_table[candidate];
    return target->tuned && !is_for_cuda(candidate) && is_tiled(node, &target->cpu) &&
           (!row->winograd || changes_algorithm(row, node, target));
}

CpuTarget target_for(const Node *node, const CpuTarget *target)
{
    const Candidate *row = &candidate_table[node->attributes.candidate];
    CpuTarget changed = *target;
    if (row->winograd == DIRECT)
        changed.fast_convolution = false;
    else if (row->winograd)
        changed.winograd_size = row->winograd;
    for (int i = 0; row->tile && i < TILE_SHAPES; i++)
        changed.cpu.tiles[i] = target->cpu.tiles[row->tile - 1];
    if (row->cache > 0)
        changed.cpu.cache_bytes = (int)(target->cpu.cache_bytes * row->cache);
    return changed;
}
