/* The placing of buffers, on lifetimes alone. */
#include "codegen/offsets.h"
#include "tests/unit/unit.h"

enum { LINE = 64 };

static void add_buffer(Arena *arena, int first, int last, int64_t lines)
{
    Buffer *buffer = NEW(Buffer);
    *buffer = (Buffer){.number = arena->buffers.count, .first = first, .last = last};
    buffer->likely_bytes = lines * LINE;
    PUSH(arena->buffers, buffer);
}

static Arena random_arena(uint64_t *state, int count, int longest)
{
    Arena arena = {0};
    for (int position = 0; arena.buffers.count < count; position += (int)random_between(state, 0, 2))
        add_buffer(&arena, position, position + (int)random_between(state, 0, longest),
                   random_between(state, 1, 40));
    lay_out(&arena, true);
    return arena;
}

/* As the program does at run time: each buffer goes just above those below it. Returns the top. */
static int64_t settle(Buffers buffers)
{
    int64_t top = 0;
    EACH (buffer, buffers) {
        buffer->likely_offset = 0;
        EACH (lower, buffer->below)
            if (lower->likely_offset + lower->likely_bytes > buffer->likely_offset)
                buffer->likely_offset = lower->likely_offset + lower->likely_bytes;
        if (buffer->likely_offset + buffer->likely_bytes > top)
            top = buffer->likely_offset + buffer->likely_bytes;
    }
    return top;
}

static bool any_collide(Buffers buffers)
{
    EACH (a, buffers)
        EACH (b, buffers)
            if (a != b && a->first <= b->last && b->first <= a->last &&
                a->likely_offset <= b->likely_offset && b->likely_offset < a->likely_offset + a->likely_bytes)
                return true;
    return false;
}

static void check_arena(uint64_t *state, int count, int longest)
{
    Arena arena = random_arena(state, count, longest);
    CU_ASSERT_FALSE(any_collide(arena.buffers));
    CU_ASSERT(settle(arena.buffers) <= arena.likely_bytes);
    EACH (buffer, arena.buffers)
        buffer->likely_bytes = random_between(state, 1, 400);
    settle(arena.buffers);
    CU_ASSERT_FALSE(any_collide(arena.buffers));
}

TEST(buffers_that_live_together_never_collide_at_any_sizes)
{
    uint64_t state = 1;
    for (int count = 1; count <= 100; count++)
        check_arena(&state, count, 1 + count % 20);
    check_arena(&state, 1500, 30);   /* several windows */
    check_arena(&state, 3000, 4000); /* so many survivors that they are summarised */
}

TEST(long_lives_go_first_where_that_packs_better)
{
    Arena arena = {0};
    add_buffer(&arena, 0, 1, 3);
    add_buffer(&arena, 0, 2, 3);
    add_buffer(&arena, 2, 3, 2);
    add_buffer(&arena, 3, 4, 4); /* if this is placed first, 8 lines are needed */
    lay_out(&arena, true);
    CU_ASSERT_EQUAL(arena.likely_bytes, 6 * LINE);
}

TEST(a_queue_of_very_many_buffers_is_packed_tightly)
{
    enum { ALIVE = 20000 };
    Arena arena = {0};
    for (int i = 0; i < 3 * ALIVE; i++)
        add_buffer(&arena, i, i + ALIVE - 1, 1);
    lay_out(&arena, true);
    CU_ASSERT(arena.likely_bytes >= (int64_t)ALIVE * LINE && arena.likely_bytes <= 1.2 * ALIVE * LINE);
}
