/* The memory plan of one region: which values share a buffer, and where each buffer lies.
 *
 * Buffers are laid out for their likely sizes. That fixes which lies above which, and the offsets then follow
 * at run time, whatever the sizes turn out to be. */
#ifndef NNC_CODEGEN_MEMORY_H
#define NNC_CODEGEN_MEMORY_H

#include "ir/graph.h"
#include "support/table.h"

typedef struct Buffer Buffer;
typedef LIST(Buffer *) Buffers;

struct Buffer {
    Value *value;    /* the first to live in it */
    int number;      /* in order of birth */
    int first, last; /* the positions in the region of the nodes that it lives through */
    int64_t likely_bytes, likely_offset;
    Buffers below; /* those that must end before it starts */
    /* Filled in by the program. */
    Expr *address, *end;
    int64_t end_bound;
};

/* The buffers whose sizes become known at one point of the region, lowest first. They share a block. */
typedef struct {
    Buffers buffers;
    int64_t likely_bytes;
} Arena;

typedef struct {
    Table buffers; /* by the value that a node computes */
    Table stages;  /* by symbol */
    Arena *arenas; /* by stage */
} MemoryPlan;

/* Plans all values that the region's nodes compute, except the keys of `elsewhere`. */
MemoryPlan plan_memory(const Region *region, const Table *elsewhere, bool reuse);

/* The number of the region's nodes that must run before all symbols of `e` have their values. */
int stage_of(const MemoryPlan *plan, Expr *e);

/* The value that a chain of reshapes starts from. */
Value *storage_of(Value *value);

Expr *bytes_of(const Value *value);

/* The same, never negative, in whole cache lines. */
Expr *padded_bytes_of(const Value *value);

#endif
