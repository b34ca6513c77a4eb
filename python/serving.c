/* A model's batchers and result caches, as capsules. Each holds what it refers to. */
#include "python/native.h"

#define CACHE "nnc.cache"
#define BATCHER "nnc.batcher"

nnc_result_cache *cache_in(PyObject *capsule)
{
    return PyCapsule_IsValid(capsule, CACHE) ? PyCapsule_GetPointer(capsule, CACHE) : NULL;
}

nnc_batcher *batcher_in(PyObject *capsule)
{
    return PyCapsule_IsValid(capsule, BATCHER) ? PyCapsule_GetPointer(capsule, BATCHER) : NULL;
}

static void free_capsule(PyObject *capsule)
{
    nnc_batcher_free(batcher_in(capsule));
    nnc_result_cache_free(cache_in(capsule));
    Py_DECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *capsule_of(void *pointer, const char *name, PyObject *held)
{
    PyObject *capsule = PyCapsule_New(pointer, name, free_capsule);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(held));
    return capsule;
}

PyObject *model_cache(PyObject *model, PyObject *arguments)
{
    long long bytes, disk_bytes;
    const char *folder;
    if (!PyArg_ParseTuple(arguments, "LyL", &bytes, &folder, &disk_bytes))
        return NULL;
    nnc_result_cache_options options = {sizeof options, bytes, *folder ? folder : NULL, disk_bytes};
    nnc_result_cache *cache;
    if (nnc_result_cache_create(((Model *)model)->model, &options, &cache) != NNC_OK)
        return raise_last_error();
    PyObject *capsule = capsule_of(cache, CACHE, model);
    if (!capsule)
        nnc_result_cache_free(cache);
    return capsule;
}

PyObject *model_batcher(PyObject *model, PyObject *arguments)
{
    long long rows, delay_us, queue;
    unsigned long long seed;
    PyObject *cache;
    if (!PyArg_ParseTuple(arguments, "LLLKO", &rows, &delay_us, &queue, &seed, &cache))
        return NULL;
    nnc_context_options context = {.size = sizeof context, .seed = seed, .pool = ((Model *)model)->pool};
    nnc_batcher_options options = {sizeof options, rows, delay_us, queue, &context, cache_in(cache)};
    nnc_batcher *batcher;
    if (nnc_batcher_create(((Model *)model)->model, &options, &batcher) != NNC_OK)
        return raise_last_error();
    PyObject *capsule = capsule_of(batcher, BATCHER, options.cache ? cache : model);
    if (!capsule)
        nnc_batcher_free(batcher);
    return capsule;
}

PyObject *count_named(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *server;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "Os", &server, &name))
        return NULL;
    return PyLong_FromLongLong(batcher_in(server) ? nnc_batcher_count(batcher_in(server), name)
                                                  : nnc_result_cache_count(cache_in(server), name));
}
