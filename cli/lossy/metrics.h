/* How far one build's outputs are from another's, over many samples. */
#ifndef NNC_CLI_LOSSY_METRICS_H
#define NNC_CLI_LOSSY_METRICS_H

#include "cli/data/array.h"

/* Each is an error: 0 if nothing differs, and infinite if a shape does or a NaN or an infinity is new.
 *
 *   l2          The relative L2 error of a sample's worst output, or the absolute one if that is all zeros.
 *   channel-l2  The same for the worst channel, taken over all samples together. Layouts differ, so a channel
 *               is a position on either the second axis or the last, where their sizes are fixed.
 *   cosine      1 minus the cosine similarity of a sample's worst output.
 *   top1        The share of rows of scores in which another class wins. NaN if there are no scores. */
typedef enum { L2, CHANNEL_L2, COSINE, TOP1, METRICS } Metric;

extern const char *const metric_names[METRICS];

typedef struct {
    double at[METRICS];
} Errors;

/* Scores are the first output of floats, if it ends in a fixed axis of classes. They are a classifier's if
 * there is one row for each sample, or if they are called logits. */
bool has_scores(const nnc_model *model);
bool is_classifier(const nnc_model *model);

typedef struct Tally Tally;

Tally *tally_new(const nnc_model *reference);
void tally_sample(Tally *tally, Arrays actual, Arrays reference);

/* Averaged over the samples. */
Errors tally_errors(const Tally *tally);

#endif
