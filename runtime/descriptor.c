#include "runtime/descriptor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/hash.h"

typedef const nnc_abi_descriptor Descriptor;

/* Judges one element of a list. */
typedef bool Validator(Descriptor *descriptor, const void *item);

static bool in_bounds(Descriptor *descriptor, nnc_abi_list list, size_t size)
{
    return list.offset % 8 == 0 && list.offset + (uint64_t)list.count * size <= descriptor->size;
}

static bool valid_list(Descriptor *descriptor, nnc_abi_list list, size_t size, Validator *valid)
{
    if (!in_bounds(descriptor, list, size))
        return false;
    for (size_t i = 0; i < list.count; i++)
        if (!valid(descriptor, (const char *)items_of(descriptor, list) + i * size))
            return false;
    return true;
}

/* The descriptor ends with a NUL, so every string that starts inside it ends inside it. */
static bool valid_string(Descriptor *descriptor, const void *item)
{
    return *(const nnc_abi_string *)item < descriptor->size;
}

static bool valid_bound(Descriptor *descriptor, const void *item)
{
    (void)descriptor;
    return *(const int64_t *)item >= NNC_ABI_UNBOUNDED;
}

static bool valid_path(Descriptor *descriptor, const void *item)
{
    const nnc_abi_path *path = item;
    return valid_string(descriptor, &path->name) && valid_string(descriptor, &path->atlas) &&
           valid_list(descriptor, path->sites, sizeof(nnc_abi_string), valid_string) &&
           path->entry >= descriptor->code && path->entry < descriptor->code_end;
}

static bool valid_addend(Descriptor *descriptor, const void *item)
{
    return *(const uint32_t *)item < descriptor->symbols.count;
}

static bool valid_symbol(Descriptor *descriptor, const void *item)
{
    const nnc_abi_symbol *symbol = item;
    return valid_string(descriptor, &symbol->name) && symbol->min >= 0 && symbol->min <= symbol->max &&
           symbol->start >= NNC_ABI_START_EMPTY && symbol->start < (int64_t)descriptor->symbols.count &&
           valid_list(descriptor, symbol->addends, sizeof(uint32_t), valid_addend);
}

static bool valid_output_axis(Descriptor *descriptor, const void *item)
{
    const nnc_abi_axis *axis = item;
    return valid_string(descriptor, &axis->name) && axis->size >= -1 && axis->symbol >= -1 &&
           axis->symbol < (int64_t)descriptor->symbols.count;
}

static bool valid_input_axis(Descriptor *descriptor, const void *item)
{
    const nnc_abi_axis *axis = item;
    return valid_output_axis(descriptor, axis) && (axis->size >= 0 || axis->symbol >= 0);
}

static bool valid_port(Descriptor *descriptor, const nnc_abi_port *port, Validator *valid_axis)
{
    return valid_string(descriptor, &port->name) && nnc_dtype_name(port->dtype) &&
           valid_bound(descriptor, &port->max_bytes) && port->axes.count <= NNC_ABI_MAX_RANK &&
           valid_list(descriptor, port->axes, sizeof(nnc_abi_axis), valid_axis);
}

static bool valid_input(Descriptor *descriptor, const void *item)
{
    return valid_port(descriptor, item, valid_input_axis);
}

static bool valid_output(Descriptor *descriptor, const void *item)
{
    return valid_port(descriptor, item, valid_output_axis);
}

static bool valid_property(Descriptor *descriptor, const void *item)
{
    const nnc_abi_property *property = item;
    return valid_string(descriptor, &property->key) && valid_string(descriptor, &property->value);
}

/* The ports have been checked. */
static bool valid_state(Descriptor *d, const void *item)
{
    const nnc_abi_state *state = item, *first = items_of(d, d->states);
    const nnc_abi_port *inputs = items_of(d, d->inputs), *outputs = items_of(d, d->outputs);
    const nnc_abi_port *past = &inputs[d->inputs.count - d->states.count + (state - first)];
    const nnc_abi_port *present = &outputs[d->outputs.count - d->states.count + (state - first)];
    bool can_move = (uint32_t)state->moved_axis < past->axes.count && nnc_dtype_bits(past->dtype) >= 8;
    return past->dtype == present->dtype && past->axes.count == present->axes.count &&
           (state->moved_axis == 0 || can_move);
}

/* Each module has an image, so there are no more modules than images. */
static bool valid_module(Descriptor *descriptor, int32_t module)
{
    return (uint32_t)module < descriptor->cuda_images.count;
}

static bool valid_cuda_image(Descriptor *descriptor, const void *item)
{
    const nnc_abi_cuda_image *image = item;
    return valid_module(descriptor, image->module) && image->architecture > 0 && image->bytes.count > 0 &&
           in_bounds(descriptor, image->bytes, 1) &&
           (!image->is_ptx || *text_of(descriptor, image->bytes.offset + image->bytes.count - 1) == '\0');
}

static bool valid_cuda_kernel(Descriptor *descriptor, const void *item)
{
    const nnc_abi_cuda_kernel *kernel = item;
    return valid_string(descriptor, &kernel->name) && valid_module(descriptor, kernel->module) &&
           kernel->threads > 0 && kernel->shared_bytes >= 0 &&
           (uint32_t)kernel->arguments <= NNC_ABI_CUDA_ARGUMENTS;
}

static bool valid_cuda(Descriptor *d)
{
    return (d->cuda_version > 0 || (d->cuda_version == 0 && d->cuda_images.count == 0)) &&
           valid_list(d, d->cuda_images, sizeof(nnc_abi_cuda_image), valid_cuda_image) &&
           valid_list(d, d->cuda_kernels, sizeof(nnc_abi_cuda_kernel), valid_cuda_kernel);
}

static bool valid_packing(Descriptor *d)
{
    const nnc_abi_packing *packing = &d->packing;
    return !is_compressed(d) ||
           (packing->decoder >= d->code && packing->decoder < d->code_end && packing->tasks > 0 &&
            nnc_aligned_size(packing->scratch_bytes) >= 0 && nnc_aligned_size(d->weights_bytes) > 0);
}

static bool valid_contents(Descriptor *d)
{
    return d->paths.count > 0 && d->frame_slots >= d->symbols.count &&
           valid_bound(d, &d->max_scratch_bytes) &&
           valid_list(d, d->paths, sizeof(nnc_abi_path), valid_path) &&
           valid_list(d, d->symbols, sizeof(nnc_abi_symbol), valid_symbol) &&
           valid_list(d, d->inputs, sizeof(nnc_abi_port), valid_input) &&
           valid_list(d, d->outputs, sizeof(nnc_abi_port), valid_output) &&
           valid_list(d, d->blocks, sizeof(int64_t), valid_bound) &&
           valid_list(d, d->messages, sizeof(nnc_abi_string), valid_string) &&
           valid_list(d, d->constants, sizeof(nnc_abi_string), valid_string) &&
           valid_list(d, d->metadata, sizeof(nnc_abi_property), valid_property) &&
           valid_list(d, d->build, sizeof(nnc_abi_property), valid_property) &&
           d->states.count <= d->inputs.count && d->states.count <= d->outputs.count &&
           valid_list(d, d->states, sizeof(nnc_abi_state), valid_state) && valid_cuda(d) && valid_packing(d);
}

static nnc_status check_head(Descriptor *descriptor, size_t bytes)
{
    if (descriptor->format > NNC_ABI_FORMAT)
        return FAILURE(
            ARTIFACT,
            "its format (%u) is newer than this runtime's (%d): upgrade the runtime, or compile the "
            "model with nnc " NNC_VERSION,
            descriptor->format, NNC_ABI_FORMAT);
    size_t head = sizeof *descriptor;
    if (descriptor->format == 0 || bytes < head || descriptor->size < head || descriptor->size > bytes ||
        *text_of(descriptor, descriptor->size - 1) != '\0')
        return DAMAGED("its descriptor has a wrong size");
    return NNC_OK;
}

static nnc_status check_contents(Descriptor *descriptor, const void *code)
{
    size_t skipped = offsetof(nnc_abi_descriptor, checksum) + sizeof descriptor->checksum;
    uint64_t seed = nnc_hash((const char *)descriptor + skipped, descriptor->size - skipped, 0);
    if (nnc_hash(code, (size_t)(descriptor->code_end - descriptor->code), seed) != descriptor->checksum)
        return DAMAGED("its checksum is wrong");
    return valid_contents(descriptor) ? NNC_OK : DAMAGED("its descriptor is inconsistent");
}

static nnc_status check_with_code(const Image *image)
{
    Descriptor *descriptor = image->descriptor;
    int64_t bytes;
    if (__builtin_sub_overflow(descriptor->code_end, descriptor->code, &bytes) || bytes <= 0 ||
        !nnc_image_holds(image, descriptor->code, bytes, PF_R | PF_X))
        return DAMAGED("its code is misplaced");
    void *code = malloc((size_t)bytes);
    if (!code)
        return OUT_OF_MEMORY();
    nnc_status status = nnc_image_read(image, descriptor->code, bytes, code);
    if (status == NNC_OK)
        status = check_contents(descriptor, code);
    free(code);
    return status;
}

nnc_status nnc_descriptor_check(const Image *image)
{
    Descriptor *descriptor = image->descriptor;
    TRY(check_head(descriptor, image->descriptor_bytes));
    TRY(check_with_code(image));
    int64_t stored = is_compressed(descriptor) ? descriptor->packing.bytes : descriptor->weights_bytes;
    if (stored != 0 && !nnc_image_holds(image, descriptor->weights, stored, PF_R))
        return DAMAGED("its weights are misplaced");
    return NNC_OK;
}

nnc_status nnc_descriptor_copy(const char *origin, nnc_abi_descriptor **copy)
{
    uint32_t size;
    memcpy(&size, origin + offsetof(nnc_abi_descriptor, size), sizeof size);
    *copy = calloc(1, size + sizeof **copy);
    if (!*copy)
        return OUT_OF_MEMORY();
    memcpy(*copy, origin, size);
    TRY(check_head(*copy, size));
    return check_contents(*copy, origin + (*copy)->code);
}

nnc_status nnc_bad_input(const nnc_abi_descriptor *descriptor, int64_t message, int64_t first, int64_t second)
{
    if ((uint64_t)message >= descriptor->messages.count)
        return DAMAGED("its code reports an unknown failure");
    const nnc_abi_string *messages = items_of(descriptor, descriptor->messages);
    enum { NUMBER_BYTES = 24 };
    char text[MESSAGE_BYTES + NUMBER_BYTES];
    int used = 0, details = 0;
    for (const char *c = text_of(descriptor, messages[message]); *c && used < MESSAGE_BYTES; c++) {
        if (c[0] == '{' && c[1] == '}' && details < 2) {
            used += snprintf(text + used, NUMBER_BYTES, "%" PRId64, details++ ? second : first);
            c++;
        } else {
            text[used++] = *c;
            c += c[0] == '{' && c[1] == '{';
        }
    }
    return FAILURE(ARGUMENT, "%.*s", used, text);
}
