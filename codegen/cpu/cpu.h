/* What the code generator knows about a kind of processor. An instruction set is one row of a table. */
#ifndef NNC_CODEGEN_CPU_CPU_H
#define NNC_CODEGEN_CPU_CPU_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int rows, vectors;
} TileShape;

enum { MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 8, TILE_SHAPES = 3 };

typedef struct {
    const char *name; /* the processor that was asked for */
    const char *triple;
    const char *baseline; /* LLVM's name for the instruction set, which is all that the code may use */
    const char *tuning;   /* LLVM's name for the processor to schedule for */
    uint64_t features;    /* what the runtime must find: NNC_ABI_X86_64_* */
    int lanes;            /* floats in a vector register */
    int registers;
    bool has_fma, has_rounding;
    int cache_bytes;              /* of one core's second level */
    TileShape tiles[TILE_SHAPES]; /* for products, best first */
} Cpu;

/* By LLVM's name; NULL and "native" are this machine's. Fails with the names it knows. */
Cpu cpu_named(const char *name);

/* `cpu` with the vector width and tiles of another. LLVM splits vectors that are too wide, so kernels for
 * an instruction set can be run where it is missing. */
Cpu cpu_tiled_like(Cpu cpu, const char *name);

/* Otherwise its code can only be listed. */
bool can_link_for(const Cpu *cpu);

#endif
