/* The steps that the host program is made of. */
#include "codegen/host.h"

#include <assert.h>

#include "codegen/homes.h"
#include "codegen/kernel_cache.h"
#include "codegen/memory.h"
#include "ir/build.h"
#include "runtime/abi.h"
#include "support/text.h"

/* The least work, in vector operations, that repays handing it to another thread. */
enum { MIN_SHARED_COST = 8000 };

Expr *host_variable(void)
{
    return ex_symbol("host", INT64_MIN, INT64_MAX, 0);
}

void host_set(Host *host, Expr *symbol, Expr *value)
{
    write_statement(&host->code, (Stmt){STMT_SET, .target = symbol, .value = host_lower(host, value)});
}

Expr *host_let(Host *host, Expr *value)
{
    Expr *variable = host_variable();
    host_set(host, variable, value);
    return variable;
}

static Expr *append_weight(Host *host, Blob *data)
{
    Manifest *manifest = &host->program->manifest;
    int64_t offset = (manifest->weight_bytes + NNC_ABI_ALIGNMENT - 1) / NNC_ABI_ALIGNMENT * NNC_ABI_ALIGNMENT;
    PUSH(manifest->weights, (Weight){data, offset});
    manifest->weight_bytes = offset + (int64_t)data->size;
    return ex_plus(ex_read(INDEX, CALL_BUFFER, ex_index(offsetof(nnc_abi_call, weights) / 8)), offset);
}

/* Equal bytes are stored once, whatever their types and shapes, and whichever pass or packing made them. */
static Expr *weight_address(Host *host, Blob *data)
{
    Expr *address = table_get(&host->weights, data);
    if (address)
        return address;
    uint64_t hash = hash_bytes(data->data, data->size);
    address = table_find(&host->contents, hash, data, same_bytes);
    if (!address) {
        address = append_weight(host, data);
        table_store(&host->contents, hash, data, same_bytes, address);
    }
    table_put(&host->weights, data, address);
    return address;
}

void adopt_weights(Host *host, Weights weights)
{
    EACH (weight, weights)
        weight_address(host, weight.data);
}

Expr *address_of(Host *host, Value *value)
{
    value = storage_of(value);
    if (value->node->op == OP_CONST)
        return weight_address(host, value->node->attributes.data);
    if (value->home) {
        Location start = start_of(value);
        return ex_add(address_of(host, start.tensor), ex_times(start.position, dtype_bytes(value->dtype)));
    }
    Expr *address = table_get(&host->addresses, value);
    assert(address);
    return address;
}

void set_address(Host *host, const Value *value, Expr *address)
{
    table_put(&host->addresses, value, address);
}

static Expr *lower_load(Expr *e, void *context)
{
    Host *host = context;
    if (e->op != LOAD)
        return e;
    Location at = locate(e);
    Expr *offset = ex_times(at.position, dtype_bytes(e->dtype));
    return ex_read(e->dtype, host->backend->on_device ? DEVICE_SPACE : ADDRESS_SPACE,
                   ex_add(address_of(host, at.tensor), offset));
}

Expr *host_lower(Host *host, Expr *e)
{
    return ex_rewrite(e, OP_BIT(LOAD), lower_load, host);
}

Expr *new_block(Host *host, int64_t bound)
{
    PUSH(host->program->manifest.block_bounds, bound);
    return ex_index(host->program->manifest.block_bounds.count - 1);
}

void host_reserve(Host *host, Expr *address, Expr *block, Expr *bytes, Expr *keep)
{
    write_statement(&host->code, (Stmt){STMT_RESERVE, address, .arguments = EXPRS_OF(block, bytes, keep)});
}

static const char *describe_origin(const Node *node)
{
    const Origin *origin = node->origin;
    while (origin && origin->first)
        origin = origin->first;
    return origin ? format("node '%s' (%s)", printable(origin->name), printable(origin->type))
                  : ops[node->op].name;
}

Expr *new_message(Host *host, const Node *node, const char *text)
{
    Text message = {0};
    for (const char *c = describe_origin(node); *c; c++)
        text_append(&message, *c == '{' ? "{{" : c, *c == '{' ? 2 : 1);
    text_print(&message, ": %s", text);
    PUSH(host->program->manifest.messages, text_string(&message));
    return ex_index(host->program->manifest.messages.count - 1);
}

void host_check(Host *host, const Node *node, Expr *condition, const char *text, Expr *first, Expr *second)
{
    if (is_true(condition))
        return;
    Stmt *test = write_statement(&host->code, (Stmt){STMT_IF, .value = ex_not(host_lower(host, condition))});
    Exprs report = EXPRS_OF(new_message(host, node, text), first, second);
    for (int i = 1; i < report.count; i++)
        report.at[i] = host_lower(host, report.at[i]);
    open_block(&host->code, &test->body);
    write_statement(&host->code, (Stmt){STMT_FAIL, .arguments = report});
    close_block(&host->code);
}

void check_size(Host *host, const Value *value)
{
    const double limit = 0x1p44; /* far beyond any memory, yet sums of many such sizes do not overflow */
    if ((double)element_count(value->shape)->high < limit)
        return;
    Expr *count = ex_number(F64, 1);
    for (int axis = 0; axis < value->shape.rank; axis++)
        count = ex_mul(count, ex_cast(F64, value->shape.at[axis]));
    host_check(host, value->node, ex_lt(count, ex_number(F64, limit)),
               "its result would be too large for memory", ex_index(0), ex_index(0));
}

bool can_be_directed(const Host *host, const Region *region, Value *value)
{
    const Value *source = storage_of(value);
    return (has_property(source->node, COMPUTES) || is_fixed_stack(source)) &&
           source->node->region == region && !table_get(&host->destinations, source) &&
           bytes_of(source) == bytes_of(value);
}

void direct(Host *host, Value *value, Destination destination)
{
    table_put(&host->destinations, storage_of(value), duplicate(&destination, 1, sizeof destination));
}

Expr *claim(Host *host, const Value *value, const Destination *destination)
{
    check_size(host, value);
    if (destination->output)
        return claim_output(host, value);
    if (destination->block)
        host_reserve(host, destination->base, destination->block,
                     ex_add(destination->offset, bytes_of(value)), destination->offset);
    return ex_add(destination->base, destination->offset);
}

/* Such as "_1xNx384", since a profiler shows only symbols. */
static const char *shape_suffix(const Node *node)
{
    Shape shape = node->results.count ? node->results.at[0]->shape : NO_AXES;
    Text text = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        text_print(&text, "%c%s", axis ? 'x' : '_',
                   is_constant(shape.at[axis]) ? format("%.0f", constant_value(shape.at[axis])) : "N");
    return text_string(&text);
}

static int kernel_number(Host *host, const Node *node, Kernel *kernel)
{
    const char *key = kernel_finish(kernel);
    int *number = table_get_name(&host->kernel_numbers, key);
    if (!number) {
        number = duplicate(&host->program->kernels.count, 1, sizeof(int));
        table_put_name(&host->kernel_numbers, key, number);
        PUSH(host->program->kernels, kernel);
        kernel->suffix = shape_suffix(node);
    }
    return *number;
}

static void note_scratch(Manifest *manifest, Expr *bytes)
{
    int64_t bound = size_bound(bytes);
    if (manifest->scratch_bound != NNC_ABI_UNBOUNDED &&
        (bound == NNC_ABI_UNBOUNDED || bound > manifest->scratch_bound))
        manifest->scratch_bound = bound;
}

void host_launch(Host *host, const Node *node, Kernel *kernel)
{
    if (is_number(kernel->tasks, 0) || is_false(kernel->condition))
        return;
    Manifest *manifest = &host->program->manifest;
    int number = kernel_number(host, node, kernel);
    host->program->likely_launches += (int)likely_value(kernel->condition);
    note_scratch(manifest, kernel->scratch_bytes);
    Expr *grain = ex_ceildiv(ex_index(MIN_SHARED_COST), ex_max(kernel->task_cost, ex_index(1)));
    Exprs arguments =
        EXPRS_OF(ex_index(host->program->sites.count), kernel->tasks, grain, kernel->scratch_bytes);
    PUSH(host->program->site_names,
         format("%s for %s", kernel_name(host->program, number), describe_origin(node)));
    PUSH(host->program->sites, (Site){node, kernel, number});
    EACH (buffer, kernel->buffers)
        PUSH(arguments, address_of(host, buffer));
    EACH (symbol, kernel->symbols)
        PUSH(arguments, symbol);
    open_block(&host->code, &write_statement(&host->code, (Stmt){STMT_IF, .value = kernel->condition})->body);
    write_statement(&host->code, (Stmt){STMT_LAUNCH, .arguments = arguments, .kernel = number});
    close_block(&host->code);
}

void host_compute(Host *host, const Node *node)
{
    if (is_number(element_count(node->results.at[0]->shape), 0))
        return;
    Kernels kernels = cached_kernels(&host->kernel_cache, host->backend, node);
    Sites *sites = &host->program->sites;
    int first = sites->count;
    EACH (kernel, kernels)
        host_launch(host, node, kernel);
    for (int i = first; i < sites->count; i++)
        if (i + 1 == sites->count || sites->at[i + 1].kernel->condition != sites->at[i].kernel->condition)
            sites->at[i].flops = node->flops;
}

void host_copy(Host *host, Expr *address, Value *value)
{
    Value *copy = map(value->shape, field_of(value).element);
    set_address(host, copy, address);
    host_compute(host, copy->node);
}
