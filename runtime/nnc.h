/* The nnc runtime: loads a compiled model and runs it.
 *
 * Nothing here exits, aborts or prints. A function that can fail returns a status, and nnc_last_error says
 * more. Each structure of options starts with its own size, so that it can grow: zero it, set `size` to its
 * sizeof, and fill in what you need. NULL stands for all the defaults. */
#ifndef NNC_H
#define NNC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define NNC_API __attribute__((visibility("default")))
#else
#define NNC_API
#endif

typedef enum {
    NNC_OK = 0,
    NNC_ERROR_ARGUMENT = 1, /* a wrong argument or input, such as an index out of range */
    NNC_ERROR_MEMORY = 2,
    NNC_ERROR_ARTIFACT = 3, /* the file is unreadable, not an artifact, damaged, or of a newer format */
    NNC_ERROR_DEVICE = 4,   /* this machine cannot run the artifact, or its GPU has failed */
    NNC_ERROR_CAPACITY = 5, /* an output buffer is too short; every output's shape has been filled in */
    NNC_ERROR_BUSY = 6      /* a batcher's queue is full: try again later */
} nnc_status;

/* The message of this thread's latest failure. Valid until its next one. */
NNC_API const char *nnc_last_error(void);

/* The runtime's version, such as "0.1.0". */
NNC_API const char *nnc_version(void);

/* ---- Tensors ---- */

/* ONNX's numbers. Types narrower than a byte are packed, the first element in the lowest bits. */
typedef enum {
    NNC_FLOAT32 = 1,
    NNC_UINT8 = 2,
    NNC_INT8 = 3,
    NNC_UINT16 = 4,
    NNC_INT16 = 5,
    NNC_INT32 = 6,
    NNC_INT64 = 7,
    NNC_BOOL = 9,
    NNC_FLOAT16 = 10,
    NNC_FLOAT64 = 11,
    NNC_UINT32 = 12,
    NNC_UINT64 = 13,
    NNC_BFLOAT16 = 16,
    NNC_FLOAT8_E4M3FN = 17,
    NNC_FLOAT8_E4M3FNUZ = 18,
    NNC_FLOAT8_E5M2 = 19,
    NNC_FLOAT8_E5M2FNUZ = 20,
    NNC_UINT4 = 21,
    NNC_INT4 = 22,
    NNC_FLOAT4_E2M1FN = 23,
    NNC_FLOAT8_E8M0FNU = 24,
    NNC_UINT2 = 25,
    NNC_INT2 = 26
} nnc_dtype;

/* CUDA means the GPU that the model was loaded on. Such a model takes tensors on either device. */
typedef enum { NNC_DEVICE_CPU = 0, NNC_DEVICE_CUDA = 1 } nnc_device;

#define NNC_MAX_RANK 16

/* Dense and row-major. `data` needs no more than its element's alignment. Start from a zeroed one. */
typedef struct {
    int32_t dtype; /* nnc_dtype */
    int32_t rank;
    int64_t shape[NNC_MAX_RANK];
    void *data;
    size_t capacity; /* of an output: the bytes of room at `data`, or 0 to use the context's memory */
    int32_t device;  /* nnc_device: where the data is, or is wanted */
    int32_t reserved[7];
} nnc_tensor;

/* NumPy's name for a type and its width, or NULL and 0 if there is no such type. */
NNC_API const char *nnc_dtype_name(int32_t dtype);
NNC_API int nnc_dtype_bits(int32_t dtype);

/* The size of a tensor's data, or -1 if its type or shape is invalid or the size overflows. */
NNC_API int64_t nnc_tensor_bytes(const nnc_tensor *tensor);

/* ---- Models ---- */

/* Immutable: share it between threads. All that it hands out lives as long as it does. */
typedef struct nnc_model nnc_model;

typedef struct {
    size_t size;
    int64_t device; /* the number of the GPU, for a CUDA artifact */
} nnc_load_options;

/* Checks and maps the file that is at `path` now. An artifact is a program: load only those you trust. */
NNC_API nnc_status nnc_model_load(const char *path, const nnc_load_options *options, nnc_model **model);

/* A model that `nnc compile --emit obj` has made part of this program. Its own header declares it. */
typedef struct nnc_linked_model nnc_linked_model;

NNC_API nnc_status nnc_model_load_linked(const nnc_linked_model *linked, const nnc_load_options *options,
                                         nnc_model **model);

/* Free a model's contexts first. Like every function that frees, this accepts NULL. */
NNC_API void nnc_model_free(nnc_model *model);

#define NNC_UNKNOWN (-1) /* a size that is not known in advance */

/* A dynamic size of the inputs. */
typedef struct {
    const char *name;
    int64_t min, max; /* inclusive */
    int64_t likely;   /* what the code was tuned for */
} nnc_dimension;

typedef struct {
    int64_t size;                   /* NNC_UNKNOWN if dynamic */
    const char *name;               /* empty if fixed */
    const nnc_dimension *dimension; /* what it equals, or NULL. Every dynamic input axis has one */
} nnc_axis;

/* An input, an output or a state. */
typedef struct {
    const char *name;
    int32_t dtype;
    int32_t rank;
    nnc_axis axes[NNC_MAX_RANK];
    int64_t max_bytes;   /* or NNC_UNKNOWN */
    int64_t index_limit; /* for an input that is used as an index, valid values are below this; else 0 */
} nnc_port;

/* In the order that nnc_run takes them. Past the last one the result is NULL. */
NNC_API const nnc_port *nnc_model_input(const nnc_model *model, size_t index);
NNC_API const nnc_port *nnc_model_output(const nnc_model *model, size_t index);
NNC_API size_t nnc_model_input_count(const nnc_model *model);
NNC_API size_t nnc_model_output_count(const nnc_model *model);

/* What `--state PAST=PRESENT` took out of the inputs and outputs. Each is described as its PAST was. */
NNC_API const nnc_port *nnc_model_state(const nnc_model *model, size_t index);
NNC_API size_t nnc_model_state_count(const nnc_model *model);

typedef struct {
    const char *key, *value;
} nnc_property;

typedef struct {
    const nnc_dimension *dimensions;
    size_t dimension_count;
    const nnc_property *metadata; /* the source model's own */
    size_t metadata_count;
    const nnc_property *build; /* how the artifact was made */
    size_t build_count;
    const char *const *constants; /* inputs of the source model that were compiled in */
    size_t constant_count;
    size_t kernel_count;
    int64_t weights_bytes;
    const char *cpu; /* the name of the code path in use */
    int32_t device;  /* nnc_device: where the model runs. The rest is zero for the CPU */
    int32_t gpu_number;
    const char *gpu;      /* its name */
    const char *gpu_code; /* such as "sm_90", or "compute_80" if the driver has compiled PTX */
} nnc_info;

NNC_API const nnc_info *nnc_model_info(const nnc_model *model);

/* The most workspace that a context with this many threads (0 for the default) can need, or NNC_UNKNOWN if
 * the model's shapes have no bounds. */
NNC_API int64_t nnc_model_workspace_bytes(const nnc_model *model, int threads);

/* ---- Threads ---- */

#define NNC_MAX_THREADS 1024

/* As many as the affinity mask and the cgroup's CPU quota allow. */
NNC_API int nnc_default_threads(void);

/* Threads for several contexts to share. One run has them at a time; others go on with their caller's thread
 * alone. `threads` counts the caller's, and 0 is the default. Free a pool's contexts before the pool. */
typedef struct nnc_pool nnc_pool;

NNC_API nnc_status nnc_pool_create(int threads, nnc_pool **pool);
NNC_API void nnc_pool_free(nnc_pool *pool);

/* ---- Contexts ---- */

/* Workspace, threads and state for running one model: one caller at a time. It stays usable after an
 * error. */
typedef struct nnc_context nnc_context;

#define NNC_WORKSPACE_ALIGNMENT 64

/* A CUDA model has no use for threads, and its workspace is device memory. */
typedef struct {
    size_t size;
    uint64_t seed;          /* for random operators */
    nnc_pool *pool;         /* use these threads rather than the context's own */
    void *workspace;        /* use this memory, aligned to NNC_WORKSPACE_ALIGNMENT, rather than allocate */
    size_t workspace_bytes; /* at least nnc_model_workspace_bytes */
    int64_t threads;        /* counting the caller's; 0 is the default. Leave it 0 when there is a `pool` */
} nnc_context_options;

NNC_API nnc_status nnc_context_create(const nnc_model *model, const nnc_context_options *options,
                                      nnc_context **context);
NNC_API void nnc_context_free(nnc_context *context);

/* Allocates all that any run can need, for a model with static or bounded shapes, and ends the life of
 * earlier outputs. After it a run on one thread makes no allocation, lock or system call, other
 * than those of a GPU's driver. */
NNC_API nnc_status nnc_context_prepare(nnc_context *context);

/* The workspace that the context's runs have needed so far. Outputs and states are not part of it. */
NNC_API int64_t nnc_context_workspace_bytes(const nnc_context *context);

/* CUDA's default stream, whose own handle is NULL. This is CU_STREAM_LEGACY, or cudaStreamLegacy. */
#define NNC_DEFAULT_STREAM ((void *)1)

typedef struct {
    size_t size;
    /* Supplies the memory of each output whose `capacity` is 0, once its type and shape are known, or NULL on
     * failure. It is called on the caller's thread, and what it returns stays the caller's to free. */
    void *(*allocate)(void *user, size_t index, const nnc_tensor *output);
    void *user;
    /* A CUstream or cudaStream_t of the GPU's primary context. With one, and only device tensors, the run is
     * enqueued: it gives the outputs' shapes and addresses, and their data follows in the stream's order. */
    void *stream;
} nnc_run_options;

/* Runs the model. Inputs are never written. An output with `capacity` 0 is owned by the context, stays valid
 * until the next run ends, and may be that run's input. Any other is written to its `data`, which must
 * overlap no input or other output. A run allocates nothing once the context has seen shapes as large. */
NNC_API nnc_status nnc_run(nnc_context *context, const nnc_tensor *inputs, size_t input_count,
                           nnc_tensor *outputs, size_t output_count, const nnc_run_options *options);

/* Waits for the context's enqueued runs, and reports the first that failed, unless another call that had to
 * wait has reported it. The outputs of that run, and of those enqueued after it, mean nothing. */
NNC_API nnc_status nnc_context_wait(nnc_context *context);

/* ---- State ----
 *
 * A state starts as zeros, with growing axes empty and other sizes taken from the first run. Each run that
 * succeeds replaces it with its PRESENT, unless that is empty. A run that fails leaves it as it was. */

/* Makes states and random numbers start again. The context keeps its memory. */
NNC_API nnc_status nnc_context_reset(nnc_context *context);

/* Copies a state out. With `capacity` 0 the copy is the context's, and stays valid until this is next called.
 * The dynamic axes of a state that has not started are 0. */
NNC_API nnc_status nnc_state_get(nnc_context *context, size_t index, nnc_tensor *tensor);

/* Copies a state in; an empty tensor makes it start again. The next run checks its dynamic sizes. */
NNC_API nnc_status nnc_state_set(nnc_context *context, size_t index, const nnc_tensor *tensor);

/* ---- Serving ----
 *
 * Any number of threads may call a result cache or a batcher at once. Tensors are in host memory. An output
 * with `capacity` 0 gets its memory from the options' `allocate`, or else from malloc, and the caller frees
 * it. What a failed call took from malloc is already freed. Free both before their model. */

/* Outputs, under a 128-bit hash of the artifact and the inputs. Those used longest ago go first. */
typedef struct nnc_result_cache nnc_result_cache;

typedef struct {
    size_t size;
    int64_t max_bytes;      /* in memory; the default is 256 MB */
    const char *folder;     /* also keep results here, where other processes and models may too; or NULL */
    int64_t max_disk_bytes; /* of that folder; the default is 1 GB */
} nnc_result_cache_options;

/* Refuses a model that is random or has state. */
NNC_API nnc_status nnc_result_cache_create(const nnc_model *model, const nnc_result_cache_options *options,
                                           nnc_result_cache **cache);
NNC_API void nnc_result_cache_free(nnc_result_cache *cache);

/* As nnc_run in a context of the cache's model, unless the result is known. */
NNC_API nnc_status nnc_result_cache_run(nnc_result_cache *cache, nnc_context *context,
                                        const nnc_tensor *inputs, size_t input_count, nnc_tensor *outputs,
                                        size_t output_count, const nnc_run_options *options);

/* "hits", "misses", and the "entries" and "bytes" in memory. An unknown name gives NNC_UNKNOWN. */
NNC_API int64_t nnc_result_cache_count(nnc_result_cache *cache, const char *name);

/* Joins concurrent requests along their first axis, runs them as one, and gives each caller its own rows. It
 * has no thread of its own: one of the callers runs the batch, and calls the others' `allocate`. */
typedef struct nnc_batcher nnc_batcher;

typedef struct {
    size_t size;
    int64_t max_batch;    /* rows in one run; the default is 32 */
    int64_t max_delay_us; /* that a request waits for company; the default is 1000; negative for none */
    int64_t max_queue;    /* requests that wait; the default is 1024. One more gets NNC_ERROR_BUSY */
    const nnc_context_options *context;
    nnc_result_cache *cache; /* of the same model, to be asked first; or NULL */
} nnc_batcher_options;

/* Refuses a model with state, or one in which some output's first axis is not the first input's. */
NNC_API nnc_status nnc_batcher_create(const nnc_model *model, const nnc_batcher_options *options,
                                      nnc_batcher **batcher);
NNC_API void nnc_batcher_free(nnc_batcher *batcher);

/* As nnc_run. A bad request fails alone. */
NNC_API nnc_status nnc_batcher_run(nnc_batcher *batcher, const nnc_tensor *inputs, size_t input_count,
                                   nnc_tensor *outputs, size_t output_count, const nnc_run_options *options);

/* "requests" that were run, the "batches" that they made, "refused" and "waiting" ones; and "rows_interact",
 * which is 1 once a request's result has been seen to depend on its company. From then on each runs alone. */
NNC_API int64_t nnc_batcher_count(nnc_batcher *batcher, const char *name);

#ifdef __cplusplus
}
#endif

#endif
