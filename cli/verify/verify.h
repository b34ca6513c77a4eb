/* nnc verify: whether a build gives the right outputs, and if not, where it first goes wrong and why. */
#ifndef NNC_CLI_VERIFY_VERIFY_H
#define NNC_CLI_VERIFY_VERIFY_H

#include "cli/model.h"
#include "cli/report.h"

typedef struct {
    const char *name; /* for messages */
    Arrays inputs;
    Arrays expected; /* outputs, and perhaps inner values */
    Arrays actual;
} Case;

typedef LIST(Case) Cases;

typedef struct {
    const Options *options;
    const nnc_model *subject;
    bool is_artifact;   /* or else the subject has just been built */
    const char *source; /* the ONNX file, or NULL */
    const char *flags;  /* that make the subject from it */
    nnc_pool *pool;
    Case worst;
    NamedValues values; /* once they are needed */
} Inquiry;

/* expected.c: the cases of --expect. Other names than outputs are allowed if there are `inner` values. */
Cases read_cases(const Options *options, const nnc_model *model, bool inner);

/* trial.c: further builds of the source. */
CompileOptions reference_options(const Inquiry *inquiry);

/* The subject's, but without what timing or a budget would decide anew. */
CompileOptions twin_options(const Inquiry *inquiry);

/* The outputs in the worst case, with the `kept` values among them. */
Arrays run_keeping(const Inquiry *inquiry, CompileOptions options, NamedValues kept);

/* Whether both have the array, and its error is beyond the tolerance. */
bool diverges(const Inquiry *inquiry, const char *name, Arrays actual, Arrays reference);
bool any_diverges(const Inquiry *inquiry, Arrays actual, Arrays reference);

/* Sets `kind` (nan, infinity, shape or value) and `error`. */
void describe_difference(json_t *entry, const Array *actual, const Array *reference);

/* values.c: comparing the values that have names in the source. */

/* Adds `layers`: the error of the last value of each kernel. */
void describe_layers(json_t *result, const Inquiry *inquiry, const nnc_model *twin);

/* Each fills in the `node`, its `type` and its `value`, and returns whether it found one. */
bool find_divergence(json_t *found, const Inquiry *inquiry, const json_t *result); /* also sets `pass` */
bool find_unexpected(json_t *found, const Inquiry *inquiry);                       /* at -O0 */
bool find_first_nan(json_t *found, const Inquiry *inquiry);                        /* at -O0 */
bool find_failed_output(json_t *found, const Inquiry *inquiry);

/* launches.c: compares what the kernels of the subject and of a build like it write. Fills in the `node`, its
 * `type`, the `nodes` that are fused with it and the `kernel`. */
bool find_differing_kernel(json_t *found, const Inquiry *inquiry, const nnc_model *twin);

/* diagnosis.c: adds `first_divergence`, and what else there is to learn from further builds. */
void diagnose(json_t *result, Inquiry *inquiry);

/* text.c */
void print_verification(const json_t *result);

#endif
