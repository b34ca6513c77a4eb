/* Hash tables in the session's memory. A zeroed table is empty. There is no way to iterate, so that nothing
 * the compiler writes can depend on an address. */
#ifndef NNC_SUPPORT_TABLE_H
#define NNC_SUPPORT_TABLE_H

#include "support/session.h"

typedef struct {
    struct TableEntry *entries;
    size_t count, capacity;
} Table;

typedef bool KeysEqual(const void *a, const void *b);

/* Returns the value stored for `key`, or NULL. The table keeps `key` by reference. Use one `equal` for the
 * life of a table; NULL compares addresses. */
void *table_find(const Table *table, uint64_t hash, const void *key, KeysEqual *equal);
void table_store(Table *table, uint64_t hash, const void *key, KeysEqual *equal, void *value);

/* Keyed by address. */
void *table_get(const Table *table, const void *key);
void table_put(Table *table, const void *key, void *value);

/* Keyed by text. */
void *table_get_name(const Table *table, const char *name);
void table_put_name(Table *table, const char *name, void *value);

uint64_t hash_bytes(const void *data, size_t size);
uint64_t hash_combine(uint64_t hash, uint64_t word);

#endif
