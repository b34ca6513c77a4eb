/* The key of a build: a hash of all that its bytes depend on. */
#ifndef NNC_CLI_CACHE_KEY_H
#define NNC_CLI_CACHE_KEY_H

#include <xxhash.h>

#include "cli/compile/driver.h"

/* `source` is the hash of the model and its external data. Fails if a file cannot be read. */
XXH128_hash_t build_key(const char *source, const CompileOptions *options);

#endif
