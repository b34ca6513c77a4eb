/* The discrete Fourier transform of any length, in n log n steps. */
#ifndef NNC_FRONTEND_FOURIER_H
#define NNC_FRONTEND_FOURIER_H

#include "ir/build.h"

/* Two tensors of one shape and float type. */
typedef struct {
    Value *real, *imaginary;
} Complex;

/* Both run along the first axis, which must not be empty. */
Complex fourier(Complex x);
Complex inverse_fourier(Complex x);

#endif
