/* Which channels can only be removed together.
 *
 * Each column of a layer starts a unit. Its channel is followed through the fields that read it, along one
 * axis of each, and units that meet at one position become one. A unit that reaches anything which is not
 * understood joins WHOLE, and stays. Units that occur in just the same places form a group. */
#ifndef NNC_TRANSFORMS_LOSSY_PRUNE_CHANNELS_H
#define NNC_TRANSFORMS_LOSSY_PRUNE_CHANNELS_H

#include "transforms/lossy/layers.h"

enum { WHOLE = 0 };

/* The unit at each position of one axis. Without a count, there is no such axis. */
typedef struct {
    int axis, count;
    int *units;
} Channels;

typedef struct {
    Integers units;
    int width; /* the fewest positions that a unit has on any axis */
} Group;

typedef struct {
    int unit_count;
    LIST(Group) groups;
    int *group_of;   /* for each unit but WHOLE */
    Table obstacles; /* for each layer whose columns must all stay: what they are, in words */
    Table values;    /* private */
    Table fields;    /* private */
} Coupling;

/* Only the given layers may change. */
Coupling find_coupling(const Graph *graph, Nodes layers);

Channels value_channels(const Coupling *coupling, const Value *value);
Channels field_channels(const Coupling *coupling, const Node *node, int field); /* not of weights */

/* In a field with channels, each load that depends on their variable does so on one axis, which this returns;
 * else -1. For a tensor that is no constant, the position there is the variable plus an offset. */
int axis_along(Expr *load, const Expr *variable);

#endif
