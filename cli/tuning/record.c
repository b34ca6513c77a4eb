/* An entry is JSON. Readers pass over members and candidates that they do not know, so FORMAT changes only
 * when the meaning of one does. */
#include "cli/tuning/record.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cache/store.h"
#include "cli/measure/timing.h"
#include "cli/report.h"

enum { FORMAT = 1 };

/* Two builds of the same code differ by up to this in every round, through where their memory lies. */
#define LEAST_SPEEDUP 1.03

/* So that the cache gives back the very numbers from which the first compile chose. */
static double rounded(double speedup)
{
    return fmax(round(speedup * 1e4), 1) / 1e4;
}

Trial trial_from(const double *ratios, int count)
{
    return (Trial){rounded(median(ratios, count)), rounded(lower_quartile(ratios, count))};
}

int best_candidate(const Trial trials[MAX_CANDIDATES])
{
    int best = 0;
    for (int i = 1; i < candidate_count; i++)
        if (trials[i].assured > 1 && trials[i].speedup > (best ? trials[best].speedup : LEAST_SPEEDUP))
            best = i;
    return best;
}

Record record_new(uint64_t work, const char *subject, Conditions conditions)
{
    const char *text = format("%s\n%d\n%s", conditions.processor, conditions.threads, NNC_VERSION);
    return (Record){hash_combine(work, hash_bytes(text, strlen(text))), subject, conditions};
}

static const char *trial_name(int trial)
{
    return trial == COMBINED ? "combined" : candidate_name(trial);
}

static const char *key_text(uint64_t key)
{
    return format("%016" PRIx64, key);
}

static bool parse_trials(json_t *object, Trial *trials)
{
    for (int i = 0; i < candidate_count; i++) {
        const json_t *member = json_object_get(object, trial_name(i));
        if (!member)
            continue;
        trials[i] = (Trial){number_at(member, "speedup"), number_at(member, "assured")};
        if (!(trials[i].assured > 0 && trials[i].speedup >= trials[i].assured))
            return false;
    }
    return json_is_object(object);
}

/* Fills in the rest of a record that has its key. */
static bool parse_record(const Blob *entry, Record *record)
{
    json_t *root = owned_json(json_loadb(entry->data, entry->size, 0, NULL)), *trials = NULL;
    const char *key = "";
    int version = 0;
    return json_unpack(root, "{s:i, s:s, s:s, s:s, s:i, s:o}", "format", &version, "key", &key, "subject",
                       &record->subject, "processor", &record->conditions.processor, "threads",
                       &record->conditions.threads, "trials", &trials) == 0 &&
           version == FORMAT && strcmp(key, key_text(record->key)) == 0 &&
           parse_trials(trials, record->trials);
}

void record_load(Record *record)
{
    Blob *entry = cache_read(CACHE_TUNING, record->key);
    if (!entry)
        return;
    Record stored = {record->key};
    cache_touch(CACHE_TUNING, record->key);
    if (parse_record(entry, &stored))
        memcpy(record->trials, stored.trials, sizeof stored.trials);
    blob_release(entry);
}

const char *record_save(const Record *record)
{
    json_t *root = owned_json(json_object());
    add_members(root, "{s:i, s:s, s:s, s:s, s:i, s:s, s:{}}", "format", FORMAT, "key", key_text(record->key),
                "subject", valid_utf8(record->subject), "processor", valid_utf8(record->conditions.processor),
                "threads", record->conditions.threads, "compiler", NNC_VERSION, "trials");
    for (int i = 0; i < candidate_count; i++)
        if (record->trials[i].speedup > 0)
            add_members(json_object_get(root, "trials"), "{s:{s:f, s:f}}", trial_name(i), "speedup",
                        record->trials[i].speedup, "assured", record->trials[i].assured);
    char *text = json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    if (!text)
        fail("out of memory");
    defer(free, text);
    return cache_write(CACHE_TUNING, record->key, &(Blob){format("%s\n", text), strlen(text) + 1}, 1);
}

const char *summarise_record(uint64_t key, const Blob *entry)
{
    Record record = {key};
    if (!parse_record(entry, &record))
        return NULL;
    int best = best_candidate(record.trials), threads = record.conditions.threads;
    double speedup = record.trials[best].speedup;
    return format("%s, %d thread%s on %s: %s", record.subject, threads, threads == 1 ? "" : "s",
                  record.conditions.processor,
                  speedup > 0 ? format("%s, %.2fx", trial_name(best), speedup) : "as at -O2");
}
