/* The evaluator as the judge of the passes. */
#ifndef NNC_TESTS_TRANSFORMS_AGREE_H
#define NNC_TESTS_TRANSFORMS_AGREE_H

#include "transforms/lossy/options.h"

/* Whether two graphs with the same inputs give the same outputs, up to rounding, on seeded data. Dynamic axes
 * have size 3, and integers are 0 or 1. */
bool graphs_agree(const Graph *a, const Graph *b);
bool graphs_agree_within(const Graph *a, const Graph *b, double tolerance);

/* Has two samples: all inputs at the least that the seeded data holds, and all at the most. */
extern const Probe extremes;

/* Parses a graph and runs the whole pipeline on it, verifying after each pass. */
Graph *optimised(const char *text, int level);

#endif
