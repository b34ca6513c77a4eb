/* The cache: a folder with a subfolder for each kind of entry, and a file for each entry, named by its key.
 * An entry is replaced in one step, so processes need no locks. Its time of change is that of its last
 * use. */
#ifndef NNC_CLI_CACHE_H
#define NNC_CLI_CACHE_H

#include "support/blob.h"
#include "support/list.h"

typedef enum { CACHE_TUNING, CACHE_BUILD, CACHE_KINDS } CacheKind;

enum { MOST_TUNING_BYTES = 20000000 };

const char *cache_kind_name(CacheKind kind);

/* NNC_CACHE_DIR, else nnc in the XDG cache folder. Fails if the environment does not even name a home. */
const char *cache_folder(void);

/* The most bytes that builds may take: NNC_CACHE_SIZE, or 4 GB. */
int64_t cache_limit(void);

/* NULL if there is no such entry, or it cannot be read. */
Blob *cache_read(CacheKind kind, uint64_t key);

/* Returns NULL, or why it could not. */
const char *cache_write(CacheKind kind, uint64_t key, const Blob *parts, int count);

void cache_touch(CacheKind kind, uint64_t key);

/* Removes the entries that were used longest ago, until at most `bytes` are left. Failures are ignored. */
void cache_trim(CacheKind kind, int64_t bytes);

/* In ascending order. */
typedef LIST(uint64_t) Keys;
Keys cache_keys(CacheKind kind);

/* Removes the entries and what a killed writer has left, and nothing else. Returns how many entries. */
int cache_clear(CacheKind kind);

#endif
