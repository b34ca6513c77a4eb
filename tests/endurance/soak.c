/* soak ARTIFACT ANSWERS FOLDER SECONDS: many threads send good and bad requests of mixed shapes, by every way
 * that the runtime has. Each answer is checked. Prints the counts, and how memory grew after a warm-up. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/endurance/tagger.h"

enum { THREADS = 16, MOST_ROWS = 6, MOST_LENGTH = 24, MOST_IDS = MOST_ROWS * MOST_LENGTH };

typedef enum { OWN_CONTEXT, CACHE, BATCHER, CACHED_BATCHER, WAYS } Way;
typedef enum { BAD_INDEX, BAD_TYPE, BAD_RANK, BAD_SIZE, NO_DATA, SHORT_BUFFER, FAULTS } Fault;

static Answers answers;
static nnc_model *model;
static nnc_pool *pool;
static nnc_result_cache *cache;
static nnc_batcher *batchers[2];
static atomic_bool is_over;
static _Atomic int64_t sent, answered, rejected, retried;

static int draw(unsigned *seed, int count)
{
    return rand_r(seed) % count;
}

static nnc_status send(Way way, nnc_context *context, const nnc_tensor *ids, nnc_tensor *tags)
{
    if (way == OWN_CONTEXT)
        return nnc_run(context, ids, 1, tags, 1, NULL);
    if (way == CACHE)
        return nnc_result_cache_run(cache, context, ids, 1, tags, 1, NULL);
    nnc_status status;
    while ((status = nnc_batcher_run(batchers[way - BATCHER], ids, 1, tags, 1, NULL)) == NNC_ERROR_BUSY) {
        retried++;
        usleep(100);
    }
    return status;
}

/* Returns the status that the request must now get. */
static nnc_status spoil(Fault fault, nnc_tensor *ids, nnc_tensor *tags)
{
    switch (fault) {
    case BAD_INDEX: *(int64_t *)ids->data = TOKENS; break;
    case BAD_TYPE: ids->dtype = NNC_FLOAT64; break;
    case BAD_RANK: ids->rank = 99; break;
    case BAD_SIZE: ids->shape[0] = -1; break;
    case NO_DATA: ids->data = NULL; break;
    default: tags->capacity = 1; return NNC_ERROR_CAPACITY;
    }
    return NNC_ERROR_ARGUMENT;
}

static void make_request(nnc_context *context, unsigned *seed)
{
    int64_t tokens[MOST_IDS];
    float room[MOST_IDS][TAGS];
    unsigned contents =
        draw(seed, 2) ? (unsigned)draw(seed, 200) : (unsigned)rand_r(seed); /* half come again */
    nnc_tensor ids = {NNC_INT64, 2, {1 + draw(&contents, MOST_ROWS)}, tokens};
    ids.shape[1] = MOST_LENGTH / (1 + draw(&contents, 4));
    for (int i = 0; i < MOST_IDS; i++)
        tokens[i] = draw(&contents, TOKENS);
    nnc_tensor tags = {.data = room, .capacity = draw(seed, 2) ? sizeof room : 0};
    nnc_status expected = draw(seed, 8) ? NNC_OK : spoil((Fault)draw(seed, FAULTS), &ids, &tags);
    Way way = (Way)draw(seed, WAYS);
    sent++;
    REQUIRE(send(way, context, &ids, &tags) == expected);
    if (expected != NNC_OK) {
        rejected++;
        return;
    }
    REQUIRE(is_right(&answers, &ids, &tags));
    answered++;
    if (!tags.capacity && way != OWN_CONTEXT)
        free(tags.data);
}

static void *keep_requesting(void *seed)
{
    nnc_context *context;
    nnc_context_options options = {.size = sizeof options, .pool = pool};
    REQUIRE(nnc_context_create(model, &options, &context) == NNC_OK);
    while (!is_over)
        make_request(context, seed);
    nnc_context_free(context);
    return NULL;
}

static long resident_bytes(void)
{
    char line[128] = "", *second;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fgets(line, sizeof line, file));
    fclose(file);
    REQUIRE(strtol(line, &second, 10) > 0);
    return strtol(second, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void open_servers(const char *artifact, const char *folder)
{
    REQUIRE(nnc_model_load(artifact, NULL, &model) == NNC_OK && nnc_pool_create(3, &pool) == NNC_OK);
    nnc_result_cache_options remembering = {sizeof remembering, 500000, folder, 2000000};
    REQUIRE(nnc_result_cache_create(model, &remembering, &cache) == NNC_OK);
    nnc_context_options shared = {.size = sizeof shared, .pool = pool};
    for (int i = 0; i < 2; i++) {
        nnc_batcher_options batching = {sizeof batching, 12, 300, 4, &shared, i ? cache : NULL};
        REQUIRE(nnc_batcher_create(model, &batching, &batchers[i]) == NNC_OK);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 5);
    read_answers(argv[2], &answers);
    open_servers(argv[1], argv[3]);
    unsigned seconds = (unsigned)strtoul(argv[4], NULL, 10), seeds[THREADS];
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = i;
        REQUIRE(pthread_create(&threads[i], NULL, keep_requesting, &seeds[i]) == 0);
    }
    sleep(1 + seconds / 10);
    long warm = resident_bytes();
    sleep(seconds);
    long growth = resident_bytes() - warm;
    is_over = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf(
        "{\"sent\": %" PRId64 ", \"answered\": %" PRId64 ", \"rejected\": %" PRId64 ", \"retried\": %" PRId64
        ", \"hits\": %" PRId64 ", \"batched\": %" PRId64 ", \"resident\": %ld, \"growth\": %ld}\n",
        sent, answered, rejected, retried, nnc_result_cache_count(cache, "hits"),
        nnc_batcher_count(batchers[0], "requests") - nnc_batcher_count(batchers[0], "batches"), warm, growth);
    nnc_batcher_free(batchers[0]);
    nnc_batcher_free(batchers[1]);
    nnc_result_cache_free(cache);
    nnc_pool_free(pool);
    nnc_model_free(model);
    return EXIT_SUCCESS;
}
