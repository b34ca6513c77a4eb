#include "codegen/offsets.h"

#include <stdlib.h>
#include <string.h>

/* Buffers are placed largest first, which packs well but is quadratic; so only this many at a time. */
enum { WINDOW = 512 };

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

void lay_out(Arena *arena, bool reuse)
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
