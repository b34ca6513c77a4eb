/* Each buffer in turn takes the lowest gap among those whose lives overlap its own: the largest first, or the
 * longest lived if that ends lower. This packs well but is quadratic, so it sees only a window of buffers at
 * a time, and a summary of the older ones. */
#include "codegen/offsets.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 512, MOST_SURVIVORS = 1024 };

/* Memory that is taken for a time. */
typedef struct {
    int64_t start, end;
    int first, last;
} Claim;

typedef LIST(Claim) Claims; /* lowest first */

static int larger_first(const void *first, const void *second)
{
    const Buffer *a = *(Buffer *const *)first, *b = *(Buffer *const *)second;
    return a->likely_bytes != b->likely_bytes ? (a->likely_bytes > b->likely_bytes ? -1 : 1)
                                              : a->number - b->number;
}

static int longer_first(const void *first, const void *second)
{
    const Buffer *a = *(Buffer *const *)first, *b = *(Buffer *const *)second;
    int excess = (a->last - a->first) - (b->last - b->first);
    return excess ? -excess : larger_first(first, second);
}

static int lower_first(const void *first, const void *second)
{
    const Buffer *a = *(Buffer *const *)first, *b = *(Buffer *const *)second;
    return a->likely_offset != b->likely_offset ? (a->likely_offset < b->likely_offset ? -1 : 1)
                                                : a->number - b->number;
}

/* Packing. */

static int64_t lowest_gap(Claims claims, const Buffer *buffer)
{
    int64_t offset = 0;
    EACH (claim, claims) {
        if (claim.last < buffer->first || claim.first > buffer->last)
            continue;
        if (claim.start >= offset + buffer->likely_bytes)
            break;
        offset = claim.end > offset ? claim.end : offset;
    }
    return offset;
}

static void place_buffer(Claims *claims, Buffer *buffer)
{
    int64_t start = buffer->likely_offset = lowest_gap(*claims, buffer);
    PUSH(*claims, (Claim){0});
    int at = claims->count - 1;
    for (; at > 0 && claims->at[at - 1].start > start; at--)
        claims->at[at] = claims->at[at - 1];
    claims->at[at] = (Claim){start, start + buffer->likely_bytes, buffer->first, buffer->last};
}

static void drop_dead(Claims *claims, int position)
{
    int kept = 0;
    EACH (claim, *claims)
        if (claim.last >= position)
            claims->at[kept++] = claim;
    claims->count = kept;
}

/* Joins small neighbours, among claims that are alive together, until few enough are left. */
static void summarise(Claims *claims)
{
    if (claims->count <= MOST_SURVIVORS)
        return;
    int64_t grain = claims->at[claims->count - 1].end / (MOST_SURVIVORS / 2);
    Claim *joined = claims->at;
    EACH (claim, *claims) {
        if (claim_at > 0 && claim.end - joined->start > grain)
            *++joined = claim;
        joined->end = claim.end;
        joined->last = claim.last > joined->last ? claim.last : joined->last;
    }
    claims->count = (int)(joined - claims->at) + 1;
}

static int64_t height(Buffers buffers)
{
    int64_t top = 0;
    EACH (buffer, buffers)
        if (buffer->likely_offset + buffer->likely_bytes > top)
            top = buffer->likely_offset + buffer->likely_bytes;
    return top;
}

/* Returns the bytes that it needed. */
static int64_t pack(Buffers buffers, int (*order)(const void *, const void *))
{
    Claims claims = {0};
    Buffer *window[WINDOW];
    for (int start = 0; start < buffers.count; start += WINDOW) {
        size_t count = (size_t)(buffers.count - start < WINDOW ? buffers.count - start : WINDOW);
        drop_dead(&claims, buffers.at[start]->first);
        summarise(&claims);
        memcpy(window, buffers.at + start, count * sizeof(Buffer *));
        qsort(window, count, sizeof(Buffer *), order);
        for (size_t i = 0; i < count; i++)
            place_buffer(&claims, window[i]);
    }
    return height(buffers);
}

/* Neighbours. */

/* How many buffers are born by this position, and before the one with this number. */
static int count_born(Buffers born, int position, int number)
{
    int low = 0, high = born.count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (born.at[middle]->first <= position && born.at[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Orders each buffer against its neighbour at birth, below it or above. All others alive then are ordered
 * through those. A segment tree over the births holds the latest step of the sweep that covered each. */
static void link_neighbours(Buffers born, Buffers sorted, bool upwards)
{
    int count = born.count, *latest = NEW_ARRAY(int, 2 * (size_t)count);
    for (int step = 1; step <= count; step++) {
        Buffer *buffer = sorted.at[upwards ? step - 1 : count - step];
        int low = count + count_born(born, buffer->first, buffer->number);
        int high = count + count_born(born, buffer->last, INT_MAX), nearest = 0;
        for (int at = low; at > 0; at /= 2)
            nearest = latest[at] > nearest ? latest[at] : nearest;
        if (nearest && upwards)
            PUSH(buffer->below, sorted.at[nearest - 1]);
        else if (nearest)
            PUSH(sorted.at[count - nearest]->below, buffer);
        for (; low < high; low /= 2, high /= 2) {
            if (low % 2)
                latest[low++] = step;
            if (high % 2)
                latest[--high] = step;
        }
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
        Buffers born = arena->buffers;
        born.at = duplicate(born.at, (size_t)born.count, sizeof(Buffer *));
        int64_t by_life = pack(born, longer_first);
        if (pack(born, larger_first) > by_life)
            pack(born, longer_first);
        qsort(arena->buffers.at, (size_t)born.count, sizeof(Buffer *), lower_first);
        link_neighbours(born, arena->buffers, true);
        link_neighbours(born, arena->buffers, false);
    } else {
        stack_up(arena->buffers);
    }
    arena->likely_bytes = height(arena->buffers);
}

int64_t *likely_live_bytes(const MemoryPlan *plan, const Region *region)
{
    int count = region->nodes.count;
    int64_t *live = NEW_ARRAY(int64_t, count + 2);
    for (int stage = 0; stage <= count; stage++) {
        EACH (buffer, plan->arenas[stage].buffers) {
            live[buffer->first] += buffer->likely_bytes;
            live[buffer->last + 1] -= buffer->likely_bytes;
        }
    }
    for (int i = 1; i < count; i++)
        live[i] += live[i - 1];
    return live;
}
