/* Where an arena's buffers lie, given their sizes and lifetimes. */
#ifndef NNC_CODEGEN_OFFSETS_H
#define NNC_CODEGEN_OFFSETS_H

#include "codegen/memory.h"

/* Takes the buffers in order of birth, and leaves them lowest first. Without `reuse` no two share memory. */
void lay_out(Arena *arena, bool reuse);

/* For each node of the region, the bytes of the buffers that live through it. */
int64_t *likely_live_bytes(const MemoryPlan *plan, const Region *region);

#endif
