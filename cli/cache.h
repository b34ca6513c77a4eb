/* The cache: a folder with a subfolder for each kind of entry, and a file for each entry, named by its key.
 * An entry is replaced in one step, so processes need no locks. */
#ifndef NNC_CLI_CACHE_H
#define NNC_CLI_CACHE_H

#include "support/blob.h"
#include "support/list.h"

typedef enum { CACHE_TUNING, CACHE_KINDS } CacheKind;

const char *cache_kind_name(CacheKind kind);

/* NNC_CACHE_DIR, else nnc in the XDG cache folder. Fails if the environment does not even name a home. */
const char *cache_folder(void);

/* NULL if there is no such entry, or it cannot be read. */
Blob *cache_read(CacheKind kind, uint64_t key);

/* Returns NULL, or why it could not. */
const char *cache_write(CacheKind kind, uint64_t key, const void *data, size_t size);

/* In ascending order. */
typedef LIST(uint64_t) Keys;
Keys cache_keys(CacheKind kind);

/* Removes the entries and what a killed writer has left, and nothing else. Returns how many entries. */
int cache_clear(CacheKind kind);

#endif
