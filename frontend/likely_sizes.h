/* Second thoughts on the inputs' likely sizes, once the graph shows what they are for. */
#ifndef NNC_FRONTEND_LIKELY_SIZES_H
#define NNC_FRONTEND_LIKELY_SIZES_H

#include "frontend/model.h"

/* Sets the `likely` and `usual` of the inputs' symbols. Neither restricts what the model accepts. */
void revise_likely_sizes(const Model *model);

#endif
