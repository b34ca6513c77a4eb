/* Growable arrays in the session's memory. A zeroed list is empty. */
#ifndef NNC_SUPPORT_LIST_H
#define NNC_SUPPORT_LIST_H

#include "support/session.h"

#define LIST(Type)                                                                                           \
    struct {                                                                                                 \
        __typeof__(Type) *at;                                                                                \
        int count, capacity;                                                                                 \
    }

/* Evaluates `list` more than once, but `item` once, and first: computing it may push to the same list. */
#define PUSH(list, ...)                                                                                      \
    do {                                                                                                     \
        __typeof__(*(list).at) pushed_ = (__VA_ARGS__);                                                      \
        (list).at = list_grow((list).at, (list).count, &(list).capacity, sizeof(pushed_));                   \
        (list).at[(list).count++] = pushed_;                                                                 \
    } while (0)

/* Loops with `item` as a copy of each element in turn. `break` and `continue` work as usual. */
#define EACH(item, list)                                                                                     \
    for (int item##_at = 0, item##_go = 1; item##_go && item##_at < (list).count; item##_at++)               \
        for (__typeof__(*(list).at) item = (item##_go = 0, (list).at[item##_at]); !item##_go; item##_go = 1)

typedef LIST(const char *) Strings;
typedef LIST(int64_t) Integers;

/* Returns storage that holds the `count` items and has room for one more. */
void *list_grow(void *items, int count, int *capacity, size_t size);

#endif
