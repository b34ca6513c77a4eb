/* Counting by name. */
#ifndef NNC_FRONTEND_COUNTS_H
#define NNC_FRONTEND_COUNTS_H

#include "support/list.h"
#include "support/table.h"

typedef struct {
    const char *name;
    int64_t count;
} Count;

typedef struct {
    LIST(Count *) list; /* in order of first use */
    Table by_name;
} Counts;

static inline void add_count(Counts *counts, const char *name, int64_t count)
{
    Count *entry = table_get_name(&counts->by_name, name);
    if (!entry) {
        entry = duplicate(&(Count){name}, 1, sizeof *entry);
        table_put_name(&counts->by_name, name, entry);
        PUSH(counts->list, entry);
    }
    entry->count += count;
}

#endif
