#include "support/table.h"

#include <string.h>
#include <xxhash.h>

typedef struct TableEntry {
    uint64_t hash;
    const void *key;
    void *value;
} TableEntry;

uint64_t hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

uint64_t hash_combine(uint64_t hash, uint64_t word)
{
    return XXH3_64bits_withSeed(&word, sizeof word, hash);
}

/* Returns the key's entry, or the empty one where it belongs. */
static TableEntry *probe(const Table *table, uint64_t hash, const void *key, KeysEqual *equal)
{
    for (size_t i = hash;; i++) {
        TableEntry *entry = &table->entries[i & (table->capacity - 1)];
        if (!entry->key || entry->key == key || (equal && entry->hash == hash && equal(entry->key, key)))
            return entry;
    }
}

static void grow(Table *table)
{
    Table larger = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 8};
    larger.entries = NEW_ARRAY(TableEntry, larger.capacity);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].key)
            *probe(&larger, table->entries[i].hash, table->entries[i].key, NULL) = table->entries[i];
    *table = larger;
}

void *table_find(const Table *table, uint64_t hash, const void *key, KeysEqual *equal)
{
    return table->count ? probe(table, hash, key, equal)->value : NULL;
}

void table_store(Table *table, uint64_t hash, const void *key, KeysEqual *equal, void *value)
{
    if (4 * table->count >= 3 * table->capacity)
        grow(table);
    TableEntry *entry = probe(table, hash, key, equal);
    table->count += !entry->key;
    *entry = (TableEntry){hash, key, value};
}

void *table_get(const Table *table, const void *key)
{
    return table_find(table, hash_combine(0, (uintptr_t)key), key, NULL);
}

void table_put(Table *table, const void *key, void *value)
{
    table_store(table, hash_combine(0, (uintptr_t)key), key, NULL, value);
}

static bool names_equal(const void *a, const void *b)
{
    return strcmp(a, b) == 0;
}

void *table_get_name(const Table *table, const char *name)
{
    return table_find(table, hash_bytes(name, strlen(name)), name, names_equal);
}

void table_put_name(Table *table, const char *name, void *value)
{
    table_store(table, hash_bytes(name, strlen(name)), name, names_equal, value);
}
