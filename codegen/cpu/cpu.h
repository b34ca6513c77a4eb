/* What the code generator knows about a kind of processor. An instruction set is one row of a table. */
#ifndef NNC_CODEGEN_CPU_CPU_H
#define NNC_CODEGEN_CPU_CPU_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int rows, vectors;
} TileShape;

enum { MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 8, TILE_SHAPES = 3 };

/* The best instruction for sums of products of bytes. */
typedef enum {
    BYTES_WIDENED,  /* none: they become 16 bits first */
    BYTES_IN_PAIRS, /* pmaddubsw: unsigned by signed, into 16 bits that saturate */
    BYTES_UNSIGNED, /* vpdpbusd: unsigned by signed, into 32 bits */
    BYTES_SIGNED,   /* sdot: signed by signed, into 32 bits */
} ByteProducts;

typedef struct Cpu {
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
    ByteProducts bytes;
    TileShape byte_tiles[TILE_SHAPES];
    const char *extension; /* LLVM's name for what the code may use beyond the baseline, or NULL */
    /* As `bytes` and `lanes`, but never those of another processor that it is tiled like. */
    ByteProducts instruction;
    int register_lanes;
    const struct Cpu *leader; /* see cpu/fleet.h; NULL if it has its artifact to itself */
} Cpu;

/* By LLVM's name; NULL and "native" are this machine's. Fails with the names it knows. */
Cpu cpu_named(const char *name);

/* `cpu` with the vector width and tiles of another. LLVM splits vectors that are too wide, so kernels for
 * an instruction set can be run where it is missing. */
Cpu cpu_tiled_like(Cpu cpu, const char *name);

/* The time for summing four products of bytes, in float multiply-adds. */
double byte_word_cost(const Cpu *cpu);

/* Whether an integer product takes fewer instructions than a float one. */
bool integer_products_pay(const Cpu *cpu);

bool is_arm(const Cpu *cpu);

#endif
