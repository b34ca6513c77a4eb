/* Links the objects, then writes the result out with the weights put in, and seals it with its checksum. The
 * weights are written once, straight from where they lie; the linker would copy them twice more. */
#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "codegen/artifact/parts.h"
#include "runtime/abi.h"
#include "support/file.h"

/* What the linker wrote, in memory. */
typedef struct {
    char *bytes;
    size_t size;
    char *descriptor;    /* its only note */
    Elf64_Phdr *weights; /* its last loaded segment, which holds only padding */
} Linked;

typedef struct {
    FILE *file;
    int error; /* the first */
} Output;

static const char *save_object(const void *bytes, size_t size)
{
    const char *file = temporary_file(NULL);
    write_file(file, bytes, size);
    return file;
}

Segments find_segments(char *bytes, size_t size)
{
    Segments found = {0};
    const Elf64_Ehdr *header = (const void *)bytes;
    bool is_elf = size >= sizeof *header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0;
    for (int i = 0; is_elf && i < header->e_phnum; i++) {
        Elf64_Phdr *segment = (Elf64_Phdr *)(bytes + header->e_phoff) + i;
        if (segment->p_type == PT_NOTE)
            found.note = segment;
        if (segment->p_type == PT_LOAD)
            *(found.code ? &found.weights : &found.code) = segment;
    }
    if (!found.code || !found.note || !found.weights)
        fail("the linker wrote no artifact: set NNC_LLD to the path of ld.lld");
    return found;
}

static Linked read_linked(const char *path)
{
    Blob *file = blob_map(path);
    size_t size = file->size;
    char *bytes = duplicate(file->data, size, 1);
    blob_release(file);
    discard_temporary(path);
    Segments segments = find_segments(bytes, size);
    return (Linked){bytes, size, bytes + segments.note->p_offset + NOTE_HEADER_BYTES, segments.weights};
}

static Linked link_code(const Manifest *manifest, CodePaths code)
{
    Strings objects = {0};
    EACH (each, code)
        EACH (object, each.objects)
            PUSH(objects, save_object(object->data, object->size));
    Text data = data_object(manifest, code);
    PUSH(objects, save_object(data.bytes, data.size));
    const char *path = temporary_file(NULL);
    link_artifact(objects, path);
    EACH (object, objects)
        discard_temporary(object);
    return read_linked(path);
}

/* Mends the headers for `bytes` more at the start of the weights. Nothing after them has an address. */
static void make_room(const Linked *linked, uint64_t bytes)
{
    Elf64_Ehdr *header = (void *)linked->bytes;
    Elf64_Shdr *sections = (void *)(linked->bytes + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_addr == linked->weights->p_vaddr)
            sections[i].sh_size += bytes;
        else if (sections[i].sh_offset > linked->weights->p_offset)
            sections[i].sh_offset += bytes;
    }
    header->e_shoff += bytes;
    linked->weights->p_filesz += bytes;
    linked->weights->p_memsz += bytes;
}

/* The code is in the descriptor's segment, so it is as far away in the file as in memory. */
static void seal(char *descriptor, uint64_t weights_hash)
{
    nnc_abi_descriptor head;
    memcpy(descriptor + offsetof(nnc_abi_descriptor, weights_hash), &weights_hash, sizeof weights_hash);
    memcpy(&head, descriptor, sizeof head);
    size_t skipped = offsetof(nnc_abi_descriptor, checksum) + sizeof head.checksum;
    uint64_t seed = XXH3_64bits(descriptor + skipped, head.size - skipped);
    head.checksum = XXH3_64bits_withSeed(descriptor + head.code, (size_t)(head.code_end - head.code), seed);
    memcpy(descriptor, &head, sizeof head);
}

static void seek(Output *out, uint64_t offset)
{
    if (!out->error && fseeko(out->file, (off_t)offset, SEEK_SET) != 0)
        out->error = errno;
}

static void put(Output *out, const void *bytes, size_t size)
{
    if (size && !out->error && fwrite(bytes, 1, size, out->file) != size)
        out->error = errno;
}

static void put_hashed(Output *out, XXH3_state_t *hash, const void *bytes, size_t size)
{
    XXH3_64bits_update(hash, bytes, size);
    put(out, bytes, size);
}

static void put_gap(Output *out, XXH3_state_t *hash, int64_t size)
{
    static const char zeros[NNC_ABI_ALIGNMENT];
    assert(size >= 0);
    for (; size > 0; size -= LENGTH(zeros))
        put_hashed(out, hash, zeros, size < LENGTH(zeros) ? (size_t)size : sizeof zeros);
}

/* Writes `size` bytes, and returns the hash of the weights among them. */
static uint64_t put_weights(Output *out, const Manifest *manifest, int64_t size)
{
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    int64_t end = 0;
    EACH (weight, manifest->weights) {
        assert(weight.data->data || !weight.data->size);
        put_gap(out, &hash, weight.offset - end);
        put_hashed(out, &hash, weight.data->data, weight.data->size);
        end = weight.offset + (int64_t)weight.data->size;
    }
    put_gap(out, &hash, manifest->weight_bytes - end);
    uint64_t digest = XXH3_64bits_digest(&hash);
    put_gap(out, &hash, size - manifest->weight_bytes);
    return digest;
}

/* Returns 0, or the number of the error. The start of the file goes last, as it has the weights' hash. */
static int write_with_weights(const Linked *linked, const Manifest *manifest, const char *path)
{
    Output out = {fopen(path, "wbe")};
    if (!out.file)
        return errno;
    uint64_t start = linked->weights->p_offset;
    int64_t room = (manifest->weight_bytes + NNC_ABI_ALIGNMENT - 1) / NNC_ABI_ALIGNMENT * NNC_ABI_ALIGNMENT;
    make_room(linked, (uint64_t)room);
    seek(&out, start);
    seal(linked->descriptor, put_weights(&out, manifest, room));
    put(&out, linked->bytes + start, linked->size - start);
    seek(&out, 0);
    put(&out, linked->bytes, start);
    return fclose(out.file) != 0 && !out.error ? errno : out.error;
}

void write_artifact(const Manifest *manifest, CodePaths code, const char *path)
{
    const char *whole = temporary_file(path);
    Linked linked = link_code(manifest, code);
    int error = write_with_weights(&linked, manifest, whole);
    if (error)
        fail("cannot write %s: %s", printable(name_for_messages(path)), strerror(error));
    replace_file(whole, path);
}
