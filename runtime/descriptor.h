/* Checking an artifact's descriptor, so that the rest of the runtime can follow its offsets blindly. */
#ifndef NNC_RUNTIME_DESCRIPTOR_H
#define NNC_RUNTIME_DESCRIPTOR_H

#include "runtime/image.h"

/* Checks the format, the checksum, and that every list, string and address is in bounds. */
nnc_status nnc_descriptor_check(const Image *image);

/* The same for one that the linker has put into this program. Free the copy whatever the status. */
nnc_status nnc_descriptor_copy(const char *origin, nnc_abi_descriptor **copy);

/* The failure that the code reports with `fail`, or in nnc_abi_cuda_control. */
nnc_status nnc_bad_input(const nnc_abi_descriptor *descriptor, int64_t message, int64_t first,
                         int64_t second);

static inline bool is_compressed(const nnc_abi_descriptor *descriptor)
{
    return descriptor->packing.bytes != 0;
}

static inline const void *items_of(const nnc_abi_descriptor *descriptor, nnc_abi_list list)
{
    return (const char *)descriptor + list.offset;
}

static inline const char *text_of(const nnc_abi_descriptor *descriptor, nnc_abi_string string)
{
    return (const char *)descriptor + string;
}

#endif
