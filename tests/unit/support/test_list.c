/* Growable arrays and their loop. */
#include "support/list.h"
#include "tests/unit/unit.h"

static Integers count_to(int end)
{
    Integers list = {0};
    for (int i = 0; i < end; i++)
        PUSH(list, i);
    return list;
}

TEST(growing_keeps_the_order)
{
    Integers list = count_to(1000);
    int64_t next = 0;
    EACH (item, list)
        CU_ASSERT_EQUAL(item, next++);
    CU_ASSERT_EQUAL(next, 1000);
}

static int64_t push_and_count(Integers *list)
{
    PUSH(*list, -1);
    return list->count;
}

TEST(computing_an_item_may_push)
{
    Integers list = {0};
    for (int i = 0; i < 20; i++)
        PUSH(list, push_and_count(&list));
    CU_ASSERT_EQUAL(list.count, 40);
    for (int i = 0; i < list.count; i++)
        CU_ASSERT_EQUAL(list.at[i], i % 2 ? i : -1);
}

TEST(each_obeys_break_and_continue)
{
    Integers list = count_to(10), empty = {0};
    int64_t sum = 0;
    EACH (item, list) {
        if (item == 2)
            continue;
        if (item == 5)
            break;
        sum += item;
    }
    EACH (item, empty)
        sum += 100 + item;
    CU_ASSERT_EQUAL(sum, 1 + 3 + 4);
}

TEST(each_sees_items_pushed_meanwhile)
{
    Integers list = count_to(1);
    EACH (item, list)
        if (item < 50)
            PUSH(list, item + 1);
    CU_ASSERT_EQUAL(list.count, 51);
}
