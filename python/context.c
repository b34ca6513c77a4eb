/* Context(model, seed): runs a model on arrays that are exactly what it takes. */
#include "python/dlpack.h"

/* What a run holds for one input or output. */
typedef struct {
    Py_buffer view;    /* of an input */
    void *memory;      /* to free: a packed input, or an output that is not yet an array */
    PyObject *capsule; /* of an input on the GPU */
    DeviceBlock block; /* of an output on the GPU that is not yet an array */
} Slot;

typedef struct {
    PyObject base;
    Model *model;
    nnc_context *context;
    nnc_tensor *tensors; /* like `slots`, one for each input and output */
    Slot *slots;
    void *stream; /* of the current run, or NULL */
    bool running;
} Context;

static bool set_up(Context *self, Model *model, uint64_t seed)
{
    self->model = (Model *)Py_NewRef(&model->base);
    self->tensors = PyMem_Calloc((size_t)(model->input_count + model->output_count), sizeof(nnc_tensor));
    self->slots = PyMem_Calloc((size_t)(model->input_count + model->output_count), sizeof(Slot));
    if (!self->tensors || !self->slots)
        return PyErr_NoMemory();
    nnc_context_options options = {.size = sizeof options, .seed = seed, .pool = model->pool};
    return nnc_context_create(model->model, &options, &self->context) == NNC_OK || raise_last_error();
}

static PyObject *context_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    PyObject *model;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O!K", globals.model_type, &model, &seed))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !set_up((Context *)self, (Model *)model, seed))
        Py_CLEAR(self);
    return self;
}

static void context_free(PyObject *object)
{
    Context *self = (Context *)object;
    nnc_context_free(self->context);
    PyMem_Free(self->tensors);
    PyMem_Free(self->slots);
    Py_DECREF(&self->model->base);
    free_object(object);
}

/* Takes hold of a dense, aligned array of the very type. The format is not asked for, since the buffer
 * protocol has none for the types of ml_dtypes. */
static bool view_array(PyObject *array, PyObject *dtype, Py_buffer *view)
{
    if (!array || Py_TYPE(array) != (PyTypeObject *)globals.ndarray)
        return false;
    PyObject *actual = PyObject_GetAttr(array, globals.dtype_attribute);
    /* Usually the same object, but an array that was unpickled has a dtype of its own. */
    bool same = actual && PyObject_RichCompareBool(actual, dtype, Py_EQ) == 1;
    Py_XDECREF(actual);
    if (!same || PyObject_GetBuffer(array, view, PyBUF_ND) != 0) {
        PyErr_Clear();
        return false;
    }
    return view->ndim <= NNC_MAX_RANK &&
           (view->len == 0 || (uintptr_t)view->buf % (size_t)view->itemsize == 0);
}

static void describe_view(const Py_buffer *view, const nnc_port *port, nnc_tensor *tensor)
{
    tensor->dtype = port->dtype;
    tensor->rank = view->ndim;
    for (int axis = 0; axis < view->ndim; axis++)
        tensor->shape[axis] = view->shape[axis];
    tensor->data = view->buf;
    tensor->device = NNC_DEVICE_CPU;
}

static bool take_input(Context *self, Py_ssize_t index, PyObject *value)
{
    const Model *model = self->model;
    Slot *slot = &self->slots[index];
    if (value && PyCapsule_CheckExact(value)) {
        slot->capsule = Py_NewRef(value);
        return read_capsule(value, "input", &model->ports[index], &self->tensors[index]);
    }
    if (!view_array(value, model->ports[index].dtype, &slot->view))
        return false;
    describe_view(&slot->view, nnc_model_input(model->model, (size_t)index), &self->tensors[index]);
    return true;
}

/* Returns whether every input is there and fits as it is. Only a bad capsule raises an exception. */
static bool take_inputs(Context *self, PyObject *feed)
{
    const Model *model = self->model;
    if (!PyDict_CheckExact(feed) || PyDict_Size(feed) != model->input_count)
        return false;
    for (Py_ssize_t i = 0; i < model->input_count; i++)
        if (!take_input(self, i, PyDict_GetItem(feed, model->ports[i].name)))
            return false;
    return true;
}

static bool pack_inputs(Context *self)
{
    for (Py_ssize_t i = 0; i < self->model->input_count; i++) {
        if (nnc_dtype_bits(self->tensors[i].dtype) >= 8 || self->slots[i].capsule)
            continue;
        self->tensors[i].data = self->slots[i].memory = packed_copy(&self->tensors[i]);
        if (!self->slots[i].memory)
            return false;
    }
    return true;
}

/* Called without the GIL. */
static void *allocate_output(void *context, size_t index, const nnc_tensor *output)
{
    Context *self = context;
    Slot *slot = &self->slots[(size_t)self->model->input_count + index];
    if (output->device == NNC_DEVICE_CPU)
        return slot->memory = take_memory(unpacked_bytes(output));
    void *stream = self->stream ? self->stream : NNC_DEFAULT_STREAM; /* which the context's own follows */
    if (!take_device_block(self->model, (size_t)nnc_tensor_bytes(output), stream, &slot->block))
        return NULL;
    if (self->stream)
        note_user(&slot->block, stream);
    return slot->block.memory.data;
}

static PyObject *give_output(Context *self, Py_ssize_t port)
{
    Model *model = self->model;
    Slot *slot = &self->slots[port];
    void *memory = slot->memory;
    slot->memory = NULL;
    if (memory)
        return array_from(&self->tensors[port], model->ports[port].dtype, memory);
    if (!self->stream)
        slot->block.user = NULL;
    else if (nnc_allocation_mark(model->model, &slot->block.memory, self->stream) != NNC_OK)
        return raise_last_error();
    return device_array_from(model, &self->tensors[port], model->ports[port].dtype, &slot->block);
}

static PyObject *give_outputs(Context *self)
{
    const Model *model = self->model;
    PyObject *list = PyList_New(model->output_count);
    for (Py_ssize_t i = 0; list && i < model->output_count; i++) {
        PyObject *array = give_output(self, model->input_count + i);
        if (!array || PyList_SetItem(list, i, array) != 0)
            Py_CLEAR(list);
    }
    return list;
}

/* `server` is a batcher, a cache, or neither. */
static PyObject *run_inputs(Context *self, nnc_device wanted, PyObject *server)
{
    if (!pack_inputs(self))
        return PyErr_Format(globals.error, "out of memory");
    size_t inputs = (size_t)self->model->input_count, outputs = (size_t)self->model->output_count;
    for (size_t i = 0; i < outputs; i++)
        self->tensors[inputs + i].device = wanted;
    nnc_run_options options = {sizeof options, allocate_output, self, self->stream};
    nnc_tensor *given = self->tensors, *results = given + inputs;
    nnc_batcher *batcher = server ? batcher_in(server) : NULL;
    nnc_result_cache *cache = server ? cache_in(server) : NULL;
    PyThreadState *state = PyEval_SaveThread();
    nnc_status status =
        batcher ? nnc_batcher_run(batcher, given, inputs, results, outputs, &options)
        : cache ? nnc_result_cache_run(cache, self->context, given, inputs, results, outputs, &options)
                : nnc_run(self->context, given, inputs, results, outputs, &options);
    PyEval_RestoreThread(state);
    if (status != NNC_OK)
        return raise_last_error_as(status == NNC_ERROR_BUSY ? globals.busy_error : globals.error);
    return give_outputs(self);
}

static bool is_idle(const Context *self)
{
    return !self->running ||
           PyErr_Format(globals.error, "the context is running on another thread: give each its own");
}

static void clear_slot(Model *model, Slot *slot)
{
    PyBuffer_Release(&slot->view);
    free(slot->memory);
    slot->memory = NULL;
    Py_CLEAR(slot->capsule);
    if (slot->block.memory.data)
        give_back_device_block(model, &slot->block);
}

static PyObject *run(Context *self, PyObject *feed, nnc_device wanted, void *stream, PyObject *server)
{
    if (!is_idle(self))
        return NULL;
    self->running = true;
    self->stream = stream;
    PyObject *result = take_inputs(self, feed) ? run_inputs(self, wanted, server)
                       : PyErr_Occurred()      ? NULL
                                               : Py_NewRef(Py_NotImplemented);
    for (Py_ssize_t i = 0; i < self->model->input_count + self->model->output_count; i++)
        clear_slot(self->model, &self->slots[i]);
    self->running = false;
    return result;
}

static PyObject *context_run(PyObject *object, PyObject *feed)
{
    return run((Context *)object, feed, NNC_DEVICE_CPU, NULL, NULL);
}

static PyObject *context_serve(PyObject *object, PyObject *arguments)
{
    PyObject *feed, *server;
    return PyArg_ParseTuple(arguments, "OO", &feed, &server)
               ? run((Context *)object, feed, NNC_DEVICE_CPU, NULL, server)
               : NULL;
}

static PyObject *context_run_on_gpu(PyObject *object, PyObject *arguments)
{
    PyObject *feed;
    int on_device;
    unsigned long long stream;
    if (!PyArg_ParseTuple(arguments, "OpK", &feed, &on_device, &stream))
        return NULL;
    return run((Context *)object, feed, on_device ? NNC_DEVICE_CUDA : NNC_DEVICE_CPU,
               (void *)(uintptr_t)stream, NULL);
}

static PyObject *context_wait(PyObject *object, PyObject *unused)
{
    (void)unused;
    Context *self = (Context *)object;
    if (!is_idle(self))
        return NULL;
    self->running = true;
    PyThreadState *state = PyEval_SaveThread();
    nnc_status status = nnc_context_wait(self->context);
    PyEval_RestoreThread(state);
    self->running = false;
    return status == NNC_OK ? Py_NewRef(Py_None) : raise_last_error();
}

static PyObject *context_reset(PyObject *object, PyObject *unused)
{
    (void)unused;
    Context *self = (Context *)object;
    if (!is_idle(self))
        return NULL;
    return nnc_context_reset(self->context) == NNC_OK ? Py_NewRef(Py_None) : raise_last_error();
}

/* A state that can be reached now, or NULL with an exception. */
static const Port *state_port(const Context *self, Py_ssize_t index)
{
    const Model *model = self->model;
    if (index < 0 || index >= model->state_count) {
        PyErr_Format(globals.error, "there is no state %zd", index);
        return NULL;
    }
    return is_idle(self) ? &model->ports[model->input_count + model->output_count + index] : NULL;
}

static PyObject *context_get_state(PyObject *object, PyObject *arguments)
{
    Context *self = (Context *)object;
    Py_ssize_t index;
    const Port *port = PyArg_ParseTuple(arguments, "n", &index) ? state_port(self, index) : NULL;
    if (!port)
        return NULL;
    nnc_tensor tensor = {0};
    if (nnc_state_get(self->context, (size_t)index, &tensor) != NNC_OK)
        return raise_last_error();
    void *copy = take_memory(unpacked_bytes(&tensor));
    if (!copy)
        return PyErr_Format(globals.error, "out of memory");
    return array_from(&tensor, port->dtype, memcpy(copy, tensor.data, (size_t)nnc_tensor_bytes(&tensor)));
}

static PyObject *set_state(Context *self, size_t index, const Py_buffer *view)
{
    nnc_tensor tensor = {0};
    describe_view(view, nnc_model_state(self->model->model, index), &tensor);
    void *packed = NULL;
    if (nnc_dtype_bits(tensor.dtype) < 8) {
        tensor.data = packed = packed_copy(&tensor);
        if (!packed)
            return PyErr_Format(globals.error, "out of memory");
    }
    nnc_status status = nnc_state_set(self->context, index, &tensor);
    free(packed);
    return status == NNC_OK ? Py_NewRef(Py_None) : raise_last_error();
}

static PyObject *set_state_from_gpu(Context *self, size_t index, const Port *port, PyObject *capsule)
{
    nnc_tensor tensor = {0};
    if (!read_capsule(capsule, "state", port, &tensor))
        return NULL;
    return nnc_state_set(self->context, index, &tensor) == NNC_OK ? Py_NewRef(Py_None) : raise_last_error();
}

static PyObject *context_set_state(PyObject *object, PyObject *arguments)
{
    Context *self = (Context *)object;
    Py_ssize_t index;
    PyObject *array;
    const Port *port = PyArg_ParseTuple(arguments, "nO", &index, &array) ? state_port(self, index) : NULL;
    if (!port)
        return NULL;
    if (PyCapsule_CheckExact(array))
        return set_state_from_gpu(self, (size_t)index, port, array);
    Py_buffer view = {0};
    PyObject *result = view_array(array, port->dtype, &view)
                           ? set_state(self, (size_t)index, &view)
                           : PyErr_Format(globals.error, "a state must be a dense array of its own type");
    PyBuffer_Release(&view);
    return result;
}

static PyMethodDef methods[] = {
    {"run", context_run, METH_O, "Returns all outputs, or NotImplemented if the feed needs converting."},
    {"serve", context_serve, METH_VARARGS, "As run, through a batcher or a cache."},
    {"run_on_gpu", context_run_on_gpu, METH_VARARGS, "As run, with the outputs' place and a stream or 0."},
    {"wait", context_wait, METH_NOARGS, "Waits for enqueued runs."},
    {"reset", context_reset, METH_NOARGS, "Makes states and random numbers start again."},
    {"get_state", context_get_state, METH_VARARGS, "Returns a copy of the state with this index."},
    {"set_state", context_set_state, METH_VARARGS, "Copies an array into the state with this index."},
    {0},
};

PyType_Spec context_spec = {
    .name = "nnc._native.Context",
    .basicsize = sizeof(Context),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, context_new}, {Py_tp_dealloc, context_free}, {Py_tp_methods, methods}, {0}},
};
