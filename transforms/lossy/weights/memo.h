/* What narrow-weights has made of a layer. A budget runs the pass on many copies of one graph, and measuring
 * and rounding take far longer than the rest. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_MEMO_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_MEMO_H

#include "transforms/lossy/weights/codes.h"

typedef struct {
    Inputs inputs;   /* before balancing, and with nothing drawn */
    bool is_scaled;  /* by balancing, which other codes would not fit */
    Encoded encoded; /* has no element until the layer has been encoded; its constants are in no graph */
} Memo;

/* An empty one at first, or NULL if nothing is to be remembered. */
Memo *memo_for(const Lossy *how, const char *layer);

bool is_filled(const Memo *memo);

/* A copy that balancing may edit, with nothing drawn. */
Inputs copy_of_inputs(Inputs inputs, int64_t count);

/* The codes as new, floating constants. They are views, which no graph can release. */
Encoded recall_codes(const Memo *memo);

#endif
