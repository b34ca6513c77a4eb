/* Writes the objects, links them, and seals the result with its checksum. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include <xxhash.h>

#include "codegen/artifact/parts.h"
#include "runtime/abi.h"
#include "support/file.h"

static void check_written(const char *path, int error)
{
    if (error)
        fail("cannot write %s: %s", printable(path), strerror(error));
}

/* Where the descriptor starts in the linked file, whose only note it is. */
static size_t find_descriptor(const Blob *file)
{
    const Elf64_Ehdr *header = file->data;
    if (file->size >= sizeof *header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0) {
        const Elf64_Phdr *segments = (const void *)((const char *)file->data + header->e_phoff);
        for (int i = 0; i < header->e_phnum; i++)
            if (segments[i].p_type == PT_NOTE)
                return segments[i].p_offset + NOTE_HEADER_BYTES;
    }
    fail("the linker wrote no artifact: set NNC_LLD to the path of ld.lld");
}

/* The code is in the descriptor's segment, so it is as far away in the file as in memory. */
static uint64_t checksum_of(const char *descriptor)
{
    nnc_abi_descriptor head;
    memcpy(&head, descriptor, sizeof head);
    size_t skipped = offsetof(nnc_abi_descriptor, checksum) + sizeof head.checksum;
    uint64_t seed = XXH3_64bits(descriptor + skipped, head.size - skipped);
    return XXH3_64bits_withSeed(descriptor + head.code, (size_t)(head.code_end - head.code), seed);
}

/* Returns 0, or the number of the error. */
static int seal(const char *linked)
{
    Blob *contents = blob_map(linked);
    size_t descriptor = find_descriptor(contents);
    uint64_t checksum = checksum_of((const char *)contents->data + descriptor);
    blob_release(contents);

    int file = open(linked, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    off_t offset = (off_t)(descriptor + offsetof(nnc_abi_descriptor, checksum));
    int error = pwrite(file, &checksum, sizeof checksum, offset) < 0 ? errno : 0;
    return close(file) != 0 ? errno : error;
}

void write_artifact(const Manifest *manifest, const CodePath *code, const char *path)
{
    Strings objects = {0};
    EACH (object, code->objects) {
        const char *file = temporary_file(NULL);
        write_file(file, object->data, object->size);
        PUSH(objects, file);
    }
    /* Beside the artifact, since TMPDIR may be too small for the weights. */
    const char *data = temporary_file(path), *linked = temporary_file(path);
    check_written(path, write_data_object(manifest, code, data));
    PUSH(objects, data);
    link_artifact(objects, linked);
    unlink(data);
    check_written(path, seal(linked));
    replace_file(linked, path);
}
