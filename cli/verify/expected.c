/* --expect DATA. A folder in ONNX's test layout, or an .npz, may bring the inputs too. */
#include <string.h>
#include <unistd.h>

#include "cli/data/data.h"
#include "cli/verify/verify.h"
#include "support/file.h"
#include "support/spelling.h"

typedef struct {
    const nnc_model *model;
    Strings outputs; /* their names */
    bool inner;
    Case read;
} Reader;

static int output_number(const Reader *reader, const char *name)
{
    EACH (output, reader->outputs)
        if (strcmp(output, name) == 0)
            return output_at;
    return -1;
}

static void add_expected(Reader *reader, const char *path, const char *name, Array array)
{
    int number = output_number(reader, name);
    if (number < 0 && !(reader->inner && *name))
        fail("%s: the model has no output '%s'%s", printable(path), printable(name),
             *name ? suggestion(name, reader->outputs) : ": say which it is, as NAME=FILE");
    if (array_named(reader->read.expected, name))
        fail("%s: '%s' is expected twice", printable(path), printable(name));
    DType dtype = number < 0 ? NO_TYPE : (DType)nnc_model_output(reader->model, (size_t)number)->dtype;
    if (array.dtype == NO_TYPE && !(is_storage(dtype) && array.raw_bytes == dtype_bytes(dtype)))
        fail("%s does not say what type the numbers of '%s' are", printable(path), printable(name));
    array.name = name;
    array.dtype = array.dtype == NO_TYPE ? dtype : array.dtype;
    PUSH(reader->read.expected, array);
}

static Array only_array(const char *path, const char *name)
{
    Arrays arrays = read_arrays(path);
    const Array *found = arrays.count == 1 ? arrays.at : array_named(arrays, name);
    if (!found)
        fail("%s holds %d arrays, where one is wanted", printable(path), arrays.count);
    return *found;
}

/* Tensors go by their names where the model knows them, and otherwise by their numbers. */
static void read_folder(Reader *reader, const char *folder)
{
    int count = 0;
    for (const char *path; access(path = format("%s/output_%d.pb", folder, count), F_OK) == 0; count++) {
        Array array = only_array(path, "");
        bool by_number = output_number(reader, array.name) < 0 && count < reader->outputs.count;
        add_expected(reader, path, by_number ? reader->outputs.at[count] : array.name, array);
    }
    if (!count)
        fail("%s is not a test_data_set folder: it has no output_0.pb", printable(folder));
    if (!reader->read.inputs.count && is_test_data_set(folder))
        reader->read.inputs = read_inputs(reader->model, (Strings){&folder, 1});
}

static void read_file(Reader *reader, const char *path)
{
    Arrays arrays = read_arrays(path);
    EACH (array, arrays) {
        bool is_output = output_number(reader, array.name) >= 0;
        const nnc_port *input = is_output ? NULL : input_named(reader->model, array.name);
        bool alone = arrays.count == 1 && reader->outputs.count == 1;
        if (alone || !input)
            add_expected(reader, path, alone ? reader->outputs.at[0] : array.name, array);
        else if (!array_named(reader->read.inputs, array.name))
            PUSH(reader->read.inputs, array_convert(array, (DType)input->dtype));
    }
}

/* Names and paths may both hold '='. */
static void read_argument(Reader *reader, const char *argument)
{
    char *name = format("%s", argument);
    for (char *equals; (equals = strrchr(name, '='));) {
        *equals = '\0';
        const char *path = argument + strlen(name) + 1;
        if (output_number(reader, name) >= 0 || (access(argument, F_OK) != 0 && access(path, F_OK) == 0)) {
            add_expected(reader, path, name, only_array(path, name));
            return;
        }
    }
    (is_folder(argument) ? read_folder : read_file)(reader, argument);
}

static Case read_case(Reader reader, const Options *options, Strings arguments)
{
    reader.read = (Case){arguments.at[0], read_inputs(reader.model, options->inputs)};
    EACH (argument, arguments)
        read_argument(&reader, argument);
    const char *missing = missing_inputs(model_signature(reader.model), reader.read.inputs);
    if (*missing)
        usage_error("--expect needs the inputs that give those outputs: --input is needed, for %s", missing);
    EACH (output, reader.outputs)
        if (array_named(reader.read.expected, output))
            return reader.read;
    const char *first = reader.read.expected.count ? reader.read.expected.at[0].name : "";
    fail("%s holds none of the model's outputs, such as '%s'%s", printable(arguments.at[0]),
         printable(reader.outputs.count ? reader.outputs.at[0] : ""), suggestion(first, reader.outputs));
}

Cases read_cases(const Options *options, const nnc_model *model, bool inner)
{
    Reader reader = {model, .inner = inner};
    for (size_t i = 0; i < nnc_model_output_count(model); i++)
        PUSH(reader.outputs, nnc_model_output(model, i)->name);
    Cases cases = {0};
    while (options->expected.count == 1) {
        const char *folder = format("%s/test_data_set_%d", options->expected.at[0], cases.count);
        if (access(folder, F_OK) != 0)
            break;
        PUSH(cases, read_case(reader, options, (Strings){&folder, 1}));
    }
    if (!cases.count)
        PUSH(cases, read_case(reader, options, options->expected));
    return cases;
}
