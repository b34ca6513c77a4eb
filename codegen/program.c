#include "codegen/program.h"

#include "codegen/homes.h"
#include "codegen/host.h"
#include "codegen/offsets.h"
#include "ir/build.h"
#include "runtime/abi.h"
#include "support/text.h"

/* Expressions larger than this are computed once, into a variable. */
enum { MAX_INLINE_SIZE = 5 };

/* Repeated layers have equal offsets, so `variables` remembers what has been computed. */
static Expr *shorten(Host *host, Table *variables, Expr *size)
{
    if (size->size <= MAX_INLINE_SIZE)
        return size;
    Expr *variable = table_get(variables, size);
    if (!variable) {
        variable = ex_symbol("size", 0, INT64_MAX, 0);
        host_set(host, variable, size);
        table_put(variables, size, variable);
    }
    return variable;
}

static int64_t add_bounds(int64_t a, int64_t b)
{
    return a == NNC_ABI_UNBOUNDED || b == NNC_ABI_UNBOUNDED ? NNC_ABI_UNBOUNDED : a + b;
}

static int64_t larger_bound(int64_t a, int64_t b)
{
    return a == NNC_ABI_UNBOUNDED || b == NNC_ABI_UNBOUNDED ? NNC_ABI_UNBOUNDED : a > b ? a : b;
}

/* The least offset above some buffers, and its bound. */
static Expr *offset_above(Host *host, Table *variables, Buffers buffers, int64_t *bound)
{
    Expr *offset = ex_index(0);
    Table seen = {0};
    *bound = 0;
    EACH (buffer, buffers) {
        if (!table_get(&seen, buffer->end))
            offset = shorten(host, variables, ex_max(offset, buffer->end));
        table_put(&seen, buffer->end, buffer);
        *bound = larger_bound(*bound, buffer->end_bound);
    }
    return offset;
}

static void reserve_arena(Host *host, const Arena *arena)
{
    Expr *base = host_variable();
    Table checked = {0}, variables = {0};
    int64_t bound;
    EACH (buffer, arena->buffers) {
        Expr *offset = offset_above(host, &variables, buffer->below, &bound);
        Expr *bytes = padded_bytes_of(buffer->value);
        if (!table_get(&checked, bytes))
            check_size(host, buffer->value);
        table_put(&checked, bytes, buffer);
        buffer->address = ex_add(base, offset);
        buffer->end = shorten(host, &variables, ex_add(offset, bytes));
        buffer->end_bound = add_bounds(bound, size_bound(bytes));
    }
    Expr *bytes = offset_above(host, &variables, arena->buffers, &bound);
    host_reserve(host, base, new_block(host, bound), bytes, ex_index(0));
    host->program->likely_workspace_bytes += arena->likely_bytes;
}

static void write_computation(Host *host, const MemoryPlan *plan, const Node *node)
{
    EACH (result, node->results) {
        const Value *owner = outermost_home(result);
        const Buffer *buffer = table_get(&plan->buffers, owner);
        const Destination *destination = table_get(&host->destinations, owner);
        if (!table_get(&host->addresses, owner))
            set_address(host, owner, destination ? claim(host, owner, destination) : buffer->address);
    }
    host_compute(host, left_to_compute(host, node));
}

/* Loops over the axes that the check depends on. */
static void check_on_host(Host *host, const Node *node)
{
    const Field *fields = node->fields.at;
    Index index = index_over(fields[0].shape);
    int loops = 0;
    for (int axis = 0; axis < index.rank; axis++) {
        Expr *variable = index.at[axis];
        bool used = false;
        EACH (field, node->fields)
            used |= depends_on(field.element, variable);
        if (is_constant(variable))
            continue;
        Stmt loop = used ? (Stmt){STMT_FOR, .target = variable}
                         : (Stmt){STMT_IF, .value = ex_lt(ex_index(0), variable->extent)};
        open_block(&host->code, &write_statement(&host->code, loop)->body);
        loops++;
    }
    host_check(host, node, fields[0].element, node->attributes.message, fields[1].element, fields[2].element);
    while (loops--)
        close_block(&host->code);
}

/* A device goes on past a check that failed. That is safe only for a check of data: kernels that take
 * positions from data stop first, and the host hears of it before it fetches a size. */
static void write_check(Host *host, const Node *node)
{
    if (node->fields.at[0].shape.rank == 0 || (host->backend->on_device && node->operands.count == 0)) {
        check_on_host(host, node);
        return;
    }
    host_set(host, host->message, new_message(host, node, node->attributes.message));
    host_launch(host, node, host->backend->check_kernel(node, host->message));
}

/* A check on sizes alone is made as soon as they are known, before memory is reserved for wrong ones. */
static bool checks_sizes(const Node *node)
{
    return node->op == OP_CHECK && node->operands.count == 0 && node->fields.at[0].shape.rank == 0;
}

static Nodes *size_checks_by_stage(const Region *region, const MemoryPlan *plan)
{
    Nodes *checks = NEW_ARRAY(Nodes, region->nodes.count + 1);
    EACH (node, region->nodes) {
        int stage = 0;
        for (int i = 0; checks_sizes(node) && i < node->fields.count; i++)
            if (stage_of(plan, node->fields.at[i].element) > stage)
                stage = stage_of(plan, node->fields.at[i].element);
        if (checks_sizes(node))
            PUSH(checks[stage], node);
    }
    return checks;
}

static void write_node(Host *host, const MemoryPlan *plan, const Node *node)
{
    if (has_property(node, COMPUTES))
        write_computation(host, plan, node);
    else if (node->op == OP_CHECK && !checks_sizes(node))
        write_check(host, node);
    else if (node->op == OP_BIND)
        host_set(host, node->symbols.at[0], node->fields.at[0].element);
    else if (node->op == OP_IF)
        write_if(host, node);
    else if (node->op == OP_LOOP)
        write_loop(host, node);
}

/* `sites` has the number of sites before each of the region's nodes, and `bases` the place of each arena. */
static void note_tenancies(Program *program, const MemoryPlan *plan, const int *sites, const int64_t *bases,
                           int nodes)
{
    for (int stage = 0; stage < nodes; stage++)
        EACH (buffer, plan->arenas[stage].buffers)
            PUSH(program->tenancies, (Tenancy){padded_bytes_of(buffer->value), sites[buffer->first],
                                               sites[buffer->last < nodes ? buffer->last + 1 : nodes] - 1,
                                               bases[stage] + buffer->likely_offset});
}

void write_region(Host *host, Region *region)
{
    MemoryPlan plan = plan_memory(region, &host->destinations, host->backend->reuse_memory);
    Nodes *checks = size_checks_by_stage(region, &plan);
    int64_t *live = likely_live_bytes(&plan, region), outer = host->live_bytes;
    int *sites = NEW_ARRAY(int, region->nodes.count + 1);
    int64_t *bases = NEW_ARRAY(int64_t, region->nodes.count);
    for (int i = 0; i < region->nodes.count; i++) {
        sites[i] = host->program->sites.count;
        bases[i] = host->program->likely_workspace_bytes;
        host->live_bytes = outer + live[i];
        if (host->live_bytes > host->program->likely_live_bytes)
            host->program->likely_live_bytes = host->live_bytes;
        EACH (check, checks[i])
            write_check(host, check);
        if (plan.arenas[i].buffers.count)
            reserve_arena(host, &plan.arenas[i]);
        *cursor() = (Cursor){region, region->nodes.at[i]->origin};
        write_node(host, &plan, region->nodes.at[i]);
    }
    sites[region->nodes.count] = host->program->sites.count;
    note_tenancies(host->program, &plan, sites, bases, region->nodes.count);
    host->live_bytes = outer;
}

static void read_inputs(Host *host, const Graph *graph)
{
    Expr *inputs = ex_read(INDEX, CALL_BUFFER, ex_index(offsetof(nnc_abi_call, inputs) / 8));
    for (int i = 0; i < graph->inputs.count; i++) {
        Expr *address = ex_read(INDEX, ADDRESS_SPACE, ex_plus(inputs, i * INT64_C(8)));
        set_address(host, graph->body->params.at[i], host_let(host, address));
        for (int axis = 0; axis < graph->inputs.at[i].shape.rank; axis++)
            ex_collect(graph->inputs.at[i].shape.at[axis], SYMBOL, &host->program->manifest.symbols);
    }
    if (graph->seed) {
        Expr *seed = ex_read(U64, CALL_BUFFER, ex_index(offsetof(nnc_abi_call, seed) / 8));
        host_set(host, graph->seed, ex_cast(INDEX, ex_binary(REM, seed, ex_integer(U64, graph->seed->high))));
    }
}

static void cover_needs(Manifest *manifest, const Manifest *other)
{
    EACH (bound, other->block_bounds) {
        if (bound_at == manifest->block_bounds.count)
            PUSH(manifest->block_bounds, 0);
        manifest->block_bounds.at[bound_at] = larger_bound(manifest->block_bounds.at[bound_at], bound);
    }
    manifest->scratch_bound = larger_bound(manifest->scratch_bound, other->scratch_bound);
    manifest->frame_slots = other->frame_slots;
    for (int i = 0; other->written_whole && i < manifest->graph->outputs.count; i++)
        manifest->written_whole[i] |= other->written_whole[i];
}

Program *build_program(Graph *graph, const Backend *backend, const Manifest *earlier)
{
    Host host = {.backend = backend, .program = NEW(Program), .message = host_variable()};
    Cursor saved = *cursor();
    host.program->manifest.graph = graph;
    host.program->manifest.messages = earlier->messages;
    adopt_weights(&host, earlier->weights);
    read_inputs(&host, graph);
    route_outputs(&host, graph);
    write_region(&host, graph->body);
    host.program->host = host.code.body;
    cover_needs(&host.program->manifest, earlier);
    *cursor() = saved;
    return host.program;
}

const char *kernel_name(const Program *program, int number)
{
    const Kernel *kernel = program->kernels.at[number];
    return format("%s_%d%s%s", kernel->name, number, kernel->suffix ? kernel->suffix : "",
                  program->tag ? program->tag : "");
}
