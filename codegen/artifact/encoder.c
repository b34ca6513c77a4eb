/* Entropy coding of weights. rANS decodes in the opposite order, so a chunk is written from its end. */
#include <math.h>

#include "codegen/artifact/chunks.h"
#include "support/parallel.h"

enum { CHUNK_BYTES = 1 << 20, MOST_PLANES = 4, BYTE_VALUES = 256 };

/* A chunk that would keep more of its size is not worth decoding. */
static const double WORTHWHILE = 0.99;

typedef struct {
    uint32_t at[CONTEXTS][BYTE_VALUES];
} Histogram;

typedef struct {
    Chunk chunk;
    const uint8_t *source;
    Blob *room; /* as large as the source */
    uint16_t *next;
    uint32_t states[STATES];
} Encoder;

static int context_of(const uint8_t *element, int plane, int planes)
{
    return plane == planes - 1 || element[planes - 1] == 0;
}

static Histogram count_bytes(const Encoder *encoder, int plane, int planes)
{
    Histogram counts = {0};
    const uint8_t *end = encoder->source + encoder->chunk.bytes;
    for (const uint8_t *element = encoder->source; element < end; element += planes)
        counts.at[context_of(element, plane, planes)][element[plane]]++;
    return counts;
}

/* Of the bytes up to the last that occurs. */
static int used_length(const uint32_t *counts)
{
    int length = BYTE_VALUES;
    while (length && !counts[length - 1])
        length--;
    return length;
}

/* The byte that gains most from one more slot, or loses least from one fewer. */
static int best_to_change(const uint32_t *counts, const uint32_t *frequencies, int change)
{
    int best = 0;
    double best_gain = -INFINITY;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        if (!counts[byte] || (int)frequencies[byte] + change == 0)
            continue;
        double gain = change * (counts[byte] / (frequencies[byte] + change * 0.5));
        if (gain > best_gain) {
            best = byte;
            best_gain = gain;
        }
    }
    return best;
}

/* Shares out the slots in proportion to the counts, with at least one for each byte that occurs. */
static void share_slots(const uint32_t *counts, uint32_t *frequencies)
{
    uint64_t total = 0;
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        total += counts[byte];
    if (!total)
        return;
    int spare = SLOTS;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        uint64_t share = (counts[byte] * (uint64_t)SLOTS + total / 2) / total;
        frequencies[byte] = (uint32_t)(share ? share : counts[byte] > 0);
        spare -= (int)frequencies[byte];
    }
    for (int change = spare < 0 ? -1 : 1; spare; spare -= change)
        frequencies[best_to_change(counts, frequencies, change)] += (uint32_t)change;
}

static Histogram frequencies_for(const Histogram *counts)
{
    Histogram frequencies = {0};
    for (int context = 0; context < CONTEXTS; context++)
        share_slots(counts->at[context], frequencies.at[context]);
    return frequencies;
}

static double expected_bytes(const Encoder *encoder, int planes)
{
    double bits = STATES * 2 * WORD_BITS;
    for (int plane = 0; plane < planes; plane++) {
        Histogram counts = count_bytes(encoder, plane, planes), frequencies = frequencies_for(&counts);
        for (int context = 0; context < CONTEXTS; context++) {
            bits += (1 + used_length(counts.at[context])) * WORD_BITS;
            for (int byte = 0; byte < BYTE_VALUES; byte++)
                if (counts.at[context][byte])
                    bits += counts.at[context][byte] * (SLOT_BITS - log2(frequencies.at[context][byte]));
        }
    }
    return bits / 8;
}

/* By trial, because packed weights may mix types. */
static int best_planes(const Encoder *encoder)
{
    int best = 0;
    double least = WORTHWHILE * (double)encoder->chunk.bytes;
    for (int planes = 1; planes <= MOST_PLANES && encoder->chunk.bytes % planes == 0; planes *= 2) {
        double bytes = expected_bytes(encoder, planes);
        if (bytes < least) {
            best = planes;
            least = bytes;
        }
    }
    return best;
}

static bool is_full(const Encoder *encoder)
{
    return encoder->next == encoder->room->data;
}

static void put_word(Encoder *encoder, uint32_t word)
{
    if (!is_full(encoder))
        *--encoder->next = (uint16_t)word;
}

static uint32_t with_byte(Encoder *encoder, uint32_t state, uint32_t first_slot, uint32_t frequency)
{
    if (state >> (32 - SLOT_BITS) >= frequency) {
        put_word(encoder, state);
        state >>= WORD_BITS;
    }
    return (state / frequency << SLOT_BITS) + state % frequency + first_slot;
}

static void put_frequencies(Encoder *encoder, const uint32_t *frequencies)
{
    int length = used_length(frequencies);
    for (int byte = length - 1; byte >= 0; byte--)
        put_word(encoder, frequencies[byte]);
    put_word(encoder, (uint32_t)length);
}

static void encode_plane(Encoder *encoder, int plane, int planes)
{
    Histogram counts = count_bytes(encoder, plane, planes), frequencies = frequencies_for(&counts);
    Histogram starts = {0};
    for (int context = 0; context < CONTEXTS; context++)
        for (int byte = 1; byte < BYTE_VALUES; byte++)
            starts.at[context][byte] = starts.at[context][byte - 1] + frequencies.at[context][byte - 1];
    uint64_t count = (uint64_t)(encoder->chunk.bytes / planes),
             earlier = count * (uint64_t)(planes - 1 - plane);
    for (uint64_t i = count; i-- > 0;) {
        const uint8_t *element = encoder->source + i * (uint64_t)planes;
        int context = context_of(element, plane, planes), byte = element[plane];
        uint32_t *state = &encoder->states[(earlier + i) % STATES];
        *state = with_byte(encoder, *state, starts.at[context][byte], frequencies.at[context][byte]);
    }
    for (int context = CONTEXTS - 1; context >= 0; context--)
        put_frequencies(encoder, frequencies.at[context]);
}

static uint16_t *end_of_room(const Encoder *encoder)
{
    return (uint16_t *)encoder->room->data + encoder->room->size / sizeof(uint16_t);
}

static void encode_chunk(void *encoders, int number)
{
    Encoder encoder = ((Encoder *)encoders)[number]; /* a copy, as neighbours share cache lines */
    int planes = best_planes(&encoder);
    encoder.next = end_of_room(&encoder);
    for (int i = 0; i < STATES; i++)
        encoder.states[i] = LEAST_STATE;
    for (int plane = 0; plane < planes; plane++)
        encode_plane(&encoder, plane, planes);
    for (int i = STATES - 1; i >= 0; i--) {
        put_word(&encoder, encoder.states[i] >> WORD_BITS);
        put_word(&encoder, encoder.states[i]);
    }
    encoder.chunk.planes = is_full(&encoder) ? 0 : planes;
    ((Encoder *)encoders)[number] = encoder;
}

static Blob *packed_bytes(const Encoder *encoder)
{
    if (!encoder->chunk.planes)
        return blob_view(encoder->source, (size_t)encoder->chunk.bytes);
    return blob_view(encoder->next, (size_t)(end_of_room(encoder) - encoder->next) * sizeof(uint16_t));
}

static int64_t append(Manifest *packed, Blob *data)
{
    int64_t offset = packed->weight_bytes + packed->weight_bytes % (int64_t)sizeof(uint16_t);
    PUSH(packed->weights, (Weight){data, offset});
    packed->weight_bytes = offset + (int64_t)data->size;
    return offset;
}

Manifest encode_weights(const Manifest *manifest)
{
    LIST(Encoder) encoders = {0};
    EACH (weight, manifest->weights) {
        for (size_t start = 0; start < weight.data->size; start += CHUNK_BYTES) {
            size_t bytes = weight.data->size - start < CHUNK_BYTES ? weight.data->size - start : CHUNK_BYTES;
            PUSH(encoders, (Encoder){{.to = weight.offset + (int64_t)start, .bytes = (int64_t)bytes},
                                     (const uint8_t *)weight.data->data + start,
                                     blob_new(bytes)});
        }
    }
    run_in_parallel(encode_chunk, encoders.at, encoders.count);

    Manifest packed = *manifest;
    packed.packing = (Packing){.unpacked_bytes = manifest->weight_bytes, .chunks = encoders.count};
    packed.weights = (Weights){0};
    packed.weight_bytes = 0;
    Chunk *directory = NEW_ARRAY(Chunk, encoders.count);
    append(&packed, blob_view(directory, (size_t)encoders.count * sizeof(Chunk)));
    EACH (encoder, encoders) {
        directory[encoder_at] = encoder.chunk;
        directory[encoder_at].from = append(&packed, packed_bytes(&encoder));
    }
    return packed;
}
