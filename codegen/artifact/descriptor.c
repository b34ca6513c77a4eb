/* Lays out the descriptor: the structure, then its strings and lists, each after those that it refers to. */
#include <assert.h>
#include <string.h>

#include "codegen/artifact/parts.h"
#include "ir/text.h"
#include "runtime/abi.h"

int64_t size_bound(Expr *size)
{
    Exprs symbols = ex_find(size, SYMBOL);
    EACH (symbol, symbols)
        if (symbol->high >= INT32_MAX)
            return NNC_ABI_UNBOUNDED;
    if (size->high > INT64_C(1) << 46)
        return NNC_ABI_UNBOUNDED;
    return size->high < 0 ? 0 : size->high;
}

static uint32_t add_bytes(Text *out, const void *bytes, size_t size)
{
    size_t offset = out->size;
    if (offset + size > INT32_MAX)
        fail("the model's names and metadata take more than 2 GiB");
    if (size)
        text_append(out, bytes, size);
    return (uint32_t)offset;
}

static void align(Text *out)
{
    add_bytes(out, &(uint64_t){0}, -out->size % sizeof(uint64_t));
}

static nnc_abi_string add_string(Text *out, const char *string)
{
    return add_bytes(out, string, strlen(string) + 1);
}

static nnc_abi_list add_list(Text *out, const void *items, int count, size_t size)
{
    align(out);
    return (nnc_abi_list){add_bytes(out, items, (size_t)count * size), (uint32_t)count};
}

static nnc_abi_list add_strings(Text *out, Strings strings)
{
    nnc_abi_string *items = NEW_ARRAY(nnc_abi_string, strings.count);
    for (int i = 0; i < strings.count; i++)
        items[i] = add_string(out, strings.at[i]);
    return add_list(out, items, strings.count, sizeof *items);
}

static nnc_abi_list add_properties(Text *out, Properties properties)
{
    nnc_abi_property *items = NEW_ARRAY(nnc_abi_property, properties.count);
    for (int i = 0; i < properties.count; i++) {
        items[i].key = add_string(out, properties.at[i].key);
        items[i].value = add_string(out, properties.at[i].value);
    }
    return add_list(out, items, properties.count, sizeof *items);
}

static void describe_usual_sum(Text *out, nnc_abi_symbol *described, Expr *sum, Exprs symbols)
{
    Exprs addends = ex_find(sum, SYMBOL);
    uint32_t *items = NEW_ARRAY(uint32_t, addends.count);
    EACH (addend, addends) {
        items[addend_at] = (uint32_t)exprs_position(symbols, addend);
        sum = ex_sub(sum, addend);
    }
    described->addends = add_list(out, items, addends.count, sizeof *items);
    described->excess = sum->constant.i;
}

static nnc_abi_list add_symbols(Text *out, Exprs symbols, const int32_t *starts)
{
    nnc_abi_symbol *items = NEW_ARRAY(nnc_abi_symbol, symbols.count);
    for (int i = 0; i < symbols.count; i++) {
        const Expr *e = symbols.at[i];
        assert(e->op == SYMBOL);
        items[i] = (nnc_abi_symbol){.name = add_string(out, e->symbol->name),
                                    .start = starts[i],
                                    .min = e->low,
                                    .max = e->high,
                                    .likely = e->symbol->likely};
        if (e->symbol->usual)
            describe_usual_sum(out, &items[i], e->symbol->usual, symbols);
    }
    return add_list(out, items, symbols.count, sizeof *items);
}

static nnc_abi_axis describe_axis(Text *out, Expr *size, const char *label, Exprs symbols)
{
    if (is_constant(size))
        return (nnc_abi_axis){size->constant.i, -1, add_string(out, "")};
    int symbol = exprs_position(symbols, size);
    const char *name = symbol >= 0 ? size->symbol->name : label && *label ? label : show_expr(size);
    return (nnc_abi_axis){-1, symbol, add_string(out, name)};
}

static Expr *port_bytes(const Port *port)
{
    int bits = port->dtype == BOOL ? 8 : dtype_info(port->dtype)->bits;
    Expr *count = element_count(port->shape);
    return bits < 8 ? ex_ceildiv(count, ex_index(8 / bits)) : ex_times(count, bits / 8);
}

static nnc_abi_port describe_port(Text *out, const Port *port, Exprs symbols)
{
    nnc_abi_port described = {.name = add_string(out, port->name),
                              .dtype = port->dtype,
                              .max_bytes = size_bound(port_bytes(port)),
                              .index_limit = port->index_limit};
    nnc_abi_axis axes[MAX_RANK];
    for (int k = 0; k < port->shape.rank; k++)
        axes[k] = describe_axis(out, port->shape.at[k], port->axis_names[k], symbols);
    described.axes = add_list(out, axes, port->shape.rank, sizeof *axes);
    return described;
}

static nnc_abi_list add_ports(Text *out, Ports ports, Exprs symbols)
{
    nnc_abi_port *items = NEW_ARRAY(nnc_abi_port, ports.count);
    for (int i = 0; i < ports.count; i++)
        items[i] = describe_port(out, &ports.at[i], symbols);
    return add_list(out, items, ports.count, sizeof *items);
}

static nnc_abi_list add_states(Text *out, Ports outputs, const bool *written_whole)
{
    LIST(nnc_abi_state) states = {0};
    EACH (port, outputs)
        if (port.role != PORT_ORDINARY)
            PUSH(states, (nnc_abi_state){port.moved_axis, written_whole[port_at]});
    return add_list(out, states.at, states.count, sizeof *states.at);
}

static nnc_abi_list add_images(Text *out, const CudaCode *cuda)
{
    nnc_abi_cuda_image *items = NEW_ARRAY(nnc_abi_cuda_image, cuda->images.count);
    EACH (image, cuda->images) {
        if (image.data->size > INT32_MAX)
            fail("the model's CUDA code takes more than 2 GiB");
        items[image_at] = (nnc_abi_cuda_image){image.module, image.architecture, image.is_ptx,
                                               add_list(out, image.data->data, (int)image.data->size, 1)};
    }
    return add_list(out, items, cuda->images.count, sizeof *items);
}

static nnc_abi_list add_cuda_kernels(Text *out, const CudaCode *cuda)
{
    nnc_abi_cuda_kernel *items = NEW_ARRAY(nnc_abi_cuda_kernel, cuda->kernels.count);
    EACH (kernel, cuda->kernels)
        items[kernel_at] =
            (nnc_abi_cuda_kernel){add_string(out, kernel.name), kernel.module,    kernel.threads,
                                  kernel.shared_bytes,          kernel.arguments, kernel.is_check};
    return add_list(out, items, cuda->kernels.count, sizeof *items);
}

static nnc_abi_list add_paths(Descriptor *descriptor, CodePaths code)
{
    Text *out = &descriptor->bytes;
    nnc_abi_path *items = NEW_ARRAY(nnc_abi_path, code.count);
    EACH (path, code) {
        items[path_at] = (nnc_abi_path){.features = path.features, .name = add_string(out, path.name)};
        items[path_at].atlas = add_string(out, path.atlas ? path.atlas : "");
        items[path_at].sites = add_strings(out, path.sites);
    }
    nnc_abi_list list = add_list(out, items, code.count, sizeof *items);
    EACH (path, code)
        PUSH(descriptor->references,
             (Reference){list.offset + (size_t)path_at * sizeof *items + offsetof(nnc_abi_path, entry),
                         path.entry});
    return list;
}

static void describe_packing(Descriptor *descriptor, nnc_abi_descriptor *head, Packing packing)
{
    head->packing = (nnc_abi_packing){
        .bytes = head->weights_bytes, .tasks = packing.chunks, .scratch_bytes = packing.scratch_bytes};
    head->weights_bytes = packing.unpacked_bytes;
    PUSH(descriptor->references, (Reference){offsetof(nnc_abi_descriptor, packing.decoder), packing.decoder});
}

Descriptor describe_artifact(const Manifest *manifest, CodePaths code)
{
    const Graph *graph = manifest->graph;
    Descriptor descriptor = {0};
    Text *out = &descriptor.bytes;
    nnc_abi_descriptor head = {.format = NNC_ABI_FORMAT,
                               .weights_bytes = manifest->weight_bytes,
                               .frame_slots = manifest->frame_slots,
                               .max_scratch_bytes = manifest->scratch_bound,
                               .flags = graph->seed ? NNC_ABI_IS_RANDOM : 0};
    add_bytes(out, &head, sizeof head);
    PUSH(descriptor.references, (Reference){offsetof(nnc_abi_descriptor, code), CODE_SYMBOL});
    PUSH(descriptor.references, (Reference){offsetof(nnc_abi_descriptor, code_end), CODE_END_SYMBOL});
    PUSH(descriptor.references, (Reference){offsetof(nnc_abi_descriptor, weights), WEIGHTS_SYMBOL});

    head.paths = add_paths(&descriptor, code);
    head.symbols = add_symbols(out, manifest->symbols, starting_sizes(graph, manifest->symbols));
    head.inputs = add_ports(out, graph->inputs, manifest->symbols);
    head.outputs = add_ports(out, graph->outputs, manifest->symbols);
    head.blocks = add_list(out, manifest->block_bounds.at, manifest->block_bounds.count, sizeof(int64_t));
    head.messages = add_strings(out, manifest->messages);
    head.constants = add_strings(out, graph->constants);
    head.metadata = add_properties(out, graph->metadata);
    head.build = add_properties(out, manifest->build);
    head.states = add_states(out, graph->outputs, manifest->written_whole);
    head.cuda_version = manifest->cuda.version;
    head.cuda_images = add_images(out, &manifest->cuda);
    head.cuda_kernels = add_cuda_kernels(out, &manifest->cuda);
    if (manifest->packing.decoder)
        describe_packing(&descriptor, &head, manifest->packing);

    add_string(out, ""); /* the last byte must be NUL */
    align(out);
    head.size = (uint32_t)out->size;
    memcpy(out->bytes, &head, sizeof head);
    return descriptor;
}
