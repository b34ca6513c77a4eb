/* Rows of what a layer reads and computes, drawn from the calibration samples. Equal requests of one layer
 * draw the same rows, however the graph has been pruned in between. */
#ifndef NNC_TRANSFORMS_LOSSY_ROWS_H
#define NNC_TRANSFORMS_LOSSY_ROWS_H

#include "transforms/lossy/matrix.h"
#include "transforms/lossy/options.h"

typedef enum {
    WINDOWS,  /* the inputs, with a column for each row of the weights (parameters.h) */
    CHANNELS, /* those at the middle of the window */
    SUMS,     /* see layer_sum */
} RowKind;

typedef struct {
    Node *layer; /* of the graph's body */
    RowKind kind;
    int64_t wanted; /* about how many */

    Matrix drawn;   /* with 0 for what is not finite */
    uint64_t sizes; /* a hash of how many rows each sample had */
} Rows;

typedef LIST(Rows *) RowRequests;

Rows *request_rows(RowRequests *requests, Node *layer, RowKind kind, int64_t wanted);

/* Runs the graph once on the samples. */
void draw_rows(const Graph *graph, const Probe *probe, RowRequests requests, const char *title);

#endif
