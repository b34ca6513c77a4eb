/* 3x3 convolution by Winograd's algorithm. The result is cut into square patches. The input of each patch is
 * transformed to the points; at each point the register tile sums over the channels; and the sums are
 * transformed back. With dilation, a patch's pixels are that far apart, and neighbouring patches
 * interleave. */
#ifndef NNC_CODEGEN_CPU_WINOGRAD_H
#define NNC_CODEGEN_CPU_WINOGRAD_H

#include "codegen/cpu/kernels.h"

typedef struct {
    const Node *node;
    const Cpu *cpu;
    int size;      /* of a patch */
    Expr *points;  /* along one axis */
    Shape patches; /* batch, down, across */
    Expr *channels, *filters;
    Value *inputs;     /* transformed */
    Expr *first_input; /* the first patch that they hold */
} Winograd;

Winograd describe_winograd(const Node *node, const Cpu *cpu, int size);

/* Of the transformed input of this many patches: [points, points, patches * channels + a gap]. */
Shape transformed_shape(const Winograd *w, Expr *patches);

int winograd_panel_width(const Cpu *cpu);

int prepared_size(const Node *node, const Cpu *cpu);

/* Of a prepared node: a load, and how far it is from the same at the next point. */
Expr *transformed_weight(const Winograd *w, Index point, Expr *channel, Expr *panel, Expr *column);
int64_t weights_between_points(const Winograd *w);

/* The tiles of patches whose transformed input a task can keep in the cache. */
int depth_first_tiles(const Winograd *w);
Expr *runs_depth_first(const Winograd *w); /* a condition on symbols */

#endif
