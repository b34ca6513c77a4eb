#include "codegen/compress.h"

#include "codegen/artifact/chunks.h"

/* The weights start on a page, so a little more code can cost a whole one. */
enum { PAGE_BYTES = 4096 };

Manifest compress_weights(const Manifest *manifest, CodePath *code, const LlvmOptions *options)
{
    Manifest packed = encode_weights(manifest);
    int64_t saving = manifest->weight_bytes - packed.weight_bytes;
    if (saving <= PAGE_BYTES)
        return *manifest;

    Cursor saved = *cursor();
    *cursor() = (Cursor){manifest->graph->body};
    Kernel *decoder = weight_decoder(packed.packing.chunks);
    *cursor() = saved;
    Program alone = {.kernels = only_kernel(decoder)};
    Blob *object = compile_kernel(&alone, options);
    if (saving <= PAGE_BYTES + (int64_t)object->size)
        return *manifest;
    PUSH(code->objects, object);
    packed.packing.decoder = kernel_name(&alone, 0);
    packed.packing.scratch_bytes = decoder->scratch_bytes->low;
    return packed;
}
