/* bench --baseline: what has changed since an earlier result. */
#ifndef NNC_CLI_BASELINE_H
#define NNC_CLI_BASELINE_H

#include <jansson.h>

/* Fails unless the file holds what `nnc bench --json` printed. */
const json_t *read_baseline(const char *path);

/* The baseline's result with the same `threads` and `shapes` as the entry, or NULL. */
const json_t *counterpart(const json_t *baseline, const json_t *entry);

/* Adds `baseline` to an entry that has been measured: null, or the earlier `p50_ms`, the `change` of the
 * median as a share of that, the `noise` of both together, and a `verdict`: slower, faster or same. */
void describe_change(json_t *entry, const json_t *earlier);

/* Such as "+12.0% slower". */
const char *change_text(const json_t *entry);

#endif
