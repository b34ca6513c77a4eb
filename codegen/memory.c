#include "codegen/memory.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/abi.h"

/* Buffers are placed largest first, which packs well but is quadratic; so only this many at a time. */
enum { WINDOW = 512 };

Value *storage_of(Value *value)
{
    while (value->node->op == OP_RESHAPE)
        value = value->node->arguments.at[0];
    return value;
}

Expr *bytes_of(const Value *value)
{
    return ex_times(element_count(value->shape), dtype_bytes(value->dtype));
}

Expr *padded_bytes_of(const Value *value)
{
    Expr *lines = ex_ceildiv(ex_max(bytes_of(value), ex_index(0)), ex_index(NNC_ABI_ALIGNMENT));
    return ex_times(lines, NNC_ABI_ALIGNMENT);
}

int stage_of(const MemoryPlan *plan, Expr *e)
{
    int latest = 0;
    Exprs symbols = ex_find(e, SYMBOL);
    EACH (symbol, symbols) {
        const int *stage = table_get(&plan->stages, symbol);
        latest = stage && *stage > latest ? *stage : latest;
    }
    return latest;
}

/* Lifetimes. */

static Buffer *buffer_of(const MemoryPlan *plan, Value *value)
{
    return table_get(&plan->buffers, storage_of(value));
}

static void keep_until(const MemoryPlan *plan, Values values, int position)
{
    EACH (value, values) {
        Buffer *buffer = buffer_of(plan, value);
        if (buffer)
            buffer->last = position;
    }
}

static Buffer *new_buffer(MemoryPlan *plan, Value *value, int number, int position)
{
    Buffer *buffer = NEW(Buffer);
    *buffer = (Buffer){.value = value, .number = number, .first = position, .last = position};
    int64_t likely = likely_value(padded_bytes_of(value));
    buffer->likely_bytes = likely > 0 && likely < INT64_C(1) << 40 ? likely : NNC_ABI_ALIGNMENT;
    table_put(&plan->buffers, value, buffer);
    return buffer;
}

static Buffers find_lifetimes(MemoryPlan *plan, const Region *region, const Table *elsewhere)
{
    Buffers buffers = {0};
    for (int i = 0; i < region->nodes.count; i++) {
        const Node *node = region->nodes.at[i];
        keep_until(plan, node->operands, i);
        EACH (symbol, node->symbols)
            table_put(&plan->stages, symbol, duplicate(&(int){i + 1}, 1, sizeof(int)));
        EACH (result, node->results)
            if (has_property(node, COMPUTES) && !table_get(elsewhere, result))
                PUSH(buffers, new_buffer(plan, result, buffers.count, i));
    }
    keep_until(plan, region->results, region->nodes.count);
    return buffers;
}

/* Whether the node reads the buffer only in its epilogue, and only the element that it is about to write. */
static bool reads_in_step(const MemoryPlan *plan, const Node *node, const Buffer *buffer)
{
    const Value *result = node->results.at[0];
    Expr *position = flatten(index_over(result->shape), result->shape);
    for (int i = 0; i < node->fields.count; i++) {
        Exprs loads = ex_find(node->fields.at[i].element, LOAD);
        EACH (load, loads)
            if (buffer_of(plan, load->tensor) == buffer &&
                (i != RESULT || dtype_bytes(load->dtype) != dtype_bytes(result->dtype) ||
                 flatten(load_index(load), load->tensor->shape) != position))
                return false;
    }
    return true;
}

/* Moves the buffer's value into an operand that dies at its node, if there is one that it can overwrite. */
static bool compute_in_place(MemoryPlan *plan, const Buffer *buffer)
{
    const Node *node = buffer->value->node;
    if (buffer->value != node->results.at[0])
        return false;
    EACH (operand, node->operands) {
        Buffer *old = buffer_of(plan, operand);
        if (old && old->last == buffer->first && bytes_of(old->value) == bytes_of(buffer->value) &&
            reads_in_step(plan, node, old)) {
            old->last = buffer->last;
            table_put(&plan->buffers, buffer->value, old);
            return true;
        }
    }
    return false;
}

/* Offsets. */

static int larger_first(const void *first, const void *second)
{
    const Buffer *a = *(Buffer *const *)first, *b = *(Buffer *const *)second;
    return a->likely_bytes != b->likely_bytes ? (a->likely_bytes > b->likely_bytes ? -1 : 1)
                                              : a->number - b->number;
}

static int lower_first(const void *first, const void *second)
{
    const Buffer *a = *(Buffer *const *)first, *b = *(Buffer *const *)second;
    return a->likely_offset != b->likely_offset ? (a->likely_offset < b->likely_offset ? -1 : 1)
                                                : a->number - b->number;
}

/* Returns the position that it got. */
static int insert_by_offset(Buffers *list, Buffer *buffer)
{
    PUSH(*list, buffer);
    int at = list->count - 1;
    for (; at > 0 && list->at[at - 1]->likely_offset > buffer->likely_offset; at--)
        list->at[at] = list->at[at - 1];
    list->at[at] = buffer;
    return at;
}

static void drop_dead(Buffers *list, int position)
{
    int kept = 0;
    EACH (buffer, *list)
        if (buffer->last >= position)
            list->at[kept++] = buffer;
    list->count = kept;
}

static int64_t lowest_gap(Buffers placed, const Buffer *buffer)
{
    int64_t offset = 0;
    EACH (other, placed) {
        if (other->last < buffer->first || other->first > buffer->last)
            continue;
        if (other->likely_offset >= offset + buffer->likely_bytes)
            break;
        if (other->likely_offset + other->likely_bytes > offset)
            offset = other->likely_offset + other->likely_bytes;
    }
    return offset;
}

static void pack(Buffers buffers)
{
    Buffers placed = {0};
    Buffer *window[WINDOW];
    for (int start = 0; start < buffers.count; start += WINDOW) {
        size_t count = (size_t)(buffers.count - start < WINDOW ? buffers.count - start : WINDOW);
        drop_dead(&placed, buffers.at[start]->first);
        memcpy(window, buffers.at + start, count * sizeof(Buffer *));
        qsort(window, count, sizeof(Buffer *), larger_first);
        for (size_t i = 0; i < count; i++) {
            window[i]->likely_offset = lowest_gap(placed, window[i]);
            insert_by_offset(&placed, window[i]);
        }
    }
}

/* Orders each buffer against its neighbours at its birth. All others alive then are ordered through those. */
static void link_neighbours(Buffers buffers)
{
    Buffers live = {0};
    EACH (buffer, buffers) {
        drop_dead(&live, buffer->first);
        int at = insert_by_offset(&live, buffer);
        if (at > 0)
            PUSH(buffer->below, live.at[at - 1]);
        if (at + 1 < live.count)
            PUSH(live.at[at + 1]->below, buffer);
    }
}

static void stack_up(Buffers buffers)
{
    for (int i = 1; i < buffers.count; i++) {
        buffers.at[i]->likely_offset = buffers.at[i - 1]->likely_offset + buffers.at[i - 1]->likely_bytes;
        PUSH(buffers.at[i]->below, buffers.at[i - 1]);
    }
}

static void lay_out(Arena *arena, bool reuse)
{
    if (reuse) {
        pack(arena->buffers);
        link_neighbours(arena->buffers);
        qsort(arena->buffers.at, (size_t)arena->buffers.count, sizeof(Buffer *), lower_first);
    } else {
        stack_up(arena->buffers);
    }
    EACH (buffer, arena->buffers)
        if (buffer->likely_offset + buffer->likely_bytes > arena->likely_bytes)
            arena->likely_bytes = buffer->likely_offset + buffer->likely_bytes;
}

MemoryPlan plan_memory(const Region *region, const Table *elsewhere, bool reuse)
{
    MemoryPlan plan = {.arenas = NEW_ARRAY(Arena, region->nodes.count + 1)};
    Buffers buffers = find_lifetimes(&plan, region, elsewhere);
    EACH (buffer, buffers) {
        Arena *arena = &plan.arenas[stage_of(&plan, bytes_of(buffer->value))];
        if (!reuse || !compute_in_place(&plan, buffer))
            PUSH(arena->buffers, buffer);
    }
    for (int stage = 0; stage <= region->nodes.count; stage++)
        if (plan.arenas[stage].buffers.count)
            lay_out(&plan.arenas[stage], reuse);
    return plan;
}
