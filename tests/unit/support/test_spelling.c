#include "support/spelling.h"
#include "tests/unit/unit.h"

static const char *for_name(const char *name)
{
    static const char *known[] = {"input_ids", "attention_mask", "token_type_ids", "x"};
    return suggestion(name, (Strings){known, LENGTH(known)});
}

TEST(the_nearest_name_is_suggested)
{
    CU_ASSERT_STRING_EQUAL(for_name("inptu_ids"), " (did you mean 'input_ids'?)");
    CU_ASSERT_STRING_EQUAL(for_name("atention-mask"), " (did you mean 'attention_mask'?)");
    CU_ASSERT_STRING_EQUAL(for_name("X"), " (did you mean 'x'?)");
}

TEST(a_distant_name_is_not)
{
    CU_ASSERT_STRING_EQUAL(for_name("pixels"), "");
    CU_ASSERT_STRING_EQUAL(for_name(""), "");
    CU_ASSERT_STRING_EQUAL(suggestion("x", (Strings){0}), "");
}
