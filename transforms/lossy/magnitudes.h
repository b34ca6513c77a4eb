/* How large each float tensor may be, judged by how it is computed. No data is at hand, so this is an
 * estimate: it tells the activations of a network from masks, positions, sums and exponentials. */
#ifndef NNC_TRANSFORMS_LOSSY_MAGNITUDES_H
#define NNC_TRANSFORMS_LOSSY_MAGNITUDES_H

#include "ir/graph.h"

/* In order: most operations give the greatest of their operands'. */
typedef enum {
    TINY,       /* zero, or too small for float16 */
    BOUNDED,    /* a moderate constant, or the result of a function such as tanh */
    UNKNOWN,    /* an input or a statistic: not known to be a problem, nor known to be safe */
    ACTIVATION, /* comes from a product, a norm or an embedding, whose scale training keeps moderate */
    TOTAL,      /* a sum of many terms, until it is divided */
    VAST,       /* a mask, an integer, a square or an exponential */
} Magnitude;

typedef struct {
    Table values;
} Magnitudes;

Magnitudes estimate_magnitudes(const Graph *graph);

/* Of an expression without `acc`. */
Magnitude magnitude_of(Magnitudes *magnitudes, Expr *e);

/* The fields from SOURCE up to this one, exclusive, are the factors of a matmul, conv or attention. */
int end_of_factors(const Node *node);

#endif
