/* The module and its types. */
#include "python/native.h"

Globals globals;

PyObject *raise_last_error(void)
{
    return raise_last_error_as(globals.error);
}

PyObject *raise_last_error_as(PyObject *type)
{
    const char *text = nnc_last_error();
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
    if (message)
        PyErr_SetObject(type, message);
    Py_XDECREF(message);
    return NULL;
}

void free_object(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

/* Returns the type, which the module owns. */
static PyObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    int failed = !type || PyModule_AddType(module, (PyTypeObject *)type);
    Py_XDECREF(type);
    return failed ? NULL : type;
}

static bool populate(PyObject *module)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    globals.ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    if (!globals.ndarray)
        return false;
    globals.dtype_attribute = PyUnicode_InternFromString("dtype");
    globals.error = PyErr_NewExceptionWithDoc("nnc.Error", "Any failure of nnc.", NULL, NULL);
    globals.busy_error =
        PyErr_NewExceptionWithDoc("nnc.Busy", "A batcher's queue is full.", globals.error, NULL);
    globals.model_type = add_type(module, &model_spec);
    globals.memory_type = add_type(module, &memory_spec);
    globals.device_array_type = add_type(module, &device_array_spec);
    return globals.dtype_attribute && globals.device_array_type && globals.model_type &&
           globals.memory_type && add_type(module, &context_spec) &&
           PyModule_AddObjectRef(module, "Error", globals.error) == 0 &&
           PyModule_AddObjectRef(module, "Busy", globals.busy_error) == 0 &&
           PyModule_AddStringConstant(module, "version", nnc_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyMethodDef functions[] = {
        {"count", count_named, METH_VARARGS, "Returns a count of a batcher or a cache."}, {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "nnc._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !populate(module))
        Py_CLEAR(module);
    return module;
}
