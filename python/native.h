/* nnc._native: the runtime for Python, through the stable ABI and without NumPy's headers. It has only the
 * path that must be fast. Whatever needs converting or explaining is left to nnc/_model.py. */
#ifndef NNC_PYTHON_NATIVE_H
#define NNC_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/allocation.h"

/* Set once, when the module is imported. */
typedef struct {
    PyObject *error, *busy_error, *model_type, *memory_type, *device_array_type, *ndarray;
    PyObject *dtype_attribute;
} Globals;

extern Globals globals;

/* Python's view of an input, an output or a state. */
typedef struct {
    PyObject *name, *dtype;
} Port;

/* As DLPack numbers them. */
#define PER_THREAD_STREAM ((void *)2)
#define UNKNOWN_STREAM ((void *)-1)

typedef struct {
    Allocation memory;
    void *user; /* the only stream that may be using it, or NULL for none, or UNKNOWN_STREAM */
} DeviceBlock;

enum { MOST_DEVICE_BLOCKS = 256 };

typedef struct {
    pthread_mutex_t lock;
    DeviceBlock blocks[MOST_DEVICE_BLOCKS]; /* oldest first */
    int count;
    int64_t bytes;
} DeviceSpare;

typedef struct {
    PyObject base;
    nnc_model *model;
    nnc_pool *pool;
    Py_ssize_t input_count, output_count, state_count;
    Port *ports; /* the inputs, then the outputs, then the states */
    DeviceSpare spare;
} Model;

extern PyType_Spec model_spec, context_spec, memory_spec, device_array_spec;

/* These raise the runtime's last error, and return NULL. */
PyObject *raise_last_error(void);
PyObject *raise_last_error_as(PyObject *type);

/* Frees an instance of one of the types above. */
void free_object(PyObject *object);

/* Takes over `data`, which is from take_memory for its unpacked bytes, and makes an array of it. */
PyObject *array_from(const nnc_tensor *tensor, PyObject *dtype, void *data);

/* Takes over the block, and makes a DeviceArray of it. */
PyObject *device_array_from(Model *model, const nnc_tensor *tensor, PyObject *dtype, DeviceBlock *block);

PyObject *shape_of(const nnc_tensor *tensor);

/* The bytes of a tensor in NumPy, where an element takes at least one. */
size_t unpacked_bytes(const nnc_tensor *tensor);

/* Returns the data of a type narrower than a byte as the runtime takes it, from malloc. */
void *packed_copy(const nnc_tensor *tensor);

/* serving.c. The first two return NULL if the object is no such capsule. */
nnc_result_cache *cache_in(PyObject *capsule);
nnc_batcher *batcher_in(PyObject *capsule);
PyObject *model_cache(PyObject *model, PyObject *arguments);
PyObject *model_batcher(PyObject *model, PyObject *arguments);
PyObject *count_named(PyObject *module, PyObject *arguments);

/* spare.c. These need no GIL. What is taken may also be given to `free`. */
void *take_memory(size_t bytes);
void give_back_memory(void *data, size_t bytes);

/* Rounded up by at most an eighth, so that an output which grows from run to run mostly fits the last
 * block. */
size_t capacity_for(size_t bytes);

/* device_spare.c. These need no GIL. What is taken is fit for later work on `stream`. Giving back empties the
 * block, and accepts an empty one. */
bool take_device_block(Model *model, size_t bytes, void *stream, DeviceBlock *block);
void note_user(DeviceBlock *block, void *stream);
void give_back_device_block(Model *model, DeviceBlock *block);
void free_device_spare(Model *model);

#endif
