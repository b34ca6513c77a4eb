/* The decoder of compressed weights, as a kernel, so that it is compiled for the artifact's processor. A task
 * is a chunk. The runtime has checked the hash of what it reads. */
#include "codegen/artifact/chunks.h"

enum { PACKED, UNPACKED, BUFFERS };

/* A slot tells its byte, its place among the slots of that byte, and their number less one. */
enum { PLACE_SHIFT = 8, FREQUENCY_SHIFT = PLACE_SHIFT + SLOT_BITS };

typedef struct {
    Kernel *k;
    Value *slots;
    Expr *from, *to, *bytes, *planes; /* as in Chunk */
    Expr *next;                       /* the position of the next word */
    Expr *states[STATES];
} Decoder;

static Expr *shifted(ScalarOp direction, Expr *x, int bits)
{
    return ex_binary(direction, x, ex_integer(U32, bits));
}

static Expr *slot_bits(Expr *x)
{
    return ex_binary(AND, x, ex_integer(U32, SLOTS - 1));
}

static Expr *chunk_member(Kernel *k, Expr *chunk, size_t offset)
{
    Expr *position =
        ex_plus(ex_times(chunk, sizeof(Chunk) / sizeof(int64_t)), (int64_t)(offset / sizeof(int64_t)));
    return let(k, ex_read(INDEX, PACKED, position));
}

static Expr *unpacked_byte(const Decoder *d, Expr *position)
{
    return ex_read(U8, UNPACKED, ex_add(d->to, position));
}

static Expr *next_word(const Decoder *d)
{
    return ex_cast(U32, ex_read(U16, PACKED, d->next));
}

static Expr *take_word(const Decoder *d)
{
    Expr *word = let(d->k, next_word(d));
    set(d->k, d->next, ex_plus(d->next, 1));
    return word;
}

static void fill_slots(const Decoder *d)
{
    Kernel *k = d->k;
    Expr *context = begin_for(k, ex_index(CONTEXTS));
    Expr *first = let(k, ex_index(0));
    Expr *byte = begin_for(k, ex_cast(INDEX, take_word(d)));
    Expr *frequency = take_word(d);
    Expr *place = begin_for(k, ex_cast(INDEX, frequency));
    Expr *slot = ex_add(ex_add(ex_cast(U32, byte), shifted(SHL, ex_cast(U32, place), PLACE_SHIFT)),
                        shifted(SHL, ex_plus(frequency, -1), FREQUENCY_SHIFT));
    set(k, ex_load(d->slots, TUPLE(context, ex_add(first, place))), slot);
    end(k);
    set(k, first, ex_add(first, ex_cast(INDEX, frequency)));
    end(k);
    end(k);
}

/* Takes a byte out of the first state, refills that without a branch, and sends it to the back. */
static Expr *take_byte(const Decoder *d, Expr *context)
{
    Kernel *k = d->k;
    Expr *slot = let(k, ex_load(d->slots, TUPLE(context, ex_cast(INDEX, slot_bits(d->states[0])))));
    Expr *frequency = ex_plus(shifted(SHR, slot, FREQUENCY_SHIFT), 1);
    Expr *rest = let(k, ex_add(ex_mul(frequency, shifted(SHR, d->states[0], SLOT_BITS)),
                               slot_bits(shifted(SHR, slot, PLACE_SHIFT))));
    Expr *refills = let(k, ex_cast(U32, ex_lt(rest, ex_integer(U32, LEAST_STATE))));
    for (int i = 1; i < STATES; i++)
        set(k, d->states[i - 1], d->states[i]);
    set(k, d->states[STATES - 1],
        ex_add(ex_binary(SHL, rest, ex_times(refills, WORD_BITS)), ex_mul(next_word(d), refills)));
    set(k, d->next, ex_add(d->next, ex_cast(INDEX, refills)));
    return ex_cast(U8, slot);
}

/* The memory starts as zeros, which gives the top plane its context. */
static void decode_planes(Decoder *d)
{
    Kernel *k = d->k;
    d->next = let(k, ex_floordiv(d->from, ex_index(sizeof(uint16_t))));
    for (int i = 0; i < STATES; i++) {
        Expr *low = take_word(d);
        d->states[i] = let(k, ex_add(low, shifted(SHL, take_word(d), WORD_BITS)));
    }
    Expr *below_top = begin_for(k, d->planes);
    fill_slots(d);
    Expr *element = begin_for(k, ex_floordiv(d->bytes, d->planes));
    Expr *top = ex_plus(ex_mul(ex_plus(element, 1), d->planes), -1);
    Expr *byte = take_byte(d, ex_cast(INDEX, ex_eq(unpacked_byte(d, top), ex_integer(U8, 0))));
    set(k, unpacked_byte(d, ex_sub(top, below_top)), byte);
    end(k);
    end(k);
}

static void copy_bytes(const Decoder *d)
{
    Expr *i = begin_for(d->k, d->bytes);
    set(d->k, unpacked_byte(d, i), ex_read(U8, PACKED, ex_add(d->from, i)));
    end(d->k);
}

Kernel *weight_decoder(int64_t chunks)
{
    Kernel *k = kernel_new("unpack_weights");
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        PUSH(k->buffers, NULL); /* they are no tensors of the graph */
    Expr *chunk = kernel_tasks(k, TUPLE(ex_index(chunks)), ex_index(1)).at[0];
    Decoder d = {k, new_scratch(k, U32, TUPLE(ex_index(CONTEXTS), ex_index(SLOTS)))};
    d.from = chunk_member(k, chunk, offsetof(Chunk, from));
    d.to = chunk_member(k, chunk, offsetof(Chunk, to));
    d.bytes = chunk_member(k, chunk, offsetof(Chunk, bytes));
    d.planes = chunk_member(k, chunk, offsetof(Chunk, planes));
    Expr *stored = ex_eq(d.planes, ex_index(0));
    begin_if(k, stored);
    copy_bytes(&d);
    end(k);
    begin_if(k, ex_not(stored));
    decode_planes(&d);
    end(k);
    kernel_finish(k);
    return k;
}
