#include "cli/measure/baseline.h"

#include <math.h>
#include <string.h>

#include "cli/report.h"
#include "support/file.h"

static double median_ms(const json_t *entry)
{
    return number_at(json_object_get(entry, "latency_ms"), "p50");
}

const json_t *read_baseline(const char *path)
{
    const json_t *baseline = read_json(path, "a result of `nnc bench --json`");
    bool sound = count_at(baseline, "results") > 0;
    EACH_ENTRY (entry, baseline, "results")
        sound &= median_ms(entry) > 0 && json_is_object(json_object_get(entry, "shapes"));
    if (!sound)
        fail("%s is not a result of `nnc bench --json`: it needs `results`, each with `shapes` and "
             "`latency_ms`",
             printable(path));
    return baseline;
}

static bool has_same_shapes(const json_t *earlier, const json_t *entry)
{
    json_t *theirs = json_object_get(earlier, "shapes"), *ours = json_object_get(entry, "shapes"),
           *shape = NULL;
    const char *name = NULL;
    json_object_foreach(ours, name, shape)
    {
        const json_t *other = json_object_get(theirs, name);
        if (!other || strcmp(shape_text(shape), shape_text(other)) != 0)
            return false;
    }
    return json_object_size(theirs) == json_object_size(ours);
}

const json_t *counterpart(const json_t *baseline, const json_t *entry)
{
    EACH_ENTRY (earlier, baseline, "results")
        if (number_at(earlier, "threads") == number_at(entry, "threads") && has_same_shapes(earlier, entry))
            return earlier;
    return NULL;
}

static double noise_of(const json_t *entry)
{
    return fmax(number_at(entry, "noise"), 0);
}

void describe_change(json_t *entry, const json_t *earlier)
{
    if (!earlier) {
        add_members(entry, "{s:n}", "baseline");
        return;
    }
    double ratio = median_ms(entry) / median_ms(earlier),
           doubt = (1 + noise_of(entry)) * (1 + noise_of(earlier));
    add_members(entry, "{s:{s:f, s:o, s:o, s:s}}", "baseline", "p50_ms", median_ms(earlier), "change",
                number_or_null(ratio - 1), "noise", number_or_null(doubt - 1), "verdict",
                ratio > doubt       ? "slower"
                : ratio * doubt < 1 ? "faster"
                                    : "same");
}

const char *change_text(const json_t *entry)
{
    const json_t *baseline = json_object_get(entry, "baseline");
    if (!json_is_object(baseline))
        return "not in the baseline";
    const char *verdict = text_at(baseline, "verdict");
    return format("%+.1f%%, %s", 100 * number_at(baseline, "change"),
                  strcmp(verdict, "same") == 0
                      ? format("within noise of %.1f%%", 100 * number_at(baseline, "noise"))
                      : verdict);
}
