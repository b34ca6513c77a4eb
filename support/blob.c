#include "support/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/text.h"

/* Below this, tracking a block costs more than giving it back saves. */
enum { SMALL_BYTES = 1024 };

static void release(void *blob)
{
    blob_release(blob);
}

static Blob *tracked_blob(void)
{
    Blob *blob = NEW(Blob);
    defer(release, blob);
    return blob;
}

Blob *blob_new(size_t size)
{
    if (size < SMALL_BYTES)
        return blob_view(allocate(size, 1), size);
    Blob *blob = tracked_blob();
    *blob = (Blob){calloc(size, 1), size, BLOB_ALLOCATED};
    if (!blob->data)
        fail("out of memory: cannot allocate %zu bytes", size);
    return blob;
}

Blob *blob_adopt(void *data, size_t size)
{
    Blob *blob = tracked_blob();
    *blob = (Blob){data, size, BLOB_ALLOCATED};
    return blob;
}

Blob *blob_view(const void *data, size_t size)
{
    Blob *blob = NEW(Blob);
    *blob = (Blob){(void *)data, size, BLOB_VIEW};
    return blob;
}

/* Returns NULL, or what is wrong. */
static const char *map_file(int file, Blob *blob)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
    if (status.st_size == 0) {
        *blob = (Blob){"", 0, BLOB_VIEW};
        return NULL;
    }
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data == MAP_FAILED)
        return strerror(errno);
    *blob = (Blob){data, (size_t)status.st_size, BLOB_MAPPED};
    return NULL;
}

Blob *blob_map(const char *path)
{
    Blob *blob = tracked_blob();
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *problem = file < 0 ? strerror(errno) : map_file(file, blob);
    if (file >= 0)
        close(file);
    if (problem)
        fail("cannot read %s: %s", printable(path), problem);
    return blob;
}

Blob *blob_slice(const Blob *file, size_t offset, size_t size)
{
    Blob *blob = blob_view((const char *)file->data + offset, size);
    blob->kind = file->kind == BLOB_MAPPED && size >= SMALL_BYTES ? BLOB_SLICE : BLOB_VIEW;
    return blob;
}

/* Whatever else lies in these pages is read from the file again when it is wanted. */
static void drop_pages(const Blob *slice)
{
    size_t before = (uintptr_t)slice->data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)slice->data - before, before + slice->size, MADV_DONTNEED);
}

void blob_release(Blob *blob)
{
    if (blob->kind == BLOB_VIEW || !blob->data)
        return;
    if (blob->kind == BLOB_MAPPED)
        munmap(blob->data, blob->size);
    else if (blob->kind == BLOB_SLICE)
        drop_pages(blob);
    else
        free(blob->data);
    blob->data = NULL;
}

int blob_scan(const Blob *blob, BlobReader *take, void *reader)
{
    enum { PIECE_BYTES = 8 << 20 };
    int error = 0;
    for (size_t start = 0; !error && start < blob->size; start += PIECE_BYTES) {
        size_t rest = blob->size - start;
        Blob piece = {(char *)blob->data + start, rest < PIECE_BYTES ? rest : PIECE_BYTES};
        error = take(reader, piece.data, piece.size);
        if (blob->kind == BLOB_MAPPED)
            drop_pages(&piece);
    }
    return error;
}

bool same_bytes(const void *first, const void *second)
{
    const Blob *a = first, *b = second;
    return a->data && b->data && a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}
