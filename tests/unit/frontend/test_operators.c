/* The table of operators. */
#include <ctype.h>
#include <string.h>

#include "frontend/operators.h"
#include "support/text.h"
#include "tests/unit/unit.h"

static bool has_word(const char *text, const char *word)
{
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        if (at > text && !isalnum((unsigned char)at[-1]) && !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

TEST(the_manual_names_every_operator)
{
    const Blob *page = blob_map(NNC_TESTS_FOLDER "/../docs/onnx.md");
    Text text = {0};
    text_append(&text, page->data, page->size);
    Operators rows = all_operators();
    CU_ASSERT(rows.count > 100);
    EACH (row, rows)
        if (!has_word(text_string(&text), row->type))
            fail("docs/onnx.md does not name %s", row->type);
}
