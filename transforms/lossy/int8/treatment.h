/* What becomes of each layer. Its input is rounded only where integers then take less time than floats. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_TREATMENT_H
#define NNC_TRANSFORMS_LOSSY_INT8_TREATMENT_H

#include "transforms/lossy/int8/statistics.h"
#include "transforms/lossy/layers.h"

typedef struct {
    enum {
        WEIGHTS_ONLY, /* it computes in float */
        DYNAMIC,      /* its input's scales are found at run time */
        STATIC,       /* its input lies on a grid */
    } method;
    const Statistics *input; /* or NULL */
} Treatment;

/* A Treatment by node, given Statistics by node. The layers that have none stay as they are. */
Table choose_treatments(Layers layers, const Table *statistics, const Lossy *how);

#endif
