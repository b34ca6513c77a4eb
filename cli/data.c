#include "cli/data.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/model.h"
#include "cli/npy.h"
#include "frontend/frontend.h"

static bool has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

/* A TensorProto has no magic number, so it is what remains. */
static Arrays read_file(const char *path)
{
    Blob *file = blob_map(path);
    Arrays arrays = {0};
    if (is_npz(file) || is_npy(file) || has_suffix(path, ".npz") || has_suffix(path, ".npy")) {
        const char *outer = set_failure_context(printable(path));
        if (is_npy(file) || (!is_npz(file) && has_suffix(path, ".npy")))
            PUSH(arrays, npy_parse("", file));
        else
            arrays = npz_parse(file);
        set_failure_context(outer);
    } else {
        const char *name;
        Tensor tensor = read_onnx_tensor(path, &name);
        PUSH(arrays, array_from_compiler(name, tensor));
    }
    blob_release(file);
    return arrays;
}

/* The file's only array, or the one that has the name. */
static Array read_one(const char *path, const char *name)
{
    Arrays arrays = read_file(path);
    const Array *found = arrays.count == 1 ? arrays.at : array_named(arrays, name);
    if (!found)
        fail("%s holds %d arrays, where one is wanted", printable(path), arrays.count);
    return *found;
}

Tensor read_constant(const char *path)
{
    Array array = read_one(path, "");
    if (array.dtype == NO_TYPE)
        fail("%s does not say what type its numbers are: save them as a TensorProto", printable(path));
    return array_for_compiler(&array);
}

const char *missing_inputs(const nnc_model *model, Arrays given)
{
    Text names = {0};
    const nnc_port *port;
    for (size_t i = 0; (port = nnc_model_input(model, i)); i++)
        if (!array_named(given, port->name))
            text_print(&names, "%s'%s'", names.size ? ", " : "", printable(port->name));
    return text_string(&names);
}

static bool is_compiled_in(const nnc_model *model, const char *name)
{
    const nnc_info *info = nnc_model_info(model);
    for (size_t i = 0; i < info->constant_count; i++)
        if (strcmp(info->constants[i], name) == 0)
            return true;
    return false;
}

static bool is_known(const nnc_model *model, const char *name)
{
    return input_named(model, name) || is_compiled_in(model, name);
}

static _Noreturn void no_such_input(const nnc_model *model, const char *name)
{
    const char *names = missing_inputs(model, (Arrays){0});
    if (is_compiled_in(model, name))
        fail("'%s' is a constant that was compiled into the model, and cannot be fed", printable(name));
    if (!*names)
        fail("the model has no inputs");
    if (!*name)
        fail("say which input it is, as --input NAME=FILE; the model's inputs are %s", names);
    fail("the model has no input '%s'; its inputs are %s", printable(name), names);
}

static void add_input(const nnc_model *model, const char *path, const char *name, Array array, Arrays *inputs)
{
    const char *outer = set_failure_context(printable(path));
    const nnc_port *port = input_named(model, name);
    if (!port)
        no_such_input(model, name);
    if (array_named(*inputs, name))
        fail("input '%s' is given twice", printable(name));
    array.name = port->name;
    PUSH(*inputs, array_convert(array, (DType)port->dtype));
    set_failure_context(outer);
}

/* Tensors go by their names where the model knows them, and otherwise by their numbers. */
static void read_folder(const nnc_model *model, const char *folder, Arrays *inputs)
{
    size_t count = 0;
    for (const char *path; access(path = format("%s/input_%zu.pb", folder, count), F_OK) == 0; count++) {
        Array array = read_one(path, "");
        const nnc_port *port = is_known(model, array.name) ? NULL : nnc_model_input(model, count);
        add_input(model, path, port ? port->name : array.name, array, inputs);
    }
    if (count == 0 && nnc_model_input_count(model) > 0)
        fail("%s is not a test_data_set folder: it has no input_0.pb", printable(folder));
}

static void read_unnamed(const nnc_model *model, const char *path, Arrays *inputs)
{
    Arrays arrays = read_file(path);
    bool alone = arrays.count == 1 && nnc_model_input_count(model) == 1;
    EACH (array, arrays) {
        const char *name =
            alone && !is_known(model, array.name) ? nnc_model_input(model, 0)->name : array.name;
        add_input(model, path, name, array, inputs);
    }
}

/* Names and paths may both hold '=', so this splits at the last one whose left side is a known name. */
static const char *name_in(const nnc_model *model, const char *argument)
{
    char *name = format("%s", argument);
    for (char *equals; (equals = strrchr(name, '='));) {
        *equals = '\0';
        if (is_known(model, name))
            return name;
    }
    return NULL;
}

static void read_argument(const nnc_model *model, const char *argument, Arrays *inputs)
{
    const char *name = name_in(model, argument), *equals = strrchr(argument, '=');
    struct stat status;
    bool exists = stat(argument, &status) == 0;
    if (name) {
        const char *path = argument + strlen(name) + 1;
        add_input(model, path, name, read_one(path, name), inputs);
    } else if (exists && S_ISDIR(status.st_mode)) {
        read_folder(model, argument, inputs);
    } else if (exists || !equals) {
        read_unnamed(model, argument, inputs);
    } else {
        no_such_input(model, format("%.*s", (int)(equals - argument), argument));
    }
}

Arrays read_inputs(const nnc_model *model, Strings arguments)
{
    Arrays inputs = {0};
    EACH (argument, arguments)
        read_argument(model, argument, &inputs);
    return inputs;
}
