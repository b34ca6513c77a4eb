/* An artifact cannot be asked for its inner values, so its memory is read after each launch. A kernel may
 * write only a part of its tensor, and the rest then holds leftovers, so only the elements that either build
 * has changed are compared. Observers must not allocate: a first run finds the sizes. */
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/verify/verify.h"
#include "runtime/observer.h"

/* Of a site's first launch. */
typedef struct {
    Array before, after; /* flat */
    const char *address;
    bool is_taken;
    json_t *site;
} Capture;

typedef struct {
    Atlas *atlas;
    Capture *captures;
    Table by_key;
} Recording;

static size_t bytes_of(const Array *array)
{
    return (size_t)(array->count * element_bytes(array));
}

static void before_launch(void *data, int64_t site, const int64_t *frame, const int64_t *arguments)
{
    Recording *recording = data;
    Capture *capture = &recording->captures[site];
    const json_t *writes = json_object_get(atlas_site(recording->atlas, site), "writes");
    if (!writes || capture->is_taken)
        return;
    bind_frame(recording->atlas, frame);
    DType dtype = (DType)number_at(writes, "dtype");
    int64_t count = (int64_t)formula_at(recording->atlas, writes, "count");
    if (!capture->before.data)
        capture->before = (Array){"", dtype, .rank = 1, .shape = {count}};
    if (count != capture->before.count)
        return;
    memcpy((void *)&capture->address, &arguments[(int)number_at(writes, "argument")],
           sizeof capture->address);
    capture->address -= (int64_t)formula_at(recording->atlas, writes, "start") * dtype_bytes(dtype);
    if (count)
        memcpy(capture->before.data, capture->address, bytes_of(&capture->before));
}

static void after_launch(void *data, int64_t site, int64_t start_ns, int64_t end_ns)
{
    (void)start_ns, (void)end_ns;
    Capture *capture = &((Recording *)data)->captures[site];
    if (!capture->is_taken && capture->address && capture->after.count)
        memcpy(capture->after.data, capture->address, bytes_of(&capture->after));
    capture->is_taken = true;
}

static void observe(const Inquiry *inquiry, const nnc_model *model, Recording *recording)
{
    Runner *runner = runner_new(inquiry->worst.name, model, inquiry->pool, inquiry->worst.inputs);
    nnc_context_observe(runner->context, (Observer){after_launch, recording, before_launch});
    runner_run(runner);
    clean_up_now(runner);
}

/* Kernels of two builds correspond if they are the nth for the same nodes. */
static const char *unique_key(Table *by_key, Capture *capture)
{
    const char *key = list_text(capture->site, "nodes");
    while (table_get_name(by_key, key))
        key = format("%s'", key);
    table_put_name(by_key, key, capture);
    return key;
}

static Recording record(const Inquiry *inquiry, const nnc_model *model)
{
    Recording recording = {model_atlas(model)};
    recording.captures = NEW_ARRAY(Capture, recording.atlas->site_count);
    observe(inquiry, model, &recording);
    for (int site = 0; site < recording.atlas->site_count; site++) {
        Capture *capture = &recording.captures[site];
        describe_site(capture->site = owned_json(json_object()), recording.atlas, site);
        if (!capture->before.name)
            continue;
        *capture = (Capture){array_allocate(capture->before), array_allocate(capture->before),
                             .site = capture->site};
        capture->after.name = unique_key(&recording.by_key, capture);
    }
    observe(inquiry, model, &recording);
    return recording;
}

static void clear_leftovers(Capture *a, Capture *b)
{
    size_t size = (size_t)element_bytes(&a->after);
    char *ours = a->after.data, *theirs = b->after.data;
    for (size_t at = 0; at < bytes_of(&a->after); at += size) {
        if (memcmp(ours + at, (char *)a->before.data + at, size) == 0 &&
            memcmp(theirs + at, (char *)b->before.data + at, size) == 0) {
            memset(ours + at, 0, size);
            memset(theirs + at, 0, size);
        }
    }
}

static Capture *counterpart(const Recording *twin, const Capture *capture)
{
    Capture *other = capture->after.name ? table_get_name(&twin->by_key, capture->after.name) : NULL;
    bool fits =
        other && other->after.dtype == capture->after.dtype && other->after.count == capture->after.count;
    return fits ? other : NULL;
}

static bool is_unmatched(const Recording *twin, const Capture *capture)
{
    return capture->after.name && !counterpart(twin, capture);
}

/* A kernel that the twin lacks could not be compared, so it is the likelier cause. */
static const Capture *earliest_suspect(const Recording *subject, const Recording *twin,
                                       const Capture *capture)
{
    EACH_ENTRY (source, capture->site, "sources") {
        json_int_t site = json_integer_value(source);
        if (site >= 0 && site < capture - subject->captures && is_unmatched(twin, &subject->captures[site]))
            return earliest_suspect(subject, twin, &subject->captures[site]);
    }
    return capture;
}

static void describe_kernel(json_t *found, const Capture *capture)
{
    static const char *const keys[] = {"node", "type", "nodes", "types"};
    for (int i = 0; i < LENGTH(keys); i++)
        json_object_set(found, keys[i], json_object_get(capture->site, keys[i]));
    json_object_set(found, "kernel", json_object_get(capture->site, "name"));
}

bool find_differing_kernel(json_t *found, const Inquiry *inquiry, const nnc_model *twin)
{
    if (is_on_gpu(inquiry->subject) || is_on_gpu(twin))
        return false;
    note("comparing what each kernel writes");
    Recording ours = record(inquiry, inquiry->subject), theirs = record(inquiry, twin);
    const Capture *last_unmatched = NULL;
    for (Capture *capture = ours.captures; capture < ours.captures + ours.atlas->site_count; capture++) {
        Capture *other = counterpart(&theirs, capture);
        last_unmatched = is_unmatched(&theirs, capture) ? capture : last_unmatched;
        if (!other)
            continue;
        clear_leftovers(capture, other);
        if (array_error(&capture->after, &other->after) > inquiry->options->tolerance) {
            describe_difference(found, &capture->after, &other->after);
            describe_kernel(found, earliest_suspect(&ours, &theirs, capture));
            return true;
        }
    }
    if (last_unmatched)
        describe_kernel(found, earliest_suspect(&ours, &theirs, last_unmatched));
    return last_unmatched != NULL;
}
