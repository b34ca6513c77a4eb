/* Most formats are told by a signature. Those without one are told by their extension. */
#include "frontend/foreign.h"

#include <string.h>
#include <strings.h>

#include "support/text.h"

enum { ANYWHERE = -1, HEAD_BYTES = 4096 };

typedef struct {
    const char *bytes; /* letters match in either case */
    int offset;        /* or ANYWHERE in the head of the file */
} Mark;

typedef struct {
    const char *what, *advice;
    Mark first, second;
    const char *extension;
} Format;

#define LFS_SIGNATURE "version https://git-lfs"
#define ZIP_SIGNATURE "PK\x03\x04"
#define FROM_PYTORCH "load it in PyTorch and call torch.onnx.export"
#define FROM_SOURCE "use the ONNX file that it was made from, or export one from the original framework"

static const Format formats[] = {
    {"a Git LFS pointer", "fetch the real file with `git lfs pull`", {LFS_SIGNATURE, 0}},
    {"a PyTorch checkpoint", FROM_PYTORCH, {ZIP_SIGNATURE, 0}, {".pkl", ANYWHERE}},
    {"a pickle (such as a PyTorch checkpoint)", FROM_PYTORCH, {"\x80\x02", 0}},
    {"a pickle (such as a PyTorch checkpoint)", FROM_PYTORCH, {"\x80\x04\x95", 0}},
    {"a NumPy archive", "give data with --input", {ZIP_SIGNATURE, 0}, {".npy", ANYWHERE}},
    {"a NumPy array", "give data with --input", {"\x93NUMPY", 0}},
    {"a zip archive", "unpack it first", {ZIP_SIGNATURE, 0}},
    {"a gzip archive", "unpack it first", {"\x1f\x8b\x08", 0}},
    {"a Keras or other HDF5 file", "export ONNX with tf2onnx", {"\x89HDF", 0}},
    {"a TensorFlow Lite (TFLite) model", "convert it with `python -m tf2onnx.convert --tflite`", {"TFL3", 4}},
    {"a model in ONNX Runtime's .ort format", FROM_SOURCE, {"ORTM", 4}},
    {"a GGUF file", "export ONNX from the original checkpoint with `optimum-cli export onnx`", {"GGUF", 0}},
    {"a safetensors file of weights",
     "export ONNX with `optimum-cli export onnx` or torch.onnx.export",
     {"{\"", 8},
     {NULL},
     ".safetensors"},
    {"a TensorRT engine", FROM_SOURCE, {"ptrt", 0}, {NULL}, ".engine"},
    {"a TensorRT engine", FROM_SOURCE, {"ftrt", 0}, {NULL}, ".plan"},
    {"a compiled program or nnc artifact", "give the ONNX file that it was compiled from", {"\177ELF", 0}},
    {"an OpenVINO model", FROM_SOURCE, {"<net ", ANYWHERE}, {"<layers", ANYWHERE}},
    {"an HTML page", "download the file itself, not the page that shows it", {"<!doctype html", ANYWHERE}},
    {"an HTML page", "download the file itself, not the page that shows it", {"<html", ANYWHERE}},
    {"JSON text", "give the .onnx file", {"{", 0}, {"\":", ANYWHERE}},
    {"a Core ML model", FROM_SOURCE, {NULL}, {NULL}, ".mlmodel"},
    {"a file of raw weights (such as OpenVINO's)", FROM_SOURCE, {NULL}, {NULL}, ".bin"},
};

static bool matches_at(const Blob *file, const char *bytes, size_t offset)
{
    size_t size = strlen(bytes);
    return offset + size <= file->size && strncasecmp((const char *)file->data + offset, bytes, size) == 0;
}

static bool has_mark(const Blob *file, Mark mark)
{
    if (mark.offset != ANYWHERE)
        return matches_at(file, mark.bytes, (size_t)mark.offset);
    for (size_t offset = 0; offset < HEAD_BYTES; offset++)
        if (matches_at(file, mark.bytes, offset))
            return true;
    return false;
}

static bool has_signature(const Blob *file, const Format *kind)
{
    return kind->first.bytes && has_mark(file, kind->first) &&
           (!kind->second.bytes || has_mark(file, kind->second));
}

/* Core ML is a protobuf too: a version, a description, and then the network in a field from 200 up. */
static bool is_core_ml(const Blob *file)
{
    const uint8_t *bytes = file->data;
    if (file->size < 8 || bytes[0] != 0x08 || bytes[2] != 0x12)
        return false;
    size_t next = bytes[3] < 0x80 ? 4U + bytes[3] : 5U + (bytes[3] & 0x7fU) + ((size_t)bytes[4] << 7);
    if (next + 2 > file->size || bytes[next] < 0x80 || bytes[next + 1] >= 0x80)
        return false;
    return ((bytes[next] & 0x7f) | bytes[next + 1] << 7) >> 3 >= 200;
}

static const char *describe(const Format *kind)
{
    return format("this is %s, not an ONNX model; %s", kind->what, kind->advice);
}

const char *describe_foreign_file(const char *path, const Blob *bytes)
{
    for (int i = 0; i < LENGTH(formats); i++)
        if (has_signature(bytes, &formats[i]))
            return describe(&formats[i]);
    const char *extension = is_core_ml(bytes) ? ".mlmodel" : strrchr(path, '.');
    for (int i = 0; extension && bytes->size && i < LENGTH(formats); i++)
        if (formats[i].extension && strcasecmp(extension, formats[i].extension) == 0)
            return describe(&formats[i]);
    return NULL;
}

bool is_lfs_pointer(const Blob *bytes)
{
    return matches_at(bytes, LFS_SIGNATURE, 0);
}
