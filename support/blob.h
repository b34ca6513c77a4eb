/* Large runs of bytes, such as weights. Unlike the session's other memory they can be given back early. */
#ifndef NNC_SUPPORT_BLOB_H
#define NNC_SUPPORT_BLOB_H

#include "support/session.h"

typedef struct {
    void *data; /* may be unaligned in a view; NULL once released */
    size_t size;
    enum { BLOB_VIEW, BLOB_ALLOCATED, BLOB_MAPPED, BLOB_SLICE } kind;
} Blob;

/* Zeroed bytes. */
Blob *blob_new(size_t size);

/* Takes over memory from malloc. */
Blob *blob_adopt(void *data, size_t size);

/* Refers to bytes that live as long as the session. */
Blob *blob_view(const void *data, size_t size);

/* Maps a whole regular file, read-only. Fails with the path and the reason. */
Blob *blob_map(const char *path);

/* A view of part of a mapped file. Releasing it gives back the pages that it has read. */
Blob *blob_slice(const Blob *file, size_t offset, size_t size);

void blob_release(Blob *blob);

/* Returns 0 to go on, or the number of an error. */
typedef int BlobReader(void *reader, const void *bytes, size_t size);

/* Hands over the bytes in pieces, so that a mapped file is never resident whole. Returns the first error. */
int blob_scan(const Blob *blob, BlobReader *take, void *reader);

/* Whether two blobs that are not released have equal contents. It suits a Table. */
bool same_bytes(const void *first, const void *second);

#endif
