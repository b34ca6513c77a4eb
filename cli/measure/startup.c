#include "cli/measure/startup.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/measure/timing.h"

static double status_bytes(const char *key)
{
    char line[256];
    double kibibytes = NAN;
    FILE *file = fopen("/proc/self/status", "re");
    while (file && isnan(kibibytes) && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            kibibytes = strtod(line + strlen(key), NULL);
    if (file)
        fclose(file);
    return kibibytes * 1024;
}

static bool forget_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "we");
    bool written = file && fputs("5", file) >= 0;
    return file && fclose(file) == 0 && written;
}

Startup start_model(const char *label, const char *path, int device, int threads, Arrays inputs)
{
    malloc_trim(0); /* or the run would find resident pages that something else has freed */
    const char *peak = forget_peak() ? "VmHWM:" : "VmRSS:"; /* a context's memory only grows */
    double before = status_bytes("VmRSS:"), start = seconds_now();
    const nnc_model *model = load_artifact(path, device);
    double loaded = seconds_now();
    Runner *runner = runner_new(label, model, open_pool(threads), inputs);
    runner_run(runner);
    double answered = seconds_now();
    runner_run(runner); /* outputs take turns between two buffers */
    double growth = status_bytes(peak) - before;
    return (Startup){runner, (loaded - start) * 1e3, (answered - loaded) * 1e3, growth < 0 ? 0 : growth};
}

void stop_model(const Startup *startup)
{
    clean_up_now(startup->runner);
    clean_up_now(startup->runner->pool);
    clean_up_now(startup->runner->model);
}
