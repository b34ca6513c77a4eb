/* Changing a message's bytes at random mostly breaks the lengths of the messages around them, and the input
 * then gets no further than the first scan. This changes one field, at any depth, and mends those lengths. */
#include <string.h>

#include "tests/fuzz/fuzz.h"

enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };
enum { MAX_VARINT_BYTES = 10, LENGTH_BYTES = 2, MAX_LENGTH = (1 << 7 * LENGTH_BYTES) - 1 };

typedef struct {
    int type;
    size_t start, after_tag, payload, end;
} WireField;

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* Small, next to a power of two, or at the end of a type's range. */
static uint64_t awkward_number(unsigned *seed)
{
    static const int widths[] = {31, 32, 62, 63};
    int bits = below(seed, 2) ? (int)below(seed, 64) : widths[below(seed, LENGTH(widths))];
    uint64_t number =
        below(seed, 2) ? below(seed, 1 + below(seed, 28)) : (UINT64_C(1) << bits) - below(seed, 2);
    return below(seed, 4) ? number : -number;
}

static bool read_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < size; shift += 7) {
        *value |= (uint64_t)(data[*at] & 0x7f) << shift;
        if (data[(*at)++] < 0x80)
            return true;
    }
    return false;
}

static size_t write_varint(uint8_t *data, uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        data[size++] = (uint8_t)(value | 0x80);
    data[size] = (uint8_t)value;
    return size + 1;
}

static bool read_field(const uint8_t *data, size_t size, size_t at, WireField *field)
{
    uint64_t tag, length = 0, number;
    field->start = at;
    if (!read_varint(data, size, &at, &tag) || tag < 8)
        return false;
    field->type = (int)(tag % 8);
    field->after_tag = at;
    if (field->type == FIXED_32 || field->type == FIXED_64)
        length = field->type == FIXED_32 ? 4 : 8;
    else if ((field->type != VARINT && field->type != BYTES) ||
             !read_varint(data, size, &at, field->type == BYTES ? &length : &number))
        return false;
    field->payload = at;
    field->end = at + length;
    return length <= size - at;
}

/* Longer fields hold more to change, so they are likelier. Returns false if the bytes are not a message. */
static bool choose_field(const uint8_t *data, size_t size, unsigned *seed, WireField *chosen)
{
    size_t position = below(seed, size);
    WireField field = {0};
    while (field.end < size) {
        if (!read_field(data, size, field.end, &field))
            return false;
        if (field.start <= position)
            *chosen = field;
    }
    return true;
}

/* Text, or a tensor's elements. */
static size_t mutate_bytes(uint8_t *data, size_t size, size_t capacity, unsigned *seed)
{
    uint64_t number = awkward_number(seed);
    if (size == 0 || size % sizeof number != 0 || below(seed, 4) == 0)
        return capacity ? LLVMFuzzerMutate(data, size, size && below(seed, 2) ? size : capacity) : 0;
    memcpy(data + below(seed, size / sizeof number) * sizeof number, &number, sizeof number);
    return size;
}

static size_t mutate_message(uint8_t *data, size_t size, size_t capacity, unsigned *seed);

/* Drops, repeats or changes a field that may grow up to `limit`. Returns its new end. */
static size_t mutate_field(uint8_t *data, WireField field, size_t limit, unsigned *seed)
{
    size_t whole = field.end - field.start, length = field.end - field.payload, choice = below(seed, 24);
    if (choice == 0 || limit - field.end < MAX_VARINT_BYTES)
        return field.start;
    if (choice == 1 && limit - field.end >= whole) {
        memcpy(data + field.end, data + field.start, whole);
        return field.end + whole;
    }
    if (field.type == VARINT)
        return field.after_tag + write_varint(data + field.after_tag, awkward_number(seed));
    if (field.type != BYTES) {
        LLVMFuzzerMutate(data + field.payload, length, length);
        return field.end;
    }
    size_t payload = field.after_tag + LENGTH_BYTES;
    memmove(data + payload, data + field.payload, length);
    length = mutate_message(data + payload, length, limit - payload, seed);
    data[field.after_tag] = (uint8_t)(length | 0x80);
    data[field.after_tag + 1] = (uint8_t)(length >> 7);
    return payload + length;
}

static size_t mutate_message(uint8_t *data, size_t size, size_t capacity, unsigned *seed)
{
    WireField field = {0};
    if (size == 0 || size > MAX_LENGTH || below(seed, 50) == 0 || !choose_field(data, size, seed, &field))
        return mutate_bytes(data, size, capacity, seed);
    size_t rest = size - field.end, limit = capacity - rest;
    memmove(data + limit, data + field.end, rest);
    size_t end = mutate_field(data, field, limit, seed);
    memmove(data + end, data + limit, rest);
    return end + rest;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    return mutate_message(data, size, capacity, &seed);
}
