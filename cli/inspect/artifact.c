/* What an artifact's descriptor and atlas say. */
#include <math.h>

#include "cli/atlas/atlas.h"
#include "cli/inspect/inspect.h"
#include "runtime/model.h"

static void describe_ports(json_t *result, const char *key, const nnc_port *ports, size_t count,
                           bool are_states)
{
    for (const nnc_port *port = ports; port < ports + count; port++) {
        PortOutline outline = {port->name, port->dtype, true, .is_state = are_states};
        for (const nnc_axis *axis = port->axes; axis < port->axes + port->rank; axis++)
            PUSH(outline.axes, (Count){axis->size != NNC_UNKNOWN ? NULL
                                       : *axis->name             ? axis->name
                                                                 : "?",
                                       axis->size});
        describe_port(result, key, outline);
    }
}

static void describe_interface(json_t *result, const nnc_model *model)
{
    const nnc_info *info = nnc_model_info(model);
    describe_ports(result, "inputs", model->inputs, model->input_count, false);
    describe_ports(result, "outputs", model->outputs, model->output_count, false);
    describe_ports(result, "states", model->inputs + model->input_count, model->state_count, true);
    for (size_t i = 0; i < info->dimension_count; i++)
        describe_size(result, info->dimensions[i]);
    for (size_t i = 0; i < info->metadata_count; i++)
        describe_metadata(result, (Property){info->metadata[i].key, info->metadata[i].value});
}

static void describe_target(json_t *result, const nnc_abi_descriptor *descriptor)
{
    add_members(result, "{s:i, s:s, s:[]}", "format", (int)descriptor->format, "target",
                descriptor->cuda_version ? "cuda" : "cpu", "code");
    json_t *code = json_object_get(result, "code");
    const nnc_abi_cuda_image *images = items_of(descriptor, descriptor->cuda_images);
    for (uint32_t i = 0; i < descriptor->cuda_images.count; i++)
        if (images[i].module == 0)
            json_array_append_new(
                code, json_sprintf("%s_%d", images[i].is_ptx ? "compute" : "sm", images[i].architecture));
    const nnc_abi_path *paths = items_of(descriptor, descriptor->paths);
    for (uint32_t i = 0; !descriptor->cuda_version && i < descriptor->paths.count; i++)
        json_array_append_new(code, json_string(valid_utf8(text_of(descriptor, paths[i].name))));
}

static void describe_kernels(json_t *result, Atlas *atlas)
{
    describe_program(result, atlas);
    Counts operators = {0}, symbols = {0};
    for (size_t i = 0; i < json_array_size(atlas->nodes); i++) {
        const char *type = json_string_value(json_array_get(json_array_get(atlas->nodes, i), 1));
        add_count(&operators, type ? type : "", 1);
    }
    describe_counts(result, "operators", operators);
    double flops = 0, workspace = 0;
    int launches = 0;
    EACH_ENTRY (site, result, "graph") {
        bool runs = json_is_true(json_object_get(site, "runs"));
        launches += runs;
        flops += runs ? number_at(site, "flops") : 0;
        add_count(&symbols, text_at(site, "name"), 1);
    }
    EACH_ENTRY (buffer, result, "plan")
        workspace = fmax(workspace, number_at(buffer, "offset") + number_at(buffer, "bytes"));
    add_members(result, "{s:i, s:i, s:o, s:o}", "kernels", launches, "distinct_kernels", symbols.list.count,
                "flops", count_or_null(flops), "workspace_bytes", count_or_null(workspace));
}

void inspect_artifact(const Options *options, json_t *result)
{
    refuse_compile_options(options);
    const nnc_model *model = open_description(options->model);
    const nnc_abi_descriptor *descriptor = model->descriptor;
    const nnc_info *info = nnc_model_info(model);
    describe_target(result, descriptor);
    describe_interface(result, model);
    describe_kernels(result, model_atlas(model));
    add_members(result, "{s:I}", "weight_bytes", (json_int_t)descriptor->weights_bytes);
    if (descriptor->packing.bytes)
        add_members(result, "{s:I}", "compressed_weight_bytes", (json_int_t)descriptor->packing.bytes);
    for (size_t i = 0; i < info->build_count; i++)
        describe_property(result, (Property){info->build[i].key, info->build[i].value});
}
