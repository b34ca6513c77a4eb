/* The results in memory: a hash table whose entries also form a ring, in the order of their use. */
#include "runtime/serving/result_cache.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/serving/shelf.h"

enum { DEFAULT_BYTES = 256000000, DEFAULT_DISK_BYTES = 1000000000, FIRST_BUCKETS = 64 };

typedef struct Entry {
    struct Entry *newer, *older, *next_in_bucket;
    Result *result;
    int holders; /* the table, and callers that are copying it */
} Entry;

struct nnc_result_cache {
    const nnc_model *model;
    Digest identity;
    int64_t max_bytes;
    Shelf shelf;

    pthread_mutex_t lock; /* for the rest */
    Entry ring;           /* its `older` is the newest entry */
    Entry **buckets;
    int64_t bucket_count, entries, bytes, hits, misses;
};

/* The table. All of these need the lock. */

static int64_t cost_of(int64_t result_bytes)
{
    return result_bytes + (int64_t)(sizeof(Entry) + 2 * sizeof(Entry *));
}

static Entry **link_to(const nnc_result_cache *cache, Digest key)
{
    Entry **link = &cache->buckets[key.low % (uint64_t)cache->bucket_count];
    while (*link && memcmp(&(*link)->result->key, &key, sizeof key) != 0)
        link = &(*link)->next_in_bucket;
    return link;
}

static void leave_ring(const Entry *entry)
{
    entry->newer->older = entry->older;
    entry->older->newer = entry->newer;
}

static void join_ring(nnc_result_cache *cache, Entry *entry)
{
    entry->newer = &cache->ring;
    entry->older = cache->ring.older;
    entry->newer->older = entry->older->newer = entry;
}

static void let_go(Entry *entry)
{
    if (--entry->holders)
        return;
    free(entry->result);
    free(entry);
}

static void evict_oldest(nnc_result_cache *cache)
{
    Entry *entry = cache->ring.newer;
    *link_to(cache, entry->result->key) = entry->next_in_bucket;
    cache->ring.newer = entry->newer;
    entry->newer->older = &cache->ring;
    cache->entries--;
    cache->bytes -= cost_of(entry->result->bytes);
    let_go(entry);
}

/* Without the memory, chains only get longer. */
static void grow_table(nnc_result_cache *cache)
{
    Entry **buckets = (Entry **)calloc(2 * (size_t)cache->bucket_count, sizeof(Entry *));
    if (!buckets)
        return;
    free((void *)cache->buckets);
    cache->buckets = buckets;
    cache->bucket_count *= 2;
    for (Entry *entry = cache->ring.older; entry != &cache->ring; entry = entry->older) {
        entry->next_in_bucket = NULL;
        *link_to(cache, entry->result->key) = entry;
    }
}

/* Takes over the result. */
static void insert(nnc_result_cache *cache, Result *result)
{
    int64_t cost = cost_of(result->bytes);
    Entry *entry = cost > cache->max_bytes || *link_to(cache, result->key) ? NULL : calloc(1, sizeof *entry);
    if (!entry) {
        free(result);
        return;
    }
    while (cache->bytes + cost > cache->max_bytes)
        evict_oldest(cache);
    if (cache->entries == cache->bucket_count)
        grow_table(cache);
    *entry = (Entry){.result = result, .holders = 1};
    *link_to(cache, result->key) = entry;
    join_ring(cache, entry);
    cache->entries++;
    cache->bytes += cost;
}

/* Its life. */

/* The descriptor holds hashes of the code, the weights and the source. Each code path rounds in its own
 * way. */
static Digest identity_of(const nnc_model *model)
{
    const char *path = model->gpu ? model->info.gpu_code : model->info.cpu;
    return nnc_digest(nnc_digest((Digest){0}, model->descriptor, model->descriptor->size), path,
                      strlen(path));
}

static nnc_status set_up(nnc_result_cache *cache, const nnc_result_cache_options *given)
{
    const nnc_model *model = cache->model;
    nnc_result_cache_options options;
    TRY(nnc_read_options(given, &options, sizeof options));
    if (model->state_count || model->descriptor->flags & NNC_ABI_IS_RANDOM)
        return FAILURE(ARGUMENT,
                       "results cannot be cached: the model %s, so equal inputs may give other outputs",
                       model->state_count ? "has state" : "is random");
    if (options.max_bytes < 0 || options.max_disk_bytes < 0)
        return FAILURE(ARGUMENT, "a result cache's max_bytes and max_disk_bytes must be positive");
    cache->identity = identity_of(model);
    cache->max_bytes = options.max_bytes ? options.max_bytes : DEFAULT_BYTES;
    cache->buckets = (Entry **)calloc(FIRST_BUCKETS, sizeof(Entry *));
    if (!cache->buckets)
        return OUT_OF_MEMORY();
    return nnc_shelf_open(&cache->shelf, options.folder,
                          options.max_disk_bytes ? options.max_disk_bytes : DEFAULT_DISK_BYTES);
}

nnc_status nnc_result_cache_create(const nnc_model *model, const nnc_result_cache_options *options,
                                   nnc_result_cache **cache)
{
    if (cache)
        *cache = NULL;
    if (!model || !cache)
        return FAILURE(ARGUMENT, "nnc_result_cache_create needs a model and a place for the cache");
    nnc_result_cache *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY();
    *made = (nnc_result_cache){model, .shelf = {-1, .lock = PTHREAD_MUTEX_INITIALIZER},
                               .lock = PTHREAD_MUTEX_INITIALIZER, .ring = {&made->ring, &made->ring},
                               .bucket_count = FIRST_BUCKETS};
    nnc_status status = set_up(made, options);
    if (status == NNC_OK)
        *cache = made;
    else
        nnc_result_cache_free(made);
    return status;
}

void nnc_result_cache_free(nnc_result_cache *cache)
{
    if (!cache)
        return;
    while (cache->entries)
        evict_oldest(cache);
    nnc_shelf_close(&cache->shelf);
    pthread_mutex_destroy(&cache->lock);
    free((void *)cache->buckets);
    free(cache);
}

const nnc_model *nnc_result_cache_model(const nnc_result_cache *cache)
{
    return cache->model;
}

int64_t nnc_result_cache_count(nnc_result_cache *cache, const char *name)
{
    if (!cache)
        return NNC_UNKNOWN;
    pthread_mutex_lock(&cache->lock);
    const NamedCount counts[] = {{"hits", cache->hits},
                                 {"misses", cache->misses},
                                 {"entries", cache->entries},
                                 {"bytes", cache->bytes},
                                 {0}};
    pthread_mutex_unlock(&cache->lock);
    return nnc_count_named(counts, name);
}

/* Serving. */

static Digest key_of(const nnc_result_cache *cache, const nnc_tensor *inputs)
{
    Digest key = cache->identity;
    for (const nnc_tensor *input = inputs; input < inputs + cache->model->input_count; input++) {
        key = nnc_digest(key, input->shape, (size_t)input->rank * sizeof(int64_t));
        key = nnc_digest(key, input->data, (size_t)nnc_tensor_bytes(input));
    }
    return key;
}

/* Returns whether the result could be read, and so `status` is the answer. */
static bool answer_with(const Result *result, const Request *request, nnc_status *status)
{
    nnc_tensor *tensors = calloc(request->model->output_count + 1, sizeof *tensors);
    bool is_read = tensors && nnc_result_read(request->model, result, tensors);
    if (is_read)
        *status = nnc_request_answer(request, tensors);
    free(tensors);
    return is_read;
}

/* Copying takes time and calls the application, so it is done without the lock. */
static bool recall(nnc_result_cache *cache, Digest key, const Request *request, nnc_status *status)
{
    pthread_mutex_lock(&cache->lock);
    Entry *entry = *link_to(cache, key);
    if (entry) {
        entry->holders++;
        leave_ring(entry);
        join_ring(cache, entry);
    }
    pthread_mutex_unlock(&cache->lock);
    Result *result = entry ? entry->result : nnc_shelf_read(&cache->shelf, key);
    bool found = result && answer_with(result, request, status);
    pthread_mutex_lock(&cache->lock);
    ++*(found ? &cache->hits : &cache->misses);
    if (entry)
        let_go(entry);
    else if (found)
        insert(cache, result);
    else
        free(result);
    pthread_mutex_unlock(&cache->lock);
    return found;
}

static void remember(nnc_result_cache *cache, Digest key, const nnc_tensor *outputs)
{
    if (cache->shelf.folder < 0 && cost_of(nnc_result_bytes(cache->model, outputs)) > cache->max_bytes)
        return;
    Result *result = nnc_result_from(cache->model, key, outputs);
    if (!result)
        return;
    nnc_shelf_write(&cache->shelf, result);
    pthread_mutex_lock(&cache->lock);
    insert(cache, result);
    pthread_mutex_unlock(&cache->lock);
}

nnc_status nnc_result_cache_serve(nnc_result_cache *cache, const Request *request, Server *server,
                                  void *argument)
{
    if (!request->is_sound)
        return server(argument, request);
    Digest key = key_of(cache, request->inputs);
    nnc_status status = NNC_OK;
    if (recall(cache, key, request, &status))
        return status;
    TRY(server(argument, request));
    remember(cache, key, request->outputs);
    return NNC_OK;
}

static nnc_status run_in_context(void *context, const Request *request)
{
    const nnc_model *model = request->model;
    nnc_tensor *results = calloc(model->output_count + 1, sizeof *results);
    if (!results)
        return OUT_OF_MEMORY();
    nnc_status status =
        nnc_run(context, request->inputs, model->input_count, results, model->output_count, NULL);
    if (status == NNC_OK)
        status = nnc_request_answer(request, results);
    free(results);
    return status;
}

nnc_status nnc_result_cache_run(nnc_result_cache *cache, nnc_context *context, const nnc_tensor *inputs,
                                size_t input_count, nnc_tensor *outputs, size_t output_count,
                                const nnc_run_options *options)
{
    if (!cache || !context || context->model != cache->model)
        return FAILURE(ARGUMENT, "nnc_result_cache_run needs a cache, and a context of its model");
    Request request = {cache->model};
    TRY(nnc_request_open(&request, inputs, input_count, outputs, output_count, options));
    return nnc_result_cache_serve(cache, &request, run_in_context, context);
}
