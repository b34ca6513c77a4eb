/* Checking an artifact's descriptor, so that the rest of the runtime can follow its offsets blindly. */
#ifndef NNC_RUNTIME_DESCRIPTOR_H
#define NNC_RUNTIME_DESCRIPTOR_H

#include "runtime/image.h"

/* Checks the format, the checksum, and that every list, string and address is in bounds. */
nnc_status nnc_descriptor_check(const Image *image);

static inline const void *items_of(const nnc_abi_descriptor *descriptor, nnc_abi_list list)
{
    return (const char *)descriptor + list.offset;
}

static inline const char *text_of(const nnc_abi_descriptor *descriptor, nnc_abi_string string)
{
    return (const char *)descriptor + string;
}

#endif
