/* The first observed run counts the work, which takes time between its launches. The others only note times.
 * Observers are called from inside the runtime, so they must not allocate or fail. */
#include <math.h>

#include "cli/atlas/atlas.h"
#include "cli/profile/profile.h"
#include "cli/report.h"
#include "runtime/observer.h"

/* These bound the memory that a long loop or a tiny model takes. */
enum { MOST_LAUNCHES = 100000, MOST_SAMPLES = 2000000, FEWEST_RUNS = 3, MOST_RUNS = 2000 };

typedef struct {
    int calls;
    double flops, bytes;
    Integers births; /* the buffers that live from here on */
    Samples ms;      /* in each run */
    double running_ms;
} SiteCount;

typedef struct {
    int64_t site, start_ns, end_ns;
} Event;

typedef struct {
    Event *events;
    int count;
    double ms;
} Timeline;

typedef struct {
    Atlas *atlas;
    SiteCount *sites;
    double *buffer_bytes;
    int64_t previous_site;
    int capacity; /* of a timeline */
    Timeline running, quickest;
} Census;

/* A buffer's size is known by the time that any site which it lives through is launched. */
static void size_buffers(Census *census, int64_t site)
{
    for (int64_t born = site > census->previous_site ? census->previous_site + 1 : site; born <= site;
         born++) {
        EACH (which, census->sites[born].births) {
            const json_t *buffer = json_array_get(census->atlas->buffers, (size_t)which);
            if (number_at(buffer, "last") >= (double)site)
                census->buffer_bytes[which] =
                    fmax(census->buffer_bytes[which], formula_at(census->atlas, buffer, "bytes"));
        }
    }
    census->previous_site = site;
}

static void count_launch(void *data, int64_t site, const int64_t *frame, const int64_t *arguments)
{
    (void)arguments;
    Census *census = data;
    bind_frame(census->atlas, frame);
    census->sites[site].calls++;
    census->sites[site].flops += formula_at(census->atlas, atlas_site(census->atlas, site), "flops");
    census->sites[site].bytes += formula_at(census->atlas, atlas_site(census->atlas, site), "bytes");
    census->capacity += census->capacity < MOST_LAUNCHES;
    size_buffers(census, site);
}

static void time_launch(void *data, int64_t site, int64_t start_ns, int64_t end_ns)
{
    Census *census = data;
    double ms = (double)(end_ns - start_ns) * 1e-6;
    census->sites[site].running_ms += ms;
    census->running.ms += ms;
    if (census->running.events && census->running.count < census->capacity)
        census->running.events[census->running.count++] = (Event){site, start_ns, end_ns};
}

static void observe_run(Runner *runner, Census *census, bool counts)
{
    for (int site = 0; site < census->atlas->site_count; site++)
        census->sites[site].running_ms = 0;
    census->running = (Timeline){census->running.events};
    nnc_context_observe(runner->context, (Observer){time_launch, census, counts ? count_launch : NULL});
    runner_run(runner);
    nnc_context_observe(runner->context, (Observer){0});
}

static Census count_work(Runner *runner)
{
    Atlas *atlas = model_atlas(runner->model);
    Census census = {atlas, NEW_ARRAY(SiteCount, atlas->site_count),
                     NEW_ARRAY(double, json_array_size(atlas->buffers)), -1};
    for (size_t i = 0; i < json_array_size(atlas->buffers); i++)
        PUSH(census.sites[(int)number_at(json_array_get(atlas->buffers, i), "first")].births, (int64_t)i);
    observe_run(runner, &census, true);
    census.running.events = NEW_ARRAY(Event, census.capacity);
    census.quickest = (Timeline){NEW_ARRAY(Event, census.capacity), .ms = INFINITY};
    return census;
}

static void time_sites(Runner *runner, Census *census)
{
    observe_run(runner, census, false);
    for (int site = 0; site < census->atlas->site_count; site++)
        if (census->sites[site].calls)
            PUSH(census->sites[site].ms, census->sites[site].running_ms);
    if (census->running.ms < census->quickest.ms) {
        Timeline spare = census->quickest;
        census->quickest = census->running;
        census->running = spare;
    }
}

static void describe_kernels(json_t *result, const Census *census)
{
    double *ms = NEW_ARRAY(double, census->atlas->site_count), total = 0;
    int launched = 0;
    for (int site = 0; site < census->atlas->site_count; site++) {
        Samples times = census->sites[site].ms;
        total += ms[site] = times.count ? median(times.at, times.count) : 0;
        launched += times.count > 0;
    }
    add_members(result, "{s:f, s:[]}", "kernel_ms", total, "kernels");
    for (int site = 0; site < census->atlas->site_count; site++) {
        const SiteCount *own = &census->sites[site];
        if (!own->calls)
            continue;
        json_t *entry = add_entry(result, "kernels");
        describe_site(entry, census->atlas, site);
        add_members(entry, "{s:i, s:f, s:f, s:I, s:I, s:o, s:o}", "calls", own->calls, "ms", ms[site],
                    "share", total > 0 ? ms[site] / total : 1.0 / launched, "flops", (json_int_t)own->flops,
                    "bytes", (json_int_t)own->bytes, "flops_per_s",
                    number_or_null(own->flops / ms[site] * 1e3), "bytes_per_s",
                    number_or_null(own->bytes / ms[site] * 1e3));
    }
}

/* By site. */
static double *live_bytes(const Census *census)
{
    double *live = NEW_ARRAY(double, census->atlas->site_count + 1);
    for (size_t i = 0; i < json_array_size(census->atlas->buffers); i++) {
        const json_t *buffer = json_array_get(census->atlas->buffers, i);
        live[(int)number_at(buffer, "first")] += census->buffer_bytes[i];
        live[(int)number_at(buffer, "last") + 1] -= census->buffer_bytes[i];
    }
    for (int site = 1; site < census->atlas->site_count; site++)
        live[site] += live[site - 1];
    return live;
}

static void describe_timeline(json_t *result, const Census *census, const Runner *runner)
{
    const double *live = live_bytes(census);
    double peak = 0;
    for (int site = 0; site < census->atlas->site_count; site++)
        peak = census->sites[site].calls ? fmax(peak, live[site]) : peak;
    add_members(result, "{s:{s:I, s:I}, s:[]}", "memory", "peak_live_bytes", (json_int_t)peak,
                "workspace_bytes", (json_int_t)nnc_context_workspace_bytes(runner->context), "timeline");
    const Event *events = census->quickest.events;
    for (const Event *event = events; event < events + census->quickest.count; event++)
        add_members(add_entry(result, "timeline"), "{s:I, s:f, s:f, s:I}", "site", (json_int_t)event->site,
                    "start_ms", (double)(event->start_ns - events->start_ns) * 1e-6, "ms",
                    (double)(event->end_ns - event->start_ns) * 1e-6, "live_bytes",
                    (json_int_t)live[event->site]);
}

void describe_profile(json_t *result, Runner *runner, Budget budget)
{
    Census census = count_work(runner);
    Samples plain = {0};
    int64_t most = MOST_SAMPLES / (census.atlas->site_count + 1) + FEWEST_RUNS;
    most = isfinite(budget.seconds) && most > MOST_RUNS ? MOST_RUNS : most;
    double end = seconds_now() + budget.seconds;
    do {
        time_sites(runner, &census);
        time_runs(runner, (Budget){0, 1}, &plain);
    } while (plain.count < budget.runs && plain.count < most &&
             (plain.count < FEWEST_RUNS || seconds_now() < end));
    describe_latency(result, plain);
    describe_kernels(result, &census);
    describe_timeline(result, &census, runner);
}
