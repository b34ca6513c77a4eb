/* A profile's timeline as trace events: a slice for each launch, and a counter of live memory. */
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/profile/profile.h"
#include "cli/report.h"
#include "support/file.h"

static const json_t **kernels_by_site(const json_t *kernels)
{
    size_t count = json_array_size(kernels);
    int sites = count ? (int)number_at(json_array_get(kernels, count - 1), "site") + 1 : 0;
    const json_t **by_site = NEW_ARRAY(const json_t *, sites + 1);
    for (size_t i = 0; i < count; i++)
        by_site[(int)number_at(json_array_get(kernels, i), "site")] = json_array_get(kernels, i);
    return by_site;
}

/* Times are in microseconds. */
static void add_launch(json_t *trace, const json_t *launch, const json_t *kernel)
{
    double start = number_at(launch, "start_ms") * 1e3;
    json_t *event = add_entry(trace, "traceEvents");
    add_members(event, "{s:s, s:s, s:s, s:f, s:f, s:i, s:i, s:{}}", "name", valid_utf8(nodes_text(kernel)),
                "cat", "kernel", "ph", "X", "ts", start, "dur", number_at(launch, "ms") * 1e3, "pid", 1,
                "tid", 1, "args");
    static const char *const details[] = {"name", "nodes", "calls", "flops", "bytes", "bound"};
    for (int i = 0; i < LENGTH(details); i++)
        add_members(json_object_get(event, "args"), "{s:O?}", i ? details[i] : "kernel",
                    json_object_get(kernel, details[i]));
    add_members(add_entry(trace, "traceEvents"), "{s:s, s:s, s:f, s:i, s:{s:O}}", "name", "live memory", "ph",
                "C", "ts", start, "pid", 1, "args", "bytes", json_object_get(launch, "live_bytes"));
}

void write_trace(const json_t *result, const char *path)
{
    json_t *trace = owned_json(json_object());
    add_members(trace, "{s:s, s:[{s:s, s:s, s:i, s:{s:O}}]}", "displayTimeUnit", "ns", "traceEvents", "name",
                "process_name", "ph", "M", "pid", 1, "args", "name", json_object_get(result, "model"));
    const json_t *timeline = json_object_get(result, "timeline"),
                 *kernels = json_object_get(result, "kernels");
    const json_t **by_site = kernels_by_site(kernels);
    double last = number_at(json_array_get(kernels, json_array_size(kernels) - 1), "site");
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        const json_t *launch = json_array_get(timeline, i);
        double site = number_at(launch, "site");
        if (site <= last && by_site[(int)site]) /* a random model may not take the path that was counted */
            add_launch(trace, launch, by_site[(int)site]);
    }
    const char *text = compact_json(trace);
    write_file(path, text, strlen(text));
}
