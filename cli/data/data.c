#include "cli/data/data.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/data/npy.h"
#include "frontend/frontend.h"
#include "support/spelling.h"

typedef struct {
    const Signature *signature;
    bool in_place;
    Arrays inputs;
} Reader;

static bool has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

bool has_data_suffix(const char *path)
{
    return has_suffix(path, ".npy") || has_suffix(path, ".npz") || has_suffix(path, ".pb");
}

bool is_test_data_set(const char *path)
{
    return access(format("%s/input_0.pb", path), F_OK) == 0;
}

/* A TensorProto has no magic number, so it is what remains. */
static Arrays read_file(const char *path, bool in_place)
{
    Blob *file = blob_map(path);
    Arrays arrays = {0};
    if (is_npz(file) || is_npy(file) || has_suffix(path, ".npz") || has_suffix(path, ".npy")) {
        const char *outer = set_failure_context(printable(path));
        if (is_npy(file) || (!is_npz(file) && has_suffix(path, ".npy")))
            PUSH(arrays, in_place ? npy_map("", file) : npy_parse("", file));
        else
            arrays = in_place ? npz_map(file) : npz_parse(file);
        set_failure_context(outer);
    } else {
        const char *name;
        Tensor tensor = read_onnx_tensor(path, &name);
        PUSH(arrays, array_from_compiler(name, tensor));
        blob_release(tensor.data);
    }
    EACH (array, arrays)
        if (array.storage == file)
            return arrays;
    blob_release(file);
    return arrays;
}

Arrays read_arrays(const char *path)
{
    return read_file(path, false);
}

/* The file's only array, or the one that has the name. */
static Array read_one(const char *path, const char *name, bool in_place)
{
    Arrays arrays = read_file(path, in_place);
    const Array *found = arrays.count == 1 ? arrays.at : array_named(arrays, name);
    if (!found)
        fail("%s holds %d arrays, where one is wanted", printable(path), arrays.count);
    EACH (array, arrays)
        if (array.storage != found->storage)
            blob_release(array.storage);
    return *found;
}

Tensor read_constant(const char *path)
{
    Array array = read_one(path, "", false);
    if (array.dtype == NO_TYPE)
        fail("%s does not say what type its numbers are: save them as a TensorProto", printable(path));
    return array_for_compiler(&array);
}

static bool is_compiled_in(const Signature *signature, const char *name)
{
    EACH (constant, signature->constants)
        if (strcmp(constant, name) == 0)
            return true;
    return false;
}

static bool is_known(const Signature *signature, const char *name)
{
    return port_named(signature, name) || is_compiled_in(signature, name);
}

static _Noreturn void no_such_input(const Signature *signature, const char *name)
{
    const char *names = missing_inputs(signature, (Arrays){0});
    if (is_compiled_in(signature, name))
        fail("'%s' is a constant that was compiled into the model, and cannot be fed", printable(name));
    if (!*names)
        fail("the model has no inputs");
    if (!*name)
        fail("say which input it is, as NAME=FILE; the model's inputs are %s", names);
    Strings known = {0};
    EACH (port, signature->ports)
        PUSH(known, port.name);
    fail("the model has no input '%s'%s; its inputs are %s", printable(name), suggestion(name, known), names);
}

static void add_input(Reader *reader, const char *path, const char *name, Array array)
{
    const char *outer = set_failure_context(printable(path));
    const nnc_port *port = port_named(reader->signature, name);
    if (!port)
        no_such_input(reader->signature, name);
    if (array_named(reader->inputs, name))
        fail("input '%s' is given twice", printable(name));
    array.name = port->name;
    PUSH(reader->inputs, reader->in_place ? array : array_convert(array, (DType)port->dtype));
    if (!reader->in_place)
        note_conversion(&array, (DType)port->dtype);
    set_failure_context(outer);
}

/* Tensors go by their names where the model knows them, and otherwise by their numbers. */
static void read_folder(Reader *reader, const char *folder)
{
    const Signature *signature = reader->signature;
    int count = 0;
    for (const char *path; access(path = format("%s/input_%d.pb", folder, count), F_OK) == 0; count++) {
        Array array = read_one(path, "", reader->in_place);
        bool by_number = !is_known(signature, array.name) && count < signature->inputs;
        add_input(reader, path, by_number ? signature->ports.at[count].name : array.name, array);
    }
    if (count == 0 && signature->inputs > 0)
        fail("%s is not a test_data_set folder: it has no input_0.pb", printable(folder));
}

static void read_unnamed(Reader *reader, const char *path)
{
    const Signature *signature = reader->signature;
    Arrays arrays = read_file(path, reader->in_place);
    bool alone = arrays.count == 1 && signature->inputs == 1;
    EACH (array, arrays)
        add_input(reader, path,
                  alone && !is_known(signature, array.name) ? signature->ports.at[0].name : array.name,
                  array);
}

/* Names and paths may both hold '=', so this splits at the last one whose left side is a known name. */
const char *assigned_input(const Signature *signature, const char *argument)
{
    char *name = format("%s", argument);
    for (char *equals; (equals = strrchr(name, '='));) {
        *equals = '\0';
        if (is_known(signature, name))
            return name;
    }
    return NULL;
}

static void read_argument(Reader *reader, const char *argument)
{
    const char *name = assigned_input(reader->signature, argument), *equals = strrchr(argument, '=');
    struct stat status;
    bool exists = stat(argument, &status) == 0;
    if (name) {
        const char *path = argument + strlen(name) + 1;
        add_input(reader, path, name, read_one(path, name, reader->in_place));
    } else if (exists && S_ISDIR(status.st_mode)) {
        read_folder(reader, argument);
    } else if (exists || !equals) {
        read_unnamed(reader, argument);
    } else {
        no_such_input(reader->signature, format("%.*s", (int)(equals - argument), argument));
    }
}

static Arrays read_arguments(Reader reader, Strings arguments)
{
    EACH (argument, arguments)
        read_argument(&reader, argument);
    return reader.inputs;
}

Arrays read_inputs(const nnc_model *model, Strings arguments)
{
    return read_arguments((Reader){model_signature(model)}, arguments);
}

Arrays map_inputs(const Signature *signature, Strings arguments)
{
    return read_arguments((Reader){signature, .in_place = true}, arguments);
}
