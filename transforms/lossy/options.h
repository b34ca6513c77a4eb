/* What the passes that change numbers are asked to do. A zeroed Lossy asks for nothing. */
#ifndef NNC_TRANSFORMS_LOSSY_OPTIONS_H
#define NNC_TRANSFORMS_LOSSY_OPTIONS_H

#include "ir/evaluate.h"

typedef enum { NOT_QUANTIZED, FP16, BFLOAT16, INT8, INT8_DYNAMIC, INT8_WEIGHTS, INT4_WEIGHTS } QuantizeMode;

/* How the range of an activation is chosen. See int8/statistics.h. */
typedef enum { LEAST_ERROR, PERCENTILE, MINMAX } RangeMethod;

typedef struct Calibration Calibration; /* see int8/calibration.h */

/* Sees what one sample made of the values that were asked for. Their bytes last until it returns. */
typedef void SampleViewer(void *context, Tensors tensors);

/* Runs a graph as it stands on the calibration samples. The passes cannot compile, so the driver does. */
typedef struct Probe {
    /* The values must be of the graph's body. `title` is for a progress bar. */
    void (*run)(const struct Probe *probe, const Graph *graph, Values values, const char *title,
                SampleViewer *view, void *context);
    int samples;
} Probe;

typedef struct {
    const char *layer, *reason;
} Unpruned;

typedef struct {
    const char *layer;
    double error; /* left in its sums on the calibration samples, with those of the layers before it */
} Refitted;

/* What pruning has done. */
typedef struct {
    int layers;
    int64_t weights_before, weights_after; /* of those, without zeros */
    LIST(Unpruned) unpruned;
    LIST(Refitted) refitted;
} PruneReport;

typedef struct {
    QuantizeMode mode;
    bool only_weights;         /* FP16 and BFLOAT16 leave activations as they are */
    double prune;              /* a fraction */
    bool unstructured;         /* it is of single weights, rather than of channels */
    PruneReport *prune_report; /* to be filled in, or NULL */
    int shared_bits;           /* of a weight's code */
    Strings keep_float;        /* patterns for the names of the source model's nodes */
    Strings kept_layers;       /* names of layers, which --max-error has returned to float */
    const Probe *probe;        /* NULL without calibration samples */
    RangeMethod ranges;
    double word_cost; /* the target's time for summing four products of bytes, in float multiply-adds */
    Calibration *calibration; /* keeps what int8 measures from one run to the next; may be NULL */
    Table *memos;             /* the same for narrow-weights, within this session: see weights/memo.h */
} Lossy;

#endif
