#include "runtime/descriptor.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef const nnc_abi_descriptor Descriptor;

/* Judges one element of a list. */
typedef bool Validator(Descriptor *descriptor, const void *item);

static bool valid_list(Descriptor *descriptor, nnc_abi_list list, size_t size, Validator *valid)
{
    if (list.offset % 8 || list.offset + (uint64_t)list.count * size > descriptor->size)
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
    return valid_string(descriptor, &path->name) && path->entry >= descriptor->code &&
           path->entry < descriptor->code_end;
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
           valid_list(d, d->sites, sizeof(nnc_abi_string), valid_string) &&
           valid_list(d, d->constants, sizeof(nnc_abi_string), valid_string) &&
           valid_list(d, d->metadata, sizeof(nnc_abi_property), valid_property) &&
           valid_list(d, d->build, sizeof(nnc_abi_property), valid_property) &&
           d->states.count <= d->inputs.count && d->states.count <= d->outputs.count &&
           valid_list(d, d->states, sizeof(nnc_abi_state), valid_state);
}

static nnc_status check_checksum(const Image *image)
{
    Descriptor *descriptor = image->descriptor;
    int64_t bytes;
    if (__builtin_sub_overflow(descriptor->code_end, descriptor->code, &bytes) || bytes <= 0 ||
        !nnc_image_holds(image, descriptor->code, bytes, PF_R | PF_X))
        return DAMAGED("its code is misplaced");
    void *code = malloc((size_t)bytes);
    if (!code)
        return OUT_OF_MEMORY();
    size_t skipped = offsetof(nnc_abi_descriptor, checksum) + sizeof descriptor->checksum;
    uint64_t seed = XXH3_64bits((const char *)descriptor + skipped, descriptor->size - skipped);
    nnc_status status = nnc_image_read(image, descriptor->code, bytes, code);
    if (status == NNC_OK && XXH3_64bits_withSeed(code, (size_t)bytes, seed) != descriptor->checksum)
        status = DAMAGED("its checksum is wrong");
    free(code);
    return status;
}

nnc_status nnc_descriptor_check(const Image *image)
{
    Descriptor *descriptor = image->descriptor;
    if (descriptor->format > NNC_ABI_FORMAT)
        return FAILURE(
            ARTIFACT,
            "its format (%u) is newer than this runtime's (%d): upgrade the runtime, or compile the "
            "model with nnc " NNC_VERSION,
            descriptor->format, NNC_ABI_FORMAT);
    if (descriptor->format == 0 || image->descriptor_bytes < sizeof *descriptor ||
        descriptor->size < sizeof *descriptor || descriptor->size > image->descriptor_bytes ||
        *text_of(descriptor, descriptor->size - 1) != '\0')
        return DAMAGED("its descriptor has a wrong size");
    TRY(check_checksum(image));
    if (!valid_contents(descriptor))
        return DAMAGED("its descriptor is inconsistent");
    if (descriptor->weights_bytes != 0 &&
        !nnc_image_holds(image, descriptor->weights, descriptor->weights_bytes, PF_R))
        return DAMAGED("its weights are misplaced");
    return NNC_OK;
}
