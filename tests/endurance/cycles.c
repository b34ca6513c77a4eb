/* cycles ARTIFACT ANSWERS FOLDER: loads, serves and frees a model a thousand times, and then once for each of
 * the runtime's allocations, with that one failing. Link it with --wrap for the four functions below, and
 * with a leak checker. Prints how many allocations there are. */
#include <dirent.h>
#include <string.h>

#include "tests/endurance/tagger.h"

enum { CYCLES = 1000, ROWS = 8, LENGTH = 40 };

static Answers answers;
static int allocations, doomed;

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define FAILING(name, parameters, arguments)                                                                 \
    void *__real_##name parameters;                                                                          \
    void *__wrap_##name parameters;                                                                          \
    void *__wrap_##name parameters                                                                           \
    {                                                                                                        \
        return ++allocations == doomed ? NULL : __real_##name arguments;                                     \
    }

FAILING(malloc, (size_t size), (size))
FAILING(calloc, (size_t count, size_t size), (count, size))
FAILING(realloc, (void *old, size_t size), (old, size))
FAILING(aligned_alloc, (size_t unit, size_t size), (unit, size))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

typedef struct {
    nnc_model *model;
    nnc_context *context;
    nnc_result_cache *cache;
    nnc_batcher *batcher;
} Server;

/* Whether a step has worked. It may fail only for want of memory. */
static bool worked(nnc_status status)
{
    REQUIRE(status == NNC_OK || (status == NNC_ERROR_MEMORY && doomed && allocations >= doomed));
    return status == NNC_OK;
}

static bool open_server(Server *server, const char *artifact, const char *folder)
{
    nnc_context_options threads = {.size = sizeof threads, .threads = 2};
    nnc_result_cache_options remembering = {sizeof remembering, .folder = folder};
    return worked(nnc_model_load(artifact, NULL, &server->model)) &&
           worked(nnc_context_create(server->model, &threads, &server->context)) &&
           worked(nnc_result_cache_create(server->model, &remembering, &server->cache)) &&
           worked(nnc_batcher_create(
               server->model, &(nnc_batcher_options){sizeof(nnc_batcher_options), ROWS, .context = &threads},
               &server->batcher));
}

static bool serve(const Server *server, int way)
{
    int64_t tokens[ROWS * LENGTH];
    for (int i = 0; i < ROWS * LENGTH; i++)
        tokens[i] = i % TOKENS;
    nnc_tensor ids = {NNC_INT64, 2, {ROWS, LENGTH}, tokens}, tags = {0};
    if (!worked(way ? nnc_result_cache_run(server->cache, server->context, &ids, 1, &tags, 1, NULL)
                    : nnc_batcher_run(server->batcher, &ids, 1, &tags, 1, NULL)))
        return false;
    REQUIRE(is_right(&answers, &ids, &tags));
    free(tags.data);
    return true;
}

/* The cache is asked twice. After a failure, the same request must succeed. */
static void cycle(const char *artifact, const char *folder)
{
    Server server = {0};
    allocations = 0;
    for (int way = 0, is_open = open_server(&server, artifact, folder); is_open && way < 3; way++)
        REQUIRE(serve(&server, way) || serve(&server, way));
    nnc_batcher_free(server.batcher);
    nnc_result_cache_free(server.cache);
    nnc_context_free(server.context);
    nnc_model_free(server.model);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder))
        count++;
    REQUIRE(folder && closedir(folder) == 0);
    return count;
}

/* Those that a leak checker does not see: files, and mappings of them. */
static int count_resources(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = count_entries("/proc/self/fd");
    for (char line[4096]; maps && fgets(line, sizeof line, maps);)
        count += strchr(line, '/') != NULL;
    REQUIRE(maps && fclose(maps) == 0);
    return count;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    read_answers(argv[2], &answers);
    cycle(argv[1], argv[3]);
    int resources = count_resources(), count = 0;
    for (int i = 0; i < CYCLES; i++)
        cycle(argv[1], argv[3]);
    for (int on_disk = 0; on_disk < 2; on_disk++) {
        for (doomed = 0; allocations >= doomed; count++) {
            doomed++;
            cycle(argv[1], on_disk ? argv[3] : NULL);
        }
    }
    REQUIRE(count_resources() == resources);
    printf("%d\n", count);
    return EXIT_SUCCESS;
}
