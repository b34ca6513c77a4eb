/* Loading: check the file, choose a code path, map it, and restate the descriptor in nnc.h's terms. */
#include "runtime/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/machine.h"
#include "runtime/weights.h"

_Static_assert(NNC_MAX_RANK == NNC_ABI_MAX_RANK, "ranks pass unchecked");
_Static_assert(NNC_UNKNOWN == NNC_ABI_UNBOUNDED,
               "bounds pass unchanged"); // NOLINT(misc-redundant-expression)

static const char *name_of_missing(uint64_t features)
{
    return features & NNC_ABI_X86_64_V2            ? "x86-64-v2 (SSE4.2)"
           : features & NNC_ABI_X86_64_V3          ? "x86-64-v3 (AVX2 and FMA)"
           : features & NNC_ABI_X86_64_V4          ? "x86-64-v4 (AVX-512)"
           : features & NNC_ABI_X86_64_AVX_VNNI    ? "AVX-VNNI"
           : features & NNC_ABI_X86_64_AVX512_VNNI ? "AVX-512 VNNI"
           : features & NNC_ABI_ARM_DOTPROD        ? "the dot-product extension"
                                                   : "features that this runtime does not know";
}

static nnc_status no_such_path(const nnc_abi_descriptor *descriptor, const char *wanted)
{
    const nnc_abi_path *paths = items_of(descriptor, descriptor->paths);
    nnc_set_error("NNC_CPU is '%s', but the artifact has code only for", wanted);
    for (uint32_t i = 0; i < descriptor->paths.count; i++)
        nnc_set_error("%s%s %s", nnc_last_error(), i ? "," : "", text_of(descriptor, paths[i].name));
    return NNC_ERROR_DEVICE;
}

/* The best path that this machine can run, or the one that is wanted. */
static nnc_status choose_path(const nnc_abi_descriptor *descriptor, const char *wanted,
                              const nnc_abi_path **chosen)
{
    const nnc_abi_path *paths = items_of(descriptor, descriptor->paths);
    uint64_t features = nnc_machine_features();
    *chosen = NULL;
    for (uint32_t i = 0; i < descriptor->paths.count; i++) {
        if (wanted && *wanted && strcmp(wanted, text_of(descriptor, paths[i].name)) != 0)
            continue;
        *chosen = &paths[i];
        if (!(paths[i].features & ~features))
            return NNC_OK;
    }
    if (!*chosen)
        return no_such_path(descriptor, wanted);
    return FAILURE(DEVICE,
                   "its code for %s needs %s, which this processor lacks: compile it on this machine, with "
                   "--cpu portable, or with a --cpu that fits",
                   text_of(descriptor, (*chosen)->name), name_of_missing((*chosen)->features & ~features));
}

/* Each of the list_ functions returns NULL only when memory runs out, even for an empty list. */
static nnc_dimension *list_dimensions(const nnc_abi_descriptor *descriptor)
{
    const nnc_abi_symbol *symbols = items_of(descriptor, descriptor->symbols);
    nnc_dimension *dimensions = calloc((size_t)descriptor->symbols.count + 1, sizeof *dimensions);
    for (uint32_t i = 0; dimensions && i < descriptor->symbols.count; i++)
        dimensions[i] = (nnc_dimension){text_of(descriptor, symbols[i].name), symbols[i].min, symbols[i].max,
                                        symbols[i].likely};
    return dimensions;
}

static nnc_port describe_port(const nnc_model *model, const nnc_abi_port *from, int moved)
{
    const nnc_abi_axis *axes = items_of(model->descriptor, from->axes);
    nnc_port port = {.name = text_of(model->descriptor, from->name),
                     .dtype = from->dtype,
                     .rank = (int32_t)from->axes.count,
                     .max_bytes = from->max_bytes,
                     .index_limit = from->index_limit};
    for (int i = 0; i < port.rank; i++) {
        const nnc_abi_axis *axis = &axes[stored_axis(i, moved)];
        port.axes[i] = (nnc_axis){axis->size, text_of(model->descriptor, axis->name),
                                  axis->symbol < 0 ? NULL : &model->info.dimensions[axis->symbol]};
    }
    return port;
}

static nnc_port *list_ports(const nnc_model *model, nnc_abi_list list)
{
    const nnc_abi_port *from = items_of(model->descriptor, list);
    nnc_port *ports = calloc((size_t)list.count + 1, sizeof *ports);
    size_t ordinary = list.count - model->state_count;
    for (uint32_t i = 0; ports && i < list.count; i++)
        ports[i] = describe_port(model, &from[i], i < ordinary ? 0 : model->states[i - ordinary].moved_axis);
    return ports;
}

static nnc_property *list_properties(const nnc_abi_descriptor *descriptor, nnc_abi_list list)
{
    const nnc_abi_property *from = items_of(descriptor, list);
    nnc_property *properties = calloc((size_t)list.count + 1, sizeof *properties);
    for (uint32_t i = 0; properties && i < list.count; i++)
        properties[i] = (nnc_property){text_of(descriptor, from[i].key), text_of(descriptor, from[i].value)};
    return properties;
}

static const char **list_strings(const nnc_abi_descriptor *descriptor, nnc_abi_list list)
{
    const nnc_abi_string *from = items_of(descriptor, list);
    const char **strings = calloc((size_t)list.count + 1, sizeof *strings);
    for (uint32_t i = 0; strings && i < list.count; i++)
        strings[i] = text_of(descriptor, from[i]);
    return strings;
}

static nnc_status describe(nnc_model *model, const nnc_abi_path *path)
{
    const nnc_abi_descriptor *descriptor = model->descriptor;
    model->path = path;
    model->info = (nnc_info){.dimensions = list_dimensions(descriptor),
                             .dimension_count = descriptor->symbols.count,
                             .metadata = list_properties(descriptor, descriptor->metadata),
                             .metadata_count = descriptor->metadata.count,
                             .build = list_properties(descriptor, descriptor->build),
                             .build_count = descriptor->build.count,
                             .constants = list_strings(descriptor, descriptor->constants),
                             .constant_count = descriptor->constants.count,
                             .kernel_count = path->sites.count,
                             .weights_bytes = descriptor->weights_bytes,
                             .cpu = text_of(descriptor, path->name)};
    if (!model->info.dimensions || !model->info.metadata || !model->info.build || !model->info.constants)
        return OUT_OF_MEMORY();
    model->state_count = descriptor->states.count;
    model->states = items_of(descriptor, descriptor->states);
    model->inputs = list_ports(model, descriptor->inputs);
    model->input_count = descriptor->inputs.count - model->state_count;
    model->outputs = list_ports(model, descriptor->outputs);
    model->output_count = descriptor->outputs.count - model->state_count;
    return model->inputs && model->outputs ? NNC_OK : OUT_OF_MEMORY();
}

static nnc_status move_to_device(nnc_model *model, int64_t number)
{
    if (!model->descriptor->cuda_version && number != 0)
        return FAILURE(ARGUMENT, "it runs on the CPU, not on GPU %" PRId64 ": compile it with --target cuda",
                       number);
    if (!model->descriptor->cuda_version)
        return NNC_OK;
    TRY(nnc_gpu_load(model->descriptor, model->weights, number, &model->gpu));
    model->info.device = NNC_DEVICE_CUDA;
    model->info.gpu_number = model->gpu->number;
    model->info.gpu = model->gpu->name;
    model->info.gpu_code = model->gpu->code;
    return NNC_OK;
}

/* The model has its descriptor, which lies at `origin` beside the code. */
static nnc_status start(nnc_model *model, const nnc_abi_path *path, const char *origin, const void *stored)
{
    model->entry = (nnc_abi_entry *)(origin + path->entry);
    if (is_compressed(model->descriptor)) {
        TRY(nnc_weights_unpack(model->descriptor, origin, stored, &model->unpacked));
        model->weights = model->unpacked.data;
    } else if (model->descriptor->weights_bytes) {
        model->weights = stored;
    }
    return describe(model, path);
}

static nnc_status load(const char *file, Choice choice, Image *image, nnc_model *model)
{
    const nnc_abi_path *path;
    TRY(nnc_image_open(file, image));
    TRY(nnc_image_check_machine(image));
    TRY(nnc_descriptor_check(image));
    TRY(choose_path(image->descriptor, choice.cpu, &path));
    TRY(nnc_image_map(image, &model->mapping));
    model->descriptor = image->descriptor;
    image->descriptor = NULL;
    TRY(start(model, path, model->mapping.origin, model->mapping.origin + model->descriptor->weights));
    return move_to_device(model, choice.device);
}

static nnc_status load_linked(const nnc_linked_model *linked, int64_t device, nnc_model *model)
{
    const nnc_abi_path *path;
    TRY(nnc_descriptor_copy(linked->descriptor, &model->descriptor));
    TRY(choose_path(model->descriptor, getenv("NNC_CPU"), &path));
    TRY(start(model, path, linked->descriptor, linked->weights));
    return move_to_device(model, device);
}

static nnc_status read_description(const char *file, Image *image, nnc_model *model)
{
    TRY(nnc_image_open(file, image));
    TRY(nnc_descriptor_check(image));
    model->descriptor = image->descriptor;
    image->descriptor = NULL;
    TRY(describe(model, items_of(model->descriptor, model->descriptor->paths)));
    model->info.device = model->descriptor->cuda_version ? NNC_DEVICE_CUDA : NNC_DEVICE_CPU;
    return NNC_OK;
}

static nnc_status hand_over(nnc_model *loaded, nnc_status status, const char *name, nnc_model **model)
{
    if (status == NNC_OK) {
        *model = loaded;
    } else {
        nnc_set_error("cannot load %.*s: %s", MESSAGE_BYTES / 2, name, nnc_last_error());
        nnc_model_free(loaded);
    }
    return status;
}

nnc_status nnc_model_open(const char *path, const Choice *choice, nnc_model **model)
{
    nnc_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return OUT_OF_MEMORY();
    Image image;
    nnc_status status = choice ? load(path, *choice, &image, loaded) : read_description(path, &image, loaded);
    nnc_image_close(&image);
    return hand_over(loaded, status, path, model);
}

nnc_status nnc_model_load(const char *path, const nnc_load_options *options, nnc_model **model)
{
    if (model)
        *model = NULL;
    if (!path || !model)
        return FAILURE(ARGUMENT, "nnc_model_load needs a path and a place for the model");
    nnc_load_options settings;
    TRY(nnc_read_options(options, &settings, sizeof settings));
    return nnc_model_open(path, &(Choice){settings.device, getenv("NNC_CPU")}, model);
}

nnc_status nnc_model_load_linked(const nnc_linked_model *linked, const nnc_load_options *options,
                                 nnc_model **model)
{
    if (model)
        *model = NULL;
    if (!linked || !model)
        return FAILURE(ARGUMENT, "nnc_model_load_linked needs a linked model and a place for the model");
    nnc_load_options settings;
    TRY(nnc_read_options(options, &settings, sizeof settings));
    nnc_model *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return OUT_OF_MEMORY();
    return hand_over(loaded, load_linked(linked, settings.device, loaded), "the linked model", model);
}

void nnc_model_free(nnc_model *model)
{
    if (!model)
        return;
    nnc_gpu_free(model->gpu);
    nnc_buffer_free(&model->unpacked);
    nnc_image_unmap(&model->mapping);
    free((void *)model->info.dimensions);
    free((void *)model->info.metadata);
    free((void *)model->info.build);
    free((void *)model->info.constants);
    free(model->inputs);
    free(model->outputs);
    free(model->descriptor);
    free(model);
}

size_t nnc_model_input_count(const nnc_model *model)
{
    return model ? model->input_count : 0;
}

size_t nnc_model_output_count(const nnc_model *model)
{
    return model ? model->output_count : 0;
}

size_t nnc_model_state_count(const nnc_model *model)
{
    return model ? model->state_count : 0;
}

const nnc_port *nnc_model_input(const nnc_model *model, size_t index)
{
    return index < nnc_model_input_count(model) ? &model->inputs[index] : NULL;
}

const nnc_port *nnc_model_output(const nnc_model *model, size_t index)
{
    return index < nnc_model_output_count(model) ? &model->outputs[index] : NULL;
}

const nnc_port *nnc_model_state(const nnc_model *model, size_t index)
{
    return index < nnc_model_state_count(model) ? &model->inputs[model->input_count + index] : NULL;
}

const nnc_info *nnc_model_info(const nnc_model *model)
{
    return model ? &model->info : NULL;
}
