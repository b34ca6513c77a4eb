/* Hash tables, against a plain array. */
#include "support/table.h"
#include "support/text.h"
#include "tests/unit/unit.h"

enum { KEYS = 500 };

TEST(addresses_and_names_agree_with_an_array)
{
    Table by_address = {0}, by_name = {0};
    void *expected[KEYS] = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 4 * KEYS; step++) {
        int key = (int)random_between(&seed, 0, KEYS - 1);
        CU_ASSERT_PTR_EQUAL(table_get(&by_address, &expected[key]), expected[key]);
        CU_ASSERT_PTR_EQUAL(table_get_name(&by_name, format("%d", key)), expected[key]);
        expected[key] = step % 7 ? NEW(int) : NULL;
        table_put(&by_address, &expected[key], expected[key]);
        table_put_name(&by_name, format("%d", key), expected[key]);
    }
    CU_ASSERT(by_name.count <= KEYS && by_name.count == by_address.count);
}

static bool same_number(const void *a, const void *b)
{
    return *(const int *)a == *(const int *)b;
}

TEST(keys_that_share_a_hash_stay_apart)
{
    Table table = {0};
    int *keys = NEW_ARRAY(int, KEYS);
    for (int i = 0; i < KEYS; i++) {
        keys[i] = i;
        table_store(&table, UINT64_MAX, &keys[i], same_number, &keys[i]);
    }
    for (int i = 0; i <= KEYS; i++)
        CU_ASSERT_PTR_EQUAL(table_find(&table, UINT64_MAX, &i, same_number), i < KEYS ? &keys[i] : NULL);
}

TEST(combining_hashes_depends_on_order)
{
    CU_ASSERT_NOT_EQUAL(hash_combine(hash_combine(0, 1), 2), hash_combine(hash_combine(0, 2), 1));
}
