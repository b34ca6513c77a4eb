#include "codegen/cpu/candidates.h"

#include "codegen/cpu/kernels.h"

enum { DIRECT = -1 };

/* What a row leaves at zero stays as it was. */
typedef struct {
    const char *name; /* as the tuning cache records it */
    int winograd;     /* the size of the patches, or DIRECT */
    int tile;         /* the only shape to use, counting from 1 in the processor's table */
    double cache;     /* scales the size of the cache, and with it the blocks and the order of the sweep */
} Candidate;

/* clang-format off */
static const Candidate candidates[] = {
    {"default"},
    {"winograd-4",    .winograd = 4},
    {"winograd-2",    .winograd = 2},
    {"second-tile",   .tile = 2},
    {"quarter-cache", .cache = 0.25},
    {"direct",        .winograd = DIRECT},
    {"first-tile",    .tile = 1},
    {"fourfold-cache", .cache = 4},
    {"third-tile",    .tile = 3},
};
/* clang-format on */

_Static_assert(LENGTH(candidates) <= MAX_CANDIDATES, "a set of candidates is a word");

const int candidate_count = LENGTH(candidates);

const char *candidate_name(int candidate)
{
    return candidates[candidate].name;
}

static bool changes_algorithm(const Candidate *candidate, const Node *node, const CpuTarget *target)
{
    int size = candidate->winograd == DIRECT ? 0 : candidate->winograd;
    return node->op == OP_CONV && target->fast_convolution && suits_winograd(node) &&
           size != winograd_size(node, &target->cpu, share_of_work(node));
}

static bool is_product(const Node *node, const Cpu *cpu)
{
    bool multiplies = node->op == OP_MATMUL || node->op == OP_ATTENTION ||
                      (node->op == OP_CONV && !is_depthwise(node, cpu));
    return multiplies && acc_type(node) == F32;
}

bool candidate_applies(int candidate, const Node *node, const CpuTarget *target)
{
    const Candidate *row = &candidates[candidate];
    return target->tuned && is_product(node, &target->cpu) &&
           (!row->winograd || changes_algorithm(row, node, target));
}

CpuTarget target_for(const Node *node, const CpuTarget *target)
{
    const Candidate *row = &candidates[node->attributes.candidate];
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
