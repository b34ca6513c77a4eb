/* Scales that are found at run time: one for each row of a matmul's input, and for each sample of a conv's.
 * So no sample's answer depends on the others in its batch. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_DYNAMIC_H
#define NNC_TRANSFORMS_LOSSY_INT8_DYNAMIC_H

#include "ir/graph.h"

/* Makes a floating layer read its input as bytes. Layers with one input share those through `made`, which
 * starts empty. */
void scale_at_run_time(Node *layer, Table *made);

#endif
