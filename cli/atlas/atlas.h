/* An artifact's atlas: what each launch is for and what it costs, so that any artifact can be profiled. The
 * runtime never reads it. It is JSON, whose keys only ever grow:
 *
 *   nodes     The source model's: [name, type].
 *   formulas  Each is a number, ["slot", position in the frame, likely value], or [operation, formula...],
 *             which refers to earlier ones by number. Below, F stands for such a number.
 *   sites     By the number that a launch is given: kernel (its symbol), nodes, sources (earlier sites
 *             whose results it reads), units, flops (F), bytes (F), whether it runs (F), and perhaps
 *             `writes`, as in Written.
 *   buffers   Of the workspace: the first and last site of each, bytes (F) and likely_offset. */
#ifndef NNC_CLI_ATLAS_ATLAS_H
#define NNC_CLI_ATLAS_ATLAS_H

#include <jansson.h>

#include "codegen/program.h"
#include "runtime/nnc.h"

/* write.c */
const char *write_atlas(const Program *program);

/* read.c */
typedef struct {
    const json_t *nodes, *formulas, *sites, *buffers;
    int site_count;
    const int64_t *frame;
    struct Memo *memos;
    int64_t binding; /* counts the calls of `bind_frame` */
} Atlas;

/* These fail if it is damaged. Formulas start with their likely values. */
Atlas *read_atlas(const char *text, int64_t frame_slots);
Atlas *model_atlas(const nnc_model *model);

/* From now on formulas take their values from this frame, or their likely ones if it is NULL. Neither of
 * these two can fail, so an observer may call them. */
void bind_frame(Atlas *atlas, const int64_t *frame);
double formula_at(Atlas *atlas, const json_t *object, const char *key);

const json_t *atlas_site(const Atlas *atlas, int64_t site);

/* describe.c. Adds `site`, `name`, `nodes` and their `types`, the `node` and `type` that lead them, `sources`
 * and `units`. */
void describe_site(json_t *entry, const Atlas *atlas, int site);

/* Such as "/layer1/conv1/Conv (Conv + Add + Relu)", from those. */
const char *nodes_text(const json_t *site);

/* Adds `graph`, every site with its flops, its bytes and whether it runs, and `plan`: the buffers' first,
 * last, offset and bytes. Both are at the likely sizes. */
void describe_program(json_t *result, Atlas *atlas);

#endif
