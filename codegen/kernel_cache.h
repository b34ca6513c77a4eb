/* Models repeat their layers, so kernels are generated once for nodes that differ only in which tensors they
 * read and write. */
#ifndef NNC_CODEGEN_KERNEL_CACHE_H
#define NNC_CODEGEN_KERNEL_CACHE_H

#include "codegen/program.h"

/* The back end's kernels for the node, or those of an earlier one like it, given this one's tensors. */
Kernels cached_kernels(Table *cache, const Backend *backend, const Node *node);

#endif
