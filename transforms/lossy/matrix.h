/* Weights as plain numbers, for the loops that round them. */
#ifndef NNC_TRANSFORMS_LOSSY_MATRIX_H
#define NNC_TRANSFORMS_LOSSY_MATRIX_H

#include "ir/graph.h"

typedef struct {
    float *at; /* row-major */
    int64_t rows, columns;
    Blob *storage; /* to be released */
} Matrix;

/* A copy of a float32 field of constants, whose last axis becomes the columns. */
Matrix matrix_of(Field field);

/* Whether every element is finite, and so far from overflowing that any rounding of it is finite too. */
bool can_be_rounded(Matrix matrix);

/* To the nearest whole number, below 2^22 in size. Unlike a call of the C library, this vectorises. */
static inline float nearest(float x)
{
    return x + 0x1.8p23F - 0x1.8p23F;
}

#endif
