/* Making constant weights safe for pmaddubsw, whose sums have 16 bits.
 *
 * With activations up to 255, such a sum is exact while its positive weights add up to at most 128, and its
 * negative ones too. Nearly all do, even over several words. The few vectors that are too large leave the
 * weights, and become steps of their own. */
#ifndef NNC_CODEGEN_CPU_EXCESS_H
#define NNC_CODEGEN_CPU_EXCESS_H

#include "ir/graph.h"

enum { WORD_BYTES = 4 };

/* Packed weights: [panels, words, lanes, WORD_BYTES]. */
typedef struct {
    int8_t *bytes;
    int64_t panels, words;
    int lanes;
} BytePanels;

/* How many words should share their sums, given that it must divide `run`. */
int words_per_step(BytePanels weights, int64_t run);

/* Constants, or NULL if nothing had to leave. */
typedef struct {
    Value *starts;  /* U32 [panels + 1]: each panel's first entry */
    Value *words;   /* U32 [entries]: where in the depth it belongs */
    Value *vectors; /* I8 [entries, lanes * WORD_BYTES] */
    Value *masks; /* I32 [entries]: the bytes of each word that left, which tell a vector from the weights */
} Excess;

/* Changes the weights in place. */
Excess remove_excess(BytePanels weights, int step);

#endif
