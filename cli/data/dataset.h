/* Many samples: DATA where it may be a folder, or arrays that are split along their first axis. Only where
 * the samples lie is kept. They are read again on every visit, one at a time, from mapped files.
 *
 * A dataset is plain data, so a session apart may visit it. */
#ifndef NNC_CLI_DATASET_H
#define NNC_CLI_DATASET_H

#include "cli/data/signature.h"

typedef struct {
    const Signature *signature;
    LIST(struct Source *) sources;
    bool takes_any;   /* even samples that are empty or not finite */
    Integers members; /* ascending: which of the sources' samples are in it */
} Dataset;

typedef struct {
    const char *name; /* for messages: its files, and its place in them */
    const char *file; /* the first of them */
    int64_t position; /* in it, or -1 if it holds no other */
    int number;       /* among the members */
    Arrays inputs;    /* which last until the visitor returns */
} Sample;

typedef void SampleVisitor(const Sample *sample, void *context);

/* Reads every sample once, and fails with the name of one that the model could not take, or that is not
 * finite. `option` is for messages. */
Dataset open_dataset(const Signature *signature, Strings arguments, const char *option);

/* Whether an argument is a folder of samples. */
bool names_folder(const Signature *signature, Strings arguments);

/* As open_dataset, for inputs that are only to be run. */
Dataset open_inputs(const Signature *signature, Strings arguments);

/* Moves a seeded choice of `count` samples from `dataset` to the result. */
Dataset take_samples(Dataset *dataset, int count);

/* `title` is for a progress bar, or NULL for none. */
void visit_samples(const Dataset *dataset, const char *title, SampleVisitor *visit, void *context);

#endif
