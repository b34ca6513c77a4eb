/* Inputs for measuring: those that the user gave, and seeded ones, valid for the model, for the rest. */
#ifndef NNC_CLI_SAMPLE_H
#define NNC_CLI_SAMPLE_H

#include "cli/data/array.h"
#include "cli/options.h"

typedef LIST(const nnc_model *) Models;

/* Makes them for the first model, in its order. A dynamic size comes from `given`, from `sizes` (NAME=N) or
 * from `batch` (0 for none); failing those it is the likely one, moved into the range of the other models. */
Arrays sample_inputs(Models models, Arrays given, Strings sizes, int64_t batch);

/* The same as the command's --input, --size and --batch say. */
Arrays chosen_inputs(Models models, const Options *options);

/* Adds `batch`, and `shapes` by name. */
void describe_sample(json_t *object, Arrays inputs);

/* Such as "ids [1, 128], mask [1, 128]". */
const char *sample_text(const json_t *object);

/* The same, with only a count of the inputs after the first `most`. */
enum { SHOWN_INPUTS = 4 };
const char *short_sample_text(const json_t *object, size_t most);

#endif
