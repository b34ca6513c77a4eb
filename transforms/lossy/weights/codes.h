/* Weights as small integer codes. The weights must be able to be rounded, and `shape` is that of their field.
 * A weight of zero stays zero, and no scale is zero. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_CODES_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_CODES_H

#include "transforms/lossy/weights/inputs.h"

typedef struct {
    Expr *element; /* takes the place of the weights; it loads new, floating constants */
    double *lost;  /* by each column's sum, on average */
} Encoded;

/* I8 codes from -127 to 127, and an F32 scale for each column. */
Encoded encode_as_bytes(Matrix weights, Shape shape, Inputs inputs);
Expr *round_by_column(Matrix weights, Shape shape); /* the same, each to its nearest */

/* U4 codes, with a scale and a zero point for each column and group of input channels. The last group may be
 * short, and the taps of a window share theirs. */
enum { GROUP_CHANNELS = 32 };
Encoded encode_as_nibbles(Matrix weights, Shape shape, Inputs inputs);

/* U8 codes that are positions in one codebook of 2^bits numbers. Zero is among those only if it is common. */
Encoded encode_with_codebook(Matrix weights, Shape shape, Inputs inputs, int bits);

#endif
