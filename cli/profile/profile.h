/* Time and memory, kernel by kernel, of any artifact. */
#ifndef NNC_CLI_PROFILE_PROFILE_H
#define NNC_CLI_PROFILE_PROFILE_H

#include "cli/measure/timing.h"

/* measure.c. For a runner that is warm, adds
 *
 *   latency_ms  Of runs that were not observed, which take turns with the others.
 *   kernels     In the order of the program: as by `describe_site`, and calls, ms (the median for a run),
 *               share, and at the sizes of this run flops, bytes, flops_per_s and bytes_per_s.
 *   kernel_ms   Their sum.
 *   timeline    The launches of the quickest run: site, start_ms, ms and live_bytes.
 *   memory      peak_live_bytes and workspace_bytes. */
void describe_profile(json_t *result, Runner *runner, Budget budget);

/* limits.c. Adds `limits`, and to each of the kernels its shares of them: `of_compute`, `of_memory`, and
 * which of the two is its `bound`. */
void describe_limits(json_t *result, const Runner *runner);

/* trace.c: the timeline in the Trace Event format. */
void write_trace(const json_t *result, const char *path);

/* text.c */
void print_profile(const json_t *result);

#endif
