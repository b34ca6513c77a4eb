/* Control flow on the host. What leaves a region is an output, or is copied into a block of its own, so each
 * region's memory is planned alone. */
#include "codegen/host.h"
#include "codegen/memory.h"

static bool defines(const Node *node, const Expr *size)
{
    return exprs_position(node->symbols, size) >= 0;
}

/* Gives the node's symbols among the sizes of its results the sizes of `values`, which may mention them. */
static void take_sizes(Host *host, const Node *node, Values values)
{
    Exprs symbols = {0}, sizes = {0};
    for (int i = 0; i < values.count; i++) {
        Shape shape = node->results.at[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            if (defines(node, shape.at[axis])) {
                PUSH(symbols, shape.at[axis]);
                PUSH(sizes, host_let(host, values.at[i]->shape.at[axis]));
            }
        }
    }
    for (int i = 0; i < symbols.count; i++)
        host_set(host, symbols.at[i], sizes.at[i]);
}

/* Makes `values` the node's first results, each in the block `offset` after its first. */
static void deliver(Host *host, const Node *node, Values values, Exprs blocks, Expr *offset)
{
    Exprs copies = {0};
    for (int i = 0; i < values.count; i++) {
        if (is_output(host, node->results.at[i])) {
            PUSH(copies, address_of(host, values.at[i]));
            continue;
        }
        PUSH(copies, host_variable());
        host_reserve(host, copies.at[i], ex_add(blocks.at[i], offset), bytes_of(values.at[i]), ex_index(0));
        host_copy(host, copies.at[i], values.at[i]);
    }
    for (int i = 0; i < values.count; i++)
        host_set(host, address_of(host, node->results.at[i]), copies.at[i]);
    take_sizes(host, node, values);
}

/* Gives each result an address and a block; the first `doubled` get a second block too. */
static Exprs allocate_results(Host *host, const Node *node, int doubled)
{
    Exprs blocks = {0};
    EACH (result, node->results) {
        int64_t bound = is_output(host, result) ? 0 : size_bound(bytes_of(result));
        set_address(host, result, host_variable());
        PUSH(blocks, new_block(host, bound));
        if (blocks.count <= doubled)
            new_block(host, bound);
    }
    return blocks;
}

void write_if(Host *host, const Node *node)
{
    Exprs blocks = allocate_results(host, node, 0);
    Stmt *choice =
        write_statement(&host->code, (Stmt){STMT_IF, .value = host_lower(host, node->fields.at[0].element)});
    for (int i = 0; i < 2; i++) {
        open_block(&host->code, i == 0 ? &choice->body : &choice->otherwise);
        write_region(host, node->regions.at[i]);
        deliver(host, node, node->regions.at[i]->results, blocks, ex_index(0));
        close_block(&host->code);
    }
}

static void begin_stack(Host *host, const Node *node, Value *stack, Expr *block)
{
    host_reserve(host, address_of(host, stack), block, ex_index(0), ex_index(0));
    for (int axis = 1; axis < stack->shape.rank; axis++)
        if (defines(node, stack->shape.at[axis]))
            host_set(host, stack->shape.at[axis], ex_index(0));
}

static void push_on_stack(Host *host, const Node *node, Value *stack, Expr *block, Value *item)
{
    Expr *iteration = node->symbols.at[0], *is_first = ex_eq(iteration, ex_index(0));
    for (int axis = 0; axis < item->shape.rank; axis++) {
        Expr *size = item->shape.at[axis], *kept = stack->shape.at[axis + 1];
        if (!defines(node, kept))
            continue;
        host_check(host, node, ex_or(is_first, ex_eq(kept, size)),
                   "a value that is gathered from all iterations changes its size from {} to {}", kept, size);
        host_set(host, kept, size);
    }
    Expr *used = ex_mul(iteration, bytes_of(item)), *address = address_of(host, stack);
    host_reserve(host, address, block, ex_add(used, bytes_of(item)), used);
    host_copy(host, ex_add(address, used), item);
}

void write_loop(Host *host, const Node *node)
{
    Region *body = node->regions.at[0];
    Values results = node->results;
    int carried = node->arguments.count;
    Exprs blocks = allocate_results(host, node, carried);
    Expr *iteration = node->symbols.at[0], *limit = host_let(host, node->fields.at[0].element);
    host_set(host, iteration, ex_index(0));
    deliver(host, node, node->arguments, blocks, ex_index(0));
    for (int i = 0; i < carried; i++)
        set_address(host, body->params.at[i], address_of(host, results.at[i]));
    for (int i = carried; i < results.count; i++)
        begin_stack(host, node, results.at[i], blocks.at[i]);

    /* Counted apart from the node's symbol, whose range may promise that it stays below the limit. */
    Expr *count = host_let(host, ex_index(0)), *going = ex_lt(count, limit);
    if (node->attributes.conditional)
        going = ex_and(going, host_lower(host, field_of(results.at[0]).element));
    open_block(&host->code, &write_statement(&host->code, (Stmt){STMT_WHILE, .value = going})->body);
    write_region(host, body);
    for (int i = carried; i < results.count; i++)
        push_on_stack(host, node, results.at[i], blocks.at[i], body->results.at[i]);
    host_set(host, count, ex_plus(count, 1));
    deliver(host, node, (Values){body->results.at, carried}, blocks, ex_mod(count, ex_index(2)));
    host_set(host, iteration, count);
    close_block(&host->code);
}
