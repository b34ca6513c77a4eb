/* Embedding tables as codes. They are the constants that could be stored in 16: data chooses their rows, and
 * these feed a product, and no index, angle or mask. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_TABLES_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_TABLES_H

#include "transforms/lossy/options.h"
#include "transforms/lossy/precision.h"

typedef struct {
    Precision precision;
    Table elements; /* by table: what stands for it */
    Exprs tied;
} Tables;

/* Call it while the products are still float. */
Tables find_tables(const Graph *graph, const Lossy *how);

/* If the weights of a layer were a table, transposed, that table is from now on their `encoded` element. */
void tie_table(Tables *tables, Field weights, Expr *encoded);

/* Tables that are not tied become I8, with a scale for each row. */
void encode_tables(Graph *graph, Tables *tables);

#endif
