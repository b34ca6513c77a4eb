#include "runtime/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t nnc_hash(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

static Digest digest_of(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (Digest){hash.high64, hash.low64};
}

Digest nnc_digest(Digest earlier, const void *bytes, size_t size)
{
    const Digest both[] = {earlier, digest_of(bytes, size)};
    return digest_of(both, sizeof both);
}
