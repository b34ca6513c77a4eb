/* XXH3, compiled in once, so that the runtime needs no further library. */
#ifndef NNC_RUNTIME_HASH_H
#define NNC_RUNTIME_HASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} Digest;

uint64_t nnc_hash(const void *bytes, size_t size, uint64_t seed);

/* 128 bits, of the bytes and of all that went into `earlier`. */
Digest nnc_digest(Digest earlier, const void *bytes, size_t size);

#endif
