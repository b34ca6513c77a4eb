/* The cache of artifacts. */
#ifndef NNC_CLI_CACHE_BUILDS_H
#define NNC_CLI_CACHE_BUILDS_H

#include "cli/compile/driver.h"

/* As compile_model, but through the cache where nothing is to be measured or shown along the way. */
Compilation compile_or_reuse(const char *model, const char *output, const CompileOptions *options);

/* For a list of entries; NULL if it is damaged. */
const char *summarise_build(const Blob *entry);

#endif
