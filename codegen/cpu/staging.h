/* Weights that a tile cannot read as they are stored. Each task first brings its panel into scratch:
 *
 *   - Narrow weights are decoded to floats.
 *   - Bytes that are shared with other processors are copied, and their excess (excess.h) is taken out. */
#ifndef NNC_CODEGEN_CPU_STAGING_H
#define NNC_CODEGEN_CPU_STAGING_H

#include "codegen/cpu/tile.h"

typedef struct {
    Value *panel;   /* [terms, width], of floats or words; NULL if nothing is staged */
    Product stored; /* the product as it was given */
    int vectors;    /* of the width */
} Stage;

bool needs_staging(const Product *product);

/* Makes the product read its B from a new stage. */
Stage new_stage(Kernel *k, Product *product, int vectors, const Cpu *cpu);

void fill_stage(Kernel *k, const Stage *stage, Expr *panel, const Cpu *cpu);

/* For too few rows to repay a stage: the same product by a slower step, which needs none. */
Product without_stage(Product product);

#endif
