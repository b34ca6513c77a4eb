/* Blobs in memory. Mapped ones are tested with files. LeakSanitizer sees any that a session forgets. */
#include <string.h>

#include "support/blob.h"
#include "tests/unit/unit.h"

TEST(new_blobs_are_zeroed)
{
    for (size_t size = 1; size < 1 << 20; size *= 7) {
        const Blob *blob = blob_new(size);
        CU_ASSERT(blob->size == size && memcmp(blob->data, allocate(size, 1), size) == 0);
    }
}

TEST(releasing_twice_is_harmless)
{
    Blob *blobs[] = {blob_new(1 << 20), blob_adopt(strdup("adopted"), 7)};
    for (int i = 0; i < LENGTH(blobs); i++) {
        blob_release(blobs[i]);
        CU_ASSERT_PTR_NULL(blobs[i]->data);
        blob_release(blobs[i]);
    }
}

TEST(a_view_outlives_its_release)
{
    Blob *view = blob_view("text", 5);
    blob_release(view);
    CU_ASSERT_STRING_EQUAL(view->data, "text");
}
