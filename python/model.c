/* Model(path, threads, device): a loaded artifact, and the pool that its contexts share. */
#include "python/native.h"

/* Names need not be UTF-8, and must still be usable as keys. */
static PyObject *text_from(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

static PyObject *dtype_from(int32_t dtype)
{
    if (dtype >= NNC_BFLOAT16) {
        PyObject *teaches_numpy_the_name = PyImport_ImportModule("ml_dtypes");
        if (!teaches_numpy_the_name)
            return NULL;
        Py_DECREF(teaches_numpy_the_name);
    }
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *object = numpy ? PyObject_CallMethod(numpy, "dtype", "s", nnc_dtype_name(dtype)) : NULL;
    Py_XDECREF(numpy);
    return object;
}

static const nnc_port *port_at(const Model *self, Py_ssize_t index)
{
    if (index < self->input_count)
        return nnc_model_input(self->model, (size_t)index);
    index -= self->input_count;
    return index < self->output_count ? nnc_model_output(self->model, (size_t)index)
                                      : nnc_model_state(self->model, (size_t)(index - self->output_count));
}

static Py_ssize_t port_count(const Model *self)
{
    return self->input_count + self->output_count + self->state_count;
}

static bool load(Model *self, const char *path, int threads, int device)
{
    pthread_mutex_init(&self->spare.lock, NULL);
    nnc_load_options options = {sizeof options, device};
    PyThreadState *state = PyEval_SaveThread();
    bool loaded = nnc_pool_create(threads, &self->pool) == NNC_OK &&
                  nnc_model_load(path, &options, &self->model) == NNC_OK;
    PyEval_RestoreThread(state);
    if (!loaded)
        return raise_last_error();
    self->input_count = (Py_ssize_t)nnc_model_input_count(self->model);
    self->output_count = (Py_ssize_t)nnc_model_output_count(self->model);
    self->state_count = (Py_ssize_t)nnc_model_state_count(self->model);
    self->ports = PyMem_Calloc((size_t)port_count(self), sizeof(Port));
    if (!self->ports)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < port_count(self); i++) {
        self->ports[i].name = text_from(port_at(self, i)->name);
        self->ports[i].dtype = self->ports[i].name ? dtype_from(port_at(self, i)->dtype) : NULL;
        if (!self->ports[i].dtype)
            return false;
        PyUnicode_InternInPlace(&self->ports[i].name);
    }
    return true;
}

static PyObject *model_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    const char *path;
    int threads, device;
    if (!PyArg_ParseTuple(arguments, "yii", &path, &threads, &device))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !load((Model *)self, path, threads, device))
        Py_CLEAR(self);
    return self;
}

static void model_free(PyObject *object)
{
    Model *self = (Model *)object;
    for (Py_ssize_t i = 0; self->ports && i < port_count(self); i++) {
        Py_XDECREF(self->ports[i].name);
        Py_XDECREF(self->ports[i].dtype);
    }
    PyMem_Free(self->ports);
    free_device_spare(self);
    pthread_mutex_destroy(&self->spare.lock);
    nnc_pool_free(self->pool);
    nnc_model_free(self->model);
    free_object(object);
}

typedef PyObject *ItemMaker(const void *source, Py_ssize_t index);

static PyObject *list_from(const void *source, Py_ssize_t begin, Py_ssize_t end, ItemMaker *make)
{
    PyObject *list = PyList_New(end - begin);
    for (Py_ssize_t i = begin; list && i < end; i++) {
        PyObject *item = make(source, i);
        if (!item || PyList_SetItem(list, i - begin, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe_axis(const void *axes, Py_ssize_t index)
{
    const nnc_axis *axis = (const nnc_axis *)axes + index;
    if (axis->size != NNC_UNKNOWN)
        return PyLong_FromLongLong(axis->size);
    return *axis->name ? text_from(axis->name) : Py_NewRef(Py_None);
}

static PyObject *describe_port(const void *model, Py_ssize_t index)
{
    const Model *self = model;
    const nnc_port *port = port_at(self, index);
    return Py_BuildValue("OON", self->ports[index].name, self->ports[index].dtype,
                         list_from(port->axes, 0, port->rank, describe_axis));
}

static PyObject *describe_property(const void *properties, Py_ssize_t index)
{
    const nnc_property *property = (const nnc_property *)properties + index;
    return Py_BuildValue("NN", text_from(property->key), text_from(property->value));
}

static PyObject *describe_constant(const void *names, Py_ssize_t index)
{
    return text_from(((const char *const *)names)[index]);
}

static PyObject *model_describe(PyObject *object, PyObject *unused)
{
    (void)unused;
    const Model *self = (Model *)object;
    const nnc_info *info = nnc_model_info(self->model);
    return Py_BuildValue(
        "NNNNN", list_from(self, 0, self->input_count, describe_port),
        list_from(self, self->input_count, self->input_count + self->output_count, describe_port),
        list_from(self, self->input_count + self->output_count, port_count(self), describe_port),
        list_from(info->metadata, 0, (Py_ssize_t)info->metadata_count, describe_property),
        list_from((const void *)info->constants, 0, (Py_ssize_t)info->constant_count, describe_constant));
}

static PyObject *model_build(PyObject *object, PyObject *unused)
{
    (void)unused;
    const nnc_info *info = nnc_model_info(((Model *)object)->model);
    return Py_BuildValue("NN", list_from(info->build, 0, (Py_ssize_t)info->build_count, describe_property),
                         text_from(info->cpu));
}

static PyObject *model_gpu(PyObject *object, PyObject *unused)
{
    (void)unused;
    const nnc_info *info = nnc_model_info(((Model *)object)->model);
    return info->gpu ? text_from(info->gpu) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"gpu", model_gpu, METH_NOARGS, "Returns the GPU's name, or None if the model runs on the CPU."},
    {"build", model_build, METH_NOARGS, "Returns how the artifact was made, and the code path in use."},
    {"cache", model_cache, METH_VARARGS, "Returns a new result cache."},
    {"batcher", model_batcher, METH_VARARGS, "Returns a new batcher."},
    {"describe", model_describe, METH_NOARGS, "Returns the inputs, outputs, states, metadata and constants."},
    {0},
};

PyType_Spec model_spec = {
    .name = "nnc._native.Model",
    .basicsize = sizeof(Model),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots =
        (PyType_Slot[]){{Py_tp_new, model_new}, {Py_tp_dealloc, model_free}, {Py_tp_methods, methods}, {0}},
};
