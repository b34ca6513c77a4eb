/* The geometry that convolutions and pools share: a window that slides over the axes after N and C. */
#ifndef NNC_FRONTEND_WINDOW_H
#define NNC_FRONTEND_WINDOW_H

#include "frontend/import.h"

/* Everything has one entry for each spatial axis. */
typedef struct {
    Shape space;         /* of the input */
    Shape kernel;        /* taps */
    Shape before, after; /* padding */
    Shape places;        /* of the output */
    int strides[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    bool ceil_mode; /* the last window may hang over the padding's end */
} Window;

/* The axes of x after N and C. Fails if there are none, or too many. */
Shape spatial_shape(const Value *x);

/* The attribute kernel_shape. */
Shape kernel_shape(const Import *in, int rank);

/* The window of weights [M, C, kernel...], with which kernel_shape must agree if it is there. */
Shape kernel_of_weights(const Import *in, const Value *w);

/* From the attributes strides, dilations, pads, auto_pad and ceil_mode. */
Window read_window(const Import *in, Shape space, Shape kernel);

/* The window that has these places, where the space is to be found. Also reads output_padding and
 * output_shape. */
Window read_transposed_window(const Import *in, Shape places, Shape kernel);

/* Where in the input the window at `place` has this tap. It may be in the padding. */
Expr *tap_position(const Window *window, int axis, Expr *place, Expr *tap);

/* Whether a tap on this axis can fall outside the input. */
bool may_leave_input(const Window *window, int axis);

/* The convolution of x [N, C, space...] and w [M, C / group, kernel...], with the node's attributes and an
 * optional bias [M]. */
Value *convolve(const Import *in, Value *x, Value *w, Value *bias);

#endif
