#include "support/list.h"

#include <limits.h>
#include <string.h>

void *list_grow(void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        fail("out of memory");
    *capacity = count ? 2 * count : 2;
    void *larger = allocate((size_t)*capacity, size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}
