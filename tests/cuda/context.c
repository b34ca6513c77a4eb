/* All devices are alike. Each has its primary context and no other. */
#include "tests/cuda/context.h"

#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEVICES = 16, MAX_NESTING = 16 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static struct CUctx_st contexts[MAX_DEVICES];
static void *objects; /* a search tree of those that are live */

static _Thread_local CudaContext pushed[MAX_NESTING];
static _Thread_local int nesting;

int lock_driver(void)
{
    return pthread_mutex_lock(&mutex);
}

void unlock_driver(const int *lock)
{
    (void)lock;
    pthread_mutex_unlock(&mutex);
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}

/* ---- Devices ---- */

int device_architecture(void)
{
    return (int)setting("NNC_STAND_IN_ARCHITECTURE", 90);
}

int driver_version(void)
{
    return (int)setting("NNC_STAND_IN_DRIVER_VERSION", 13990);
}

static int device_count(void)
{
    int64_t count = setting("NNC_STAND_IN_DEVICES", 1);
    return count < MAX_DEVICES ? (int)count : MAX_DEVICES;
}

/* For one block, from the programming guide's table of compute capabilities. */
int max_shared_bytes(void)
{
    switch (device_architecture()) {
    case 75: return 64 << 10;
    case 80:
    case 87: return 163 << 10;
    case 90:
    case 100:
    case 103:
    case 110: return MOST_SHARED_BYTES;
    default: return 99 << 10;
    }
}

CudaResult cuInit(unsigned flags)
{
    LOCK();
    if (flags)
        return complain(CUDA_INVALID_VALUE, "cuInit: the flags must be 0");
    TRY((CudaResult)setting("NNC_STAND_IN_INIT_RESULT", device_count() ? CUDA_OK : CUDA_NO_DEVICE));
    started = true;
    return CUDA_OK;
}

/* NVRTC asks any driver that it finds for a private interface to its cache, and crashes if it cannot ask. */
CudaResult cuGetExportTable(const void **table, const void *name)
{
    (void)name;
    *table = NULL;
    return CUDA_NOT_FOUND;
}

CudaResult check_started(const char *call)
{
    return started ? CUDA_OK : complain(CUDA_NOT_INITIALIZED, "%s: cuInit has not succeeded", call);
}

static CudaResult check_device(CudaDevice device, const char *call)
{
    TRY(check_started(call));
    return device >= 0 && device < device_count() ? CUDA_OK : CUDA_INVALID_DEVICE;
}

CudaResult cuDriverGetVersion(int *version)
{
    *version = driver_version();
    return CUDA_OK;
}

CudaResult cuDeviceGetCount(int *count)
{
    LOCK();
    TRY(check_started(__func__));
    *count = device_count();
    return CUDA_OK;
}

CudaResult cuDeviceGet(CudaDevice *device, int number)
{
    LOCK();
    TRY(check_device(number, __func__));
    *device = number;
    return CUDA_OK;
}

CudaResult cuDeviceGetName(char *name, int room, CudaDevice device)
{
    LOCK();
    TRY(check_device(device, __func__));
    snprintf(name, (size_t)room, "Host stand-in for sm_%d", device_architecture());
    return CUDA_OK;
}

CudaResult cuDeviceGetAttribute(int *value, unsigned attribute, CudaDevice device)
{
    enum { MULTIPROCESSORS = 16 };
    LOCK();
    TRY(check_device(device, __func__));
    switch (attribute) {
    case CUDA_DEVICE_MAX_BLOCKS: *value = INT_MAX; break;
    case MULTIPROCESSORS: *value = 132; break;
    case CUDA_DEVICE_MAJOR: *value = device_architecture() / 10; break;
    case CUDA_DEVICE_MINOR: *value = device_architecture() % 10; break;
    case CUDA_DEVICE_MAX_SHARED_BYTES: *value = max_shared_bytes(); break;
    default: return complain(CUDA_INVALID_VALUE, "%s: attribute %u is not simulated", __func__, attribute);
    }
    return CUDA_OK;
}

/* ---- Contexts ---- */

CudaResult cuDevicePrimaryCtxRetain(CudaContext *context, CudaDevice device)
{
    LOCK();
    TRY(check_device(device, __func__));
    *context = &contexts[device];
    (*context)->device = device;
    (*context)->references++;
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRelease_v2(CudaDevice device)
{
    LOCK();
    if (device < 0 || device >= MAX_DEVICES || !contexts[device].references)
        return complain(CUDA_INVALID_CONTEXT, "%s: device %d's context is not retained", __func__, device);
    CudaContext context = &contexts[device];
    if (--context->references)
        return CUDA_OK;
    context->fault = CUDA_OK;
    /* The real driver would free them, but not in a process where something else holds the context. */
    if (context->allocated_bytes)
        complain(CUDA_OK, "%s: %lld bytes were not freed", __func__, (long long)context->allocated_bytes);
    return CUDA_OK;
}

CudaResult cuCtxPushCurrent_v2(CudaContext context)
{
    LOCK();
    if (context < contexts || context >= contexts + MAX_DEVICES || !context->references)
        return complain(CUDA_INVALID_CONTEXT, "%s: the context is not retained", __func__);
    if (nesting == MAX_NESTING)
        return complain(CUDA_INVALID_VALUE, "%s: contexts are pushed and never popped", __func__);
    pushed[nesting++] = context;
    return CUDA_OK;
}

CudaResult cuCtxPopCurrent_v2(CudaContext *context)
{
    LOCK();
    if (!nesting)
        return complain(CUDA_INVALID_CONTEXT, "%s: no context is current", __func__);
    nesting--;
    if (context)
        *context = pushed[nesting];
    return CUDA_OK;
}

CudaContext current_context(void)
{
    return nesting ? pushed[nesting - 1] : NULL;
}

CudaResult check_context(const char *call)
{
    TRY(check_started(call));
    if (!nesting || !current_context()->references)
        return complain(CUDA_INVALID_CONTEXT, "%s: no context is current", call);
    return CUDA_OK;
}

void forget_faults(void)
{
    for (int i = 0; i < MAX_DEVICES; i++)
        contexts[i].fault = CUDA_OK;
}

/* ---- Handles ---- */

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *new_object(Kind kind, size_t bytes)
{
    Object *object = allocate(bytes);
    *object = (Object){kind, current_context()};
    if (!tsearch(object, &objects, compare_addresses))
        abort();
    counters.live_objects++;
    return object;
}

void retire_object(void *object)
{
    tdelete(object, &objects, compare_addresses);
    counters.live_objects--;
}

CudaResult check_handle(const void *handle, Kind kind, const char *call)
{
    static const char *const names[] = {"module", "function", "stream",    "event",
                                        "graph",  "node",     "executable"};
    const Object *object = handle;
    if (!tfind(handle, &objects, compare_addresses) || object->kind != kind)
        return complain(CUDA_INVALID_HANDLE, "%s: the %s does not exist, or no longer", call, names[kind]);
    if (kind != EVENT && object->context != current_context())
        return complain(CUDA_INVALID_HANDLE, "%s: the %s is of another context", call, names[kind]);
    return CUDA_OK;
}
