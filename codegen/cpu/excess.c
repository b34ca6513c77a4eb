#include "codegen/cpu/excess.h"

#include <stdlib.h>
#include <string.h>

#include "ir/build.h"
#include "support/text.h"

enum { LIMIT = 128, MAX_STEP = 8, MAX_VECTOR_BYTES = 64 };

typedef struct {
    size_t size; /* of a vector */
    Text words, vectors, masks;
} Removed;

/* What a pair of weights adds to the sum of one sign. */
static int load_of(const int8_t *pair, int sign)
{
    int first = sign * pair[0], second = sign * pair[1];
    return (first > 0 ? first : 0) + (second > 0 ? second : 0);
}

/* Of `count` vectors, the one that adds most to a sum that overflows; or -1 if none does. */
static int find_culprit(const int8_t *vectors, int count, size_t size)
{
    int16_t sums[MAX_VECTOR_BYTES] = {0}, magnitudes[MAX_VECTOR_BYTES] = {0};
    for (const int8_t *vector = vectors; vector < vectors + (size_t)count * size; vector += size) {
        for (size_t i = 0; i < size; i++) {
            sums[i] = (int16_t)(sums[i] + vector[i]);
            magnitudes[i] = (int16_t)(magnitudes[i] + abs(vector[i]));
        }
    }
    for (size_t i = 0; i < size; i += 2) {
        int sum = sums[i] + sums[i + 1], sign = sum > 0 ? 1 : -1, worst = 0;
        if (magnitudes[i] + magnitudes[i + 1] + abs(sum) <= 2 * LIMIT)
            continue;
        for (int v = 1; v < count; v++)
            if (load_of(vectors + (size_t)v * size + i, sign) >
                load_of(vectors + (size_t)worst * size + i, sign))
                worst = v;
        return worst;
    }
    return -1;
}

/* A vector that overflows even alone gives up only every second byte, since one weight always fits. */
static void remove_vector(Removed *removed, int8_t *vector, uint32_t word)
{
    int8_t taken[MAX_VECTOR_BYTES] = {0};
    uint8_t mask[WORD_BYTES] = {0};
    size_t stride = find_culprit(vector, 1, removed->size) < 0 ? 1 : 2;
    for (size_t i = 0; i < removed->size; i += stride) {
        taken[i] = vector[i];
        mask[i % WORD_BYTES] |= vector[i] ? UINT8_MAX : 0;
        vector[i] = 0;
    }
    text_append(&removed->words, &word, sizeof word);
    text_append(&removed->vectors, taken, removed->size);
    text_append(&removed->masks, mask, sizeof mask);
}

static void make_step_safe(Removed *removed, int8_t *vectors, int step, int64_t first_word)
{
    for (int v; (v = find_culprit(vectors, step, removed->size)) >= 0;)
        remove_vector(removed, vectors + (size_t)v * removed->size, (uint32_t)(first_word + v));
}

static int64_t entries_of(const Removed *removed)
{
    return (int64_t)(removed->words.size / sizeof(uint32_t));
}

/* For each word, judged by steps from all over the weights. */
static double excess_rate(BytePanels weights, int step)
{
    enum { SAMPLES = 512 };
    Removed removed = {(size_t)weights.lanes * WORD_BYTES};
    int64_t steps = weights.panels * weights.words / step, samples = steps < SAMPLES ? steps : SAMPLES;
    for (int64_t i = 0; i < samples; i++) {
        int8_t copy[MAX_STEP * MAX_VECTOR_BYTES] = {0};
        size_t size = (size_t)step * removed.size;
        memcpy(copy, weights.bytes + (size_t)(i * steps / samples) * size, size);
        make_step_safe(&removed, copy, step, 0);
    }
    return (double)entries_of(&removed) / (double)(samples * step);
}

int words_per_step(BytePanels weights, int64_t run)
{
    const double excess_cost = 8; /* three instructions, more loads, and a loop that is hard to predict */
    int best = 1;
    double least = 3 + excess_cost * excess_rate(weights, 1);
    for (int step = 2; step <= MAX_STEP; step++) {
        double cost = run % step ? least : 2 + 1.0 / step + excess_cost * excess_rate(weights, step);
        best = cost < least ? step : best;
        least = cost < least ? cost : least;
    }
    return best;
}

static Value *constant_from(DType dtype, Shape shape, const Text *bytes)
{
    Blob *data = blob_new(bytes->size);
    memcpy(data->data, bytes->bytes, bytes->size);
    return constant(dtype, shape, data);
}

Excess remove_excess(BytePanels weights, int step)
{
    Removed removed = {(size_t)weights.lanes * WORD_BYTES};
    Text starts = {0};
    for (int64_t panel = 0; panel <= weights.panels; panel++) {
        text_append(&starts, &(uint32_t){(uint32_t)entries_of(&removed)}, sizeof(uint32_t));
        for (int64_t word = 0; panel < weights.panels && word < weights.words; word += step)
            make_step_safe(&removed, weights.bytes + (size_t)(panel * weights.words + word) * removed.size,
                           step, word);
    }
    if (!entries_of(&removed))
        return (Excess){0};
    Expr *entries = ex_index(entries_of(&removed));
    return (Excess){constant_from(U32, TUPLE(ex_index(weights.panels + 1)), &starts),
                    constant_from(U32, TUPLE(entries), &removed.words),
                    constant_from(I8, TUPLE(entries, ex_index((int64_t)removed.size)), &removed.vectors),
                    constant_from(I32, TUPLE(entries), &removed.masks)};
}
